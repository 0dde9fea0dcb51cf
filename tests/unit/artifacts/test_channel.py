import bz2
import errno
import io
import itertools
import json
import os
import shutil
import signal
import sys
import tarfile

import pytest

from feedstock.artifacts import channel
from feedstock.bootstrap.errors import FeedstockError
from recipe.repackage.wheels import sha256


def package(folder, name, build="0"):
    index = json.dumps({"name": name, "version": "1", "build": build, "build_number": 0}).encode()
    member = tarfile.TarInfo("info/index.json")
    member.size = len(index)
    with tarfile.open(folder / f"{name}-1-0.tar.bz2", "w:bz2") as archive:
        archive.addfile(member, io.BytesIO(index))
    return folder / f"{name}-1-0.tar.bz2"


@pytest.fixture
def target(tmp_path):
    channel.publish([package(tmp_path, "good")], tmp_path / "channel", "linux-64")
    return tmp_path / "channel"


def state(target):
    index = json.loads((target / "linux-64/repodata.json").read_text())["packages"]
    assert {path.name for path in target.rglob("*.tar.bz2")} == index.keys()
    return {record["name"]: record["build"] for record in index.values()}


def test_a_disk_that_fills_midway_loses_nothing(target, tmp_path, monkeypatch):
    flushes = iter([None, OSError(errno.ENOSPC, "No space left on device")])

    def fsync(_):
        if error := next(flushes):
            raise error

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        channel.publish(
            [package(tmp_path, "good", "1"), package(tmp_path, "new")], target, "linux-64"
        )
    assert state(target) == {"good": "0"}


def test_too_little_room_is_refused_beforehand(target, tmp_path, monkeypatch):
    monkeypatch.setattr(channel, "ROOM_FOR_INDEX", 1 << 60)
    with pytest.raises(FeedstockError, match="Free some space"):
        channel.publish([package(tmp_path, "new")], target, "linux-64")
    assert state(target) == {"good": "0"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_waits_until_the_index_matches_the_files(
    target, tmp_path, monkeypatch, request, number
):
    index = channel.update_index
    # Whoever started the tests may have it ignored.
    before = signal.signal(number, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(number, before))

    def interrupted(*arguments, **options):
        signal.raise_signal(number)
        index(*arguments, **options)

    monkeypatch.setattr(channel, "update_index", interrupted)
    with pytest.raises(KeyboardInterrupt):
        channel.publish([package(tmp_path, "new")], target, "linux-64")
    assert state(target) == {"good": "0", "new": "0"}


def assert_no_wrong_hash(target):
    for index in target.glob("linux-64/*repodata*.json*"):
        if index.suffix in (".json", ".bz2"):
            text = (bz2.decompress if index.suffix == ".bz2" else bytes)(index.read_bytes())
            for name, record in json.loads(text)["packages"].items():
                assert record["sha256"] == sha256(index.with_name(name)), index


def test_a_kill_at_any_rename_leaves_no_wrong_hash_and_the_next_run_recovers(target, tmp_path):
    rebuilt = [package(tmp_path, "good", "1"), package(tmp_path, "new")]
    for renames in itertools.count():
        copy = shutil.copytree(target, tmp_path / str(renames))
        if (child := os.fork()) == 0:
            left = itertools.count(renames, -1)
            sys.addaudithook(
                lambda event, _, left=left: event == "os.rename" and not next(left) and os._exit(9)
            )
            try:
                channel.publish(rebuilt, copy, "linux-64")
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1]
        assert_no_wrong_hash(copy)
        channel.prepare(copy)
        assert_no_wrong_hash(copy)
        assert state(copy) == ({"good": "1", "new": "0"} if renames else {"good": "0"})
        if not killed:
            break
    assert renames > 10


def test_the_users_pages_are_kept_and_ours_are_renewed(target, tmp_path):
    (target / "index.html").write_text("<html>our lab's home page</html>")
    channel.publish([package(tmp_path, "second")], target, "linux-64")
    assert (target / "index.html").read_text() == "<html>our lab's home page</html>"
    assert "second-1-0" in (target / "linux-64/index.html").read_text()
