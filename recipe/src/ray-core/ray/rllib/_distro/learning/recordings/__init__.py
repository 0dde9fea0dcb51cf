"""Recordings hold what the environment gave and received, and are converted as they are read."""
