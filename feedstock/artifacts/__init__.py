"""Reads and makes the recipe's files, wheels, packages, channels and environments."""
