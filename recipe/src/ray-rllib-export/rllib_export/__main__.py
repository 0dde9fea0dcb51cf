"""Lets `python -m rllib_export` run the command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
