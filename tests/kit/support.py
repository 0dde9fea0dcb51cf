"""What the tests share: running programs, finding wheels, and acting as a user."""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from feedstock import RECIPE, ROOT
from feedstock.artifacts import recipe_files
from feedstock.bootstrap import conda_settings, configs, toolchain
from feedstock.checkup.checks import environments_of

ISOLATED = [sys.executable, RECIPE / "tests" / "isolated.py"]
HELPERS = [RECIPE / "tests", ROOT / "tests" / "kit"]
MPS_STANDIN = ROOT / "tests" / "fakes" / "mps_standin"
RAY_TESTS = sorted(ROOT.glob("tests/ray/*/test_*.py"))
SITE_PACKAGES = "lib/python3.11/site-packages"
# What the tests install and run. They only build and inspect the others, unless they have qemu.
HOST = configs.find(configs.host_platform(), "3.11")
LINUX = configs.find("linux-64", "3.11")
# Another Python than the default, so that CI builds more than one.
ARM = configs.find("linux-aarch64", "3.13")
MAC = configs.find("osx-arm64", "3.11")


def run(*command, check=True, **options):
    result = subprocess.run(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        **{"timeout": 2400, **options},
    )
    assert not check or result.returncode == 0, result.stdout[-6000:]
    return result


def build_locally(*arguments, root=ROOT, **options):
    return run(sys.executable, root / "build-locally.py", *arguments, **options)


def assert_refused(result, *phrases):
    assert result.returncode != 0, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    for phrase in phrases:
        assert phrase in result.stdout, result.stdout


def pinned_wheel(config, project="ray"):
    (wheel,) = (w for w in recipe_files.pinned_wheels(config) if w.project == project)
    return wheel.fetch(conda_settings.cache(), wheel.pin())


def copy_of_the_project(folder):
    """What a clone would hold, with any uncommitted changes."""
    listed = run("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").stdout
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((ROOT / name).read_bytes())
            (folder / name).chmod((ROOT / name).stat().st_mode)
    return folder


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "__pycache__" not in path.parts}


def user_variables(*python_path, **more):
    """A user's shell: no environment activated, and none of the toolchain's settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CONDA", "MAMBA", "PYTHON", "PYTEST", "RLLIB_", "TF_"))
    }
    path = os.pathsep.join(map(str, python_path))
    return {**inherited, **({"PYTHONPATH": path} if path else {}), **more}


def compile_mps_standin(pytorch, library):
    """`pytorch` is the folder that has its include/ and lib/."""
    compiler = shutil.which("g++") or toolchain.environment("compiler", ["gxx=14"]) / "bin" / "g++"
    command = [compiler, "-std=c++20", "-O1", "-shared", "-fPIC", "-o", library]
    command += [MPS_STANDIN / "standin.cpp", f"-I{pytorch}/include", f"-L{pytorch}/lib"]
    run(*command, f"-Wl,-rpath,{pytorch}/lib", "-ltorch_cpu", "-lc10")


def with_mps_standin(library, *first):
    path = f"{MPS_STANDIN / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return user_variables(
        *first, *HELPERS, MPS_STANDIN, MPS_STANDIN_LIBRARY=str(library), PATH=path
    )


def outcomes(printed):
    """The test column of a build's table, by package."""
    return dict(re.findall(r"^(\S+)-[^-\s]+-\S+ +[\d.]+ MB +(.+)$", printed, re.MULTILINE))


def environments_for(file):
    """Those in which a test file runs, as its `environments` marker says."""
    return ["mps"] if file == RECIPE / "tests" / "test_mps.py" else environments_of(file)


@contextmanager
def refusing_server():
    """Yields its address on loopback, and the list of what it has been asked for."""
    asked = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

        do_HEAD = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
