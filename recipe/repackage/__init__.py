"""Turns wheels into one file tree per output. Needs the standard library and pip."""


class RepackageError(Exception):
    """A failure whose message names the cause and the way out."""
