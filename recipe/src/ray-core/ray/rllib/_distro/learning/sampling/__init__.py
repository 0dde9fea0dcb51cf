"""Lets no fault of an environment or of a recording pass in silence."""
