"""The default networks bring bytes, and values that are far from zero, into the range of 1."""
