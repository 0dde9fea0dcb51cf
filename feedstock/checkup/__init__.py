"""python3 -m feedstock test --env: tests an installed environment, and leaves it unchanged.

It runs on the user's own Python, so that a board or a laptop need not install the toolchain.
"""
