"""Runs under isolated.py have the same process ids, so they must not share what is named by one."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support import ISOLATED, run


def printed(code, *arguments):
    return run(*ISOLATED, sys.executable, "-c", code, *arguments).stdout.strip()


@pytest.fixture(autouse=True)
def needs_namespaces():
    if "RAY_FEEDSTOCK_ISOLATED" in os.environ or "no namespaces" in printed(""):
        pytest.skip("isolated.py makes no new namespaces here.")
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("This machine has no /dev/shm.")


def test_a_run_neither_sees_nor_leaves_a_file_in_shared_memory():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as outside:
        assert (
            printed("import sys; print(open(sys.argv[1], 'x').write('ours'))", outside.name) == "4"
        )
        assert Path(outside.name).read_text() == ""


def test_a_folder_in_shared_memory_stays_usable():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="my env ") as folder:
        Path(folder, "given").write_text("data")
        printed(
            "import sys, shutil; shutil.copy(*sys.argv[1:])", f"{folder}/given", f"{folder}/made"
        )
        assert Path(folder, "made").read_text() == "data"


def test_shared_memory_is_as_large_as_the_machines():
    inside = printed("import shutil; print(shutil.disk_usage('/dev/shm').total)")
    assert int(inside) == shutil.disk_usage("/dev/shm").total
