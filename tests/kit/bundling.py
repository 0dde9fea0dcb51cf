"""What the tests of `python3 -m feedstock bundle` share: tiny packages, and the two commands."""

import hashlib
import io
import json
import shutil
import sys
import tarfile

import pytest
from support import run, user_variables

from feedstock import ROOT
from feedstock.artifacts import channel


def bundle(*arguments, check=True, **variables):
    command = [sys.executable, "-m", "feedstock", "bundle", *arguments]
    return run(*command, cwd=ROOT, check=check, env=user_variables(**variables))


def install(installer, *arguments, under=(), shell="sh", check=True, cwd=None, **variables):
    command = [*under, shell, installer, *arguments]
    return run(*command, check=check, cwd=cwd, env=user_variables(**variables), timeout=900)


def installed(prefix):
    """Name, version, build and hash of every package."""
    records = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
    return {(r["name"], r["version"], r["build"], r["sha256"]) for r in records}


def locked(installer):
    packages = json.loads(installer.with_suffix(".lock").read_text())["packages"]
    return {(p["name"], p["version"], p["build"], p["sha256"]) for p in packages}


def add_package(folder, name, version="1", subdir="linux-64", files=None, **fields):
    files = {path: text.encode() for path, text in (files or {f"share/{name}": version}).items()}
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
    index |= {"depends": [], **fields}
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }
        for path, content in files.items()
    ]
    files["info/index.json"] = json.dumps(index).encode()
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
    archive = folder / subdir / f"{name}-{version}-{index['build']}.tar.bz2"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:bz2") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    channel.update_index(str(folder))
    return archive


def programs(folder, **scripts):
    """A PATH on which these commands give another machine's answers."""
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{user_variables()['PATH']}"


def small_disk(folder, options):
    """Goes before a command: mounts a tmpfs on `folder`, and afterwards lists its top."""
    script = 'mount -t tmpfs -o "$1" none "$0" || exit; shift; "$@"; s=$?; '
    script += 'find "$0" -maxdepth 1; exit $s'
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, options]
    if not shutil.which("unshare") or run(*mount, "true", check=False).returncode:
        pytest.skip("a small disk needs `unshare` and unprivileged user namespaces")
    return mount
