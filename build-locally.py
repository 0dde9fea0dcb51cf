#!/usr/bin/env python3
"""Build the packages into a local conda channel. See --help and docs/building.md."""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("error: build-locally.py needs Python 3.9 or newer.")

from feedstock.build.cli import main

if __name__ == "__main__":
    main()
