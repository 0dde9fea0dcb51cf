"""Saving a run whole, and resuming it."""
