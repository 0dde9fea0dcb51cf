"""How `python3 -m feedstock bundle` reads its options, its lock and the files to add."""

import argparse
import json
import os
import re
import shlex
from pathlib import Path

import pytest
from bundling import bundle
from support import assert_refused

from feedstock import ROOT
from feedstock.bootstrap.errors import FeedstockError
from feedstock.bundle import added_files, cli, installer, jetson, lock_file, own_packages, request
from feedstock.bundle.lock_file import Lock, Locked
from feedstock.bundle.outputs import Outputs
from feedstock.bundle.request import Request

PAGE = (ROOT / "docs" / "bundles.md").read_text()
LOCK = Lock(
    Request("linux-aarch64", "3.13", ["ray-core"], "2.35", "12.9"),
    "2.28",
    Locked("micromamba", "2.9.0", "0", "conda-forge", "linux-aarch64", "tar.bz2", "a" * 64),
    [Locked("ray-core", "2.61.0", "py313_h0_4", "local", "linux-aarch64", "conda", "b" * 64)],
)


def options(line):
    parser = argparse.ArgumentParser()
    cli.add_arguments(parser)
    return parser.parse_args(shlex.split(line))


def asked(line, earlier=None):
    return request.from_options(options(line), earlier)


def test_the_defaults():
    assert asked("aarch64") == Request("linux-aarch64", "3.11", ["ray-rllib-torch"], "2.28", None)


def test_options_as_people_type_them():
    line = "Linux-ARM64 ' NumPy  >=2 ' --python py312 --glibc 'glibc 2.35' --cuda 12.6.68"
    assert asked(line) == Request("linux-aarch64", "3.12", ["numpy >=2"], "2.35", "12.6")
    assert asked("linux_64 python=3.13.5 ray-core").python == "3.13"
    assert options("linux_64 --add '~/a b/'").add == [Path.home() / "a b"]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("osx_arm64", "Bundles are for Linux"),
        ("onnxruntime", "no config 'onnxruntime'"),
        ("linux_64 --python all", "one Python"),
        ("linux_64 --python 3.8", "not built for Python 3.8"),
        ("linux_64 --glibc 2", "getconf GNU_LIBC_VERSION"),
        ("linux_64 --cuda yes", "nvidia-smi"),
        ("linux_64 'numpy>>>2'", "not a conda spec"),
        ("linux_64 ''", "not a conda spec"),
        ("linux_64 'numpy # [linux]'", "not a conda spec"),
        ("linux_64 '*'", "not a conda spec"),
        ("linux_64 ./policy.onnx", "add a file with --add"),
        ("linux_64 http://me:s3cret@127.0.0.1/c::numpy", "not a channel"),
        ("linux_64 --jetson orin-6", "A Jetson is linux_aarch64"),
        ("aarch64 --jetson orin", "orin-6, orin-7.2, thor"),
        ("aarch64 --jetson xavier", "No GPU build"),
    ],
)
def test_bad_options_are_refused(line, phrase):
    with pytest.raises(FeedstockError, match=re.escape(phrase)) as error:
        asked(line)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("board", jetson.BOARDS)
def test_a_jetson_gets_the_line_that_the_docs_give(board):
    wanted = asked(f"aarch64 --jetson {board}")
    lines = re.findall(r"`conda install ([^`]+)`", (ROOT / "docs" / "arm-linux.md").read_text())
    assert wanted.specs in map(shlex.split, lines)
    assert re.search(rf"\| `{board}` \|.*\| {wanted.glibc} \| {wanted.cuda} \|", PAGE)


def test_a_jetson_brings_no_pytorch_unasked_and_yields_to_other_options():
    wanted = asked("aarch64 onnxruntime --jetson 'Orin Nano, JetPack 6.2' --cuda 12.6")
    assert wanted.specs == ["onnxruntime", "arm-variant=*=tegra", "cuda-version=12.9"]
    assert (wanted.glibc, wanted.cuda) == ("2.35", "12.6")


def test_a_lock_supplies_what_the_options_leave_out():
    assert asked("aarch64", LOCK.request) == LOCK.request
    assert asked("aarch64 --python 3.12", LOCK.request) != LOCK.request
    orin = asked("aarch64 --jetson orin-6")
    assert asked("aarch64 --jetson orin-6", orin) == orin


