"""Builds the recipe, tests its packages and installs them: build-locally.py."""
