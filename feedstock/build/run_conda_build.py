"""run_conda_build.py PURLS SCRIPT ARGUMENT...: run conda-build, with what it has no option for.

It asks conda-forge alone: conda-build forgets --override-channels, and no condarc can take
another's channels away. And it writes PURLS, a JSON object by package, into each package's
index.json, where an indexer finds them. They tell pixi which of PyPI's projects a package holds.
"""

import json
import runpy
import sys
from typing import Any

from conda.base.context import Context


def state_purls(purls: dict[str, str]) -> None:
    from conda_build.metadata import MetaData

    without = MetaData.info_index

    def info_index(metadata: Any) -> dict[str, Any]:
        index: dict[str, Any] = without(metadata)
        return index | {"purls": [purls[index["name"]]]} if index["name"] in purls else index

    MetaData.info_index = info_index


if __name__ == "__main__":
    Context.channels = property(lambda _: ("conda-forge",))
    # The user's own section could name another format or output folder.
    Context.conda_build = property(lambda _: {"pkg_format": "2"})
    state_purls(json.loads(sys.argv[1]))
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