def test_only_rays_packages_for_that_python_count_as_built(tmp_path, monkeypatch):
    class Output:
        def version(self):
            return "2.61.0"

    monkeypatch.setattr(own_packages.recipe_files, "render", lambda _: {"ray-torch": Output()})
    record = {"name": "ray-torch", "version": "2.61.0", "build": "generic_py311_h0_4"}
    (tmp_path / "linux-64").mkdir()
    index = {"packages.conda": {"file.conda": {**record, "build_number": 4}}}
    (tmp_path / "linux-64" / "repodata.json").write_text(json.dumps(index))

    def lacking(line):
        return own_packages.lacking(asked(f"linux_64 {line}"), tmp_path)

    assert lacking("onnxruntime") == []
    assert lacking("ray-torch numpy") == ["ray-torch"]
    (tmp_path / "linux-64" / "file.conda").touch()
    assert lacking("ray-torch=2.61") == []
    assert lacking("ray-torch --python 3.12") == ["ray-torch"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lock_is_read_as_any_editor_saves_it(tmp_path, encoding):
    (tmp_path / "a.lock").write_text(LOCK.text(), encoding, newline="\r\n")
    assert lock_file.read(tmp_path / "a.lock") == LOCK
    Outputs(tmp_path / "a.sh").check()


def test_the_documented_lock_is_what_is_written(tmp_path):
    (text,) = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "a.lock").write_text(text)
    assert json.loads(lock_file.read(tmp_path / "a.lock").text()) == json.loads(text)


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ('format": 1', 'format": 2', "has lock format 2, and this feedstock reads format 1"),
        ('format": 1', 'format": "x"', "'x' is no format"),
        ("bundle_lock_format", "version", "not a bundle's lock"),
        ("]\n}", "", "damaged"),
        ('"needs_glibc"', '"other"', "lacks 'needs_glibc'"),
        ('"name": "ray-core"', '"name": "../ray-core"', "is no name"),
        ("b" * 64, "b" * 63, "is no sha256"),
        ('"2.28"', '"2.28; reboot"', "is no needs_glibc"),
        ('"platform": "linux-aarch64"', '"platform": "linux-64"', "is for linux-aarch64"),
        ('"packages": [', '"packages": [null, ', "damaged"),
    ],
)
def test_a_newer_or_damaged_lock_is_refused(tmp_path, old, new, phrase):
    (tmp_path / "a.lock").write_text(LOCK.text().replace(old, new))
    with pytest.raises(FeedstockError, match=phrase):
        lock_file.read(tmp_path / "a.lock")


def test_added_files_leave_out_the_bundle_itself(tmp_path):
    for name in ("robot.py", "robot.sh"):
        (tmp_path / name).touch()
    files = added_files.collect([tmp_path, tmp_path], left_out=[tmp_path / "robot.sh"])
    assert list(files) == [f"files/{tmp_path.name}", f"files/{tmp_path.name}/robot.py"]


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.symlink_to("nowhere"), "leads nowhere"),
        (lambda path: path.symlink_to("."), "a folder that holds it"),
        (os.mkfifo, "not a file or folder"),
    ],
)
def test_what_cannot_be_added_is_refused(tmp_path, make, phrase):
    make(tmp_path / "thing")
    with pytest.raises(FeedstockError, match=phrase):
        added_files.collect([tmp_path / "thing"], [])


def test_two_added_files_of_one_name_are_refused(tmp_path):
    with pytest.raises(FeedstockError, match="would both become files/policy"):
        added_files.collect([tmp_path / "a" / "policy", tmp_path / "b" / "policy"], [])


@pytest.mark.parametrize("name", ["robot.sh", "robot.lock"])
def test_a_file_of_the_users_own_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("#!/bin/sh\nmine\n")
    result = bundle("linux_64", "zlib", "--output", tmp_path / "robot.sh", check=False)
    assert_refused(result, f"{name} exists, and is not part of a bundle")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["#!/bin/sh\nmine\n"]


def test_a_file_is_no_channel(tmp_path):
    result = bundle("linux_64", "--channel", __file__, "--output", tmp_path / "a.sh", check=False)
    assert_refused(result, "Give --channel a folder")


def test_an_earlier_bundle_outlives_a_failure_while_writing(tmp_path):
    outputs = Outputs(tmp_path / "robot.sh")
    outputs.installer.write_bytes(installer.SIGNATURE)
    outputs.check()
    with pytest.raises(OSError, match="full"), outputs.draft() as draft:
        draft.installer.write_text("half")
        raise OSError("full")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [installer.SIGNATURE]


def test_the_docs_name_every_option_and_their_commands_parse():
    parser = argparse.ArgumentParser()
    cli.add_arguments(parser)
    for flag in set(re.findall(r"--[a-z-]+", parser.format_usage())):
        assert f"| `{flag}" in PAGE
    lines = re.findall(r"^python3 -m feedstock bundle ([a-z].*)", PAGE, re.MULTILINE)
    assert lines
    for line in lines:
        assert asked(line).platform == "linux-aarch64"
