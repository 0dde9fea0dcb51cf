"""conda_forge_only.py SCRIPT ARGUMENT...: run conda-build, asking conda-forge alone.

conda-build forgets --override-channels, and no condarc can take another's channels away.
"""

import runpy
import sys

from conda.base.context import Context

if __name__ == "__main__":
    Context.channels = property(lambda _: ("conda-forge",))
    # The user's own section could name another format or output folder.
    Context.conda_build = property(lambda _: {"pkg_format": "2"})
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
