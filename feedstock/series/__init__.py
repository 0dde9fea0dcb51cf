"""Edits the series of patches with git, and carries it to another release of Ray."""
