"""All that runs on the user's own Python 3.9, before the toolchain is there."""
