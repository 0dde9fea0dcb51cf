"""Checks built packages against the wheels that they came from."""
