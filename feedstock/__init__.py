"""The maintainer's tooling.

What runs before `toolchain.enter()` needs only Python 3.9 and its standard library
(pyproject.toml lists those files).
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECIPE = ROOT / "recipe"
