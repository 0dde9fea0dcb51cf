"""The maintainer's tooling.

What runs before `toolchain.enter()` needs only Python 3.9 and its standard library:
this file, __main__, build_cli, configs, errors, origins, process and toolchain.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECIPE = ROOT / "recipe"
