import errno
import io
import json
import signal
import tarfile

import pytest

from feedstock import channel
from feedstock.errors import FeedstockError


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


def test_ctrl_c_waits_until_the_index_matches_the_files(target, tmp_path, monkeypatch):
    index = channel.update_index

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        index(*arguments, **options)

    monkeypatch.setattr(channel, "update_index", interrupted)
    with pytest.raises(KeyboardInterrupt):
        channel.publish([package(tmp_path, "new")], target, "linux-64")
    assert state(target) == {"good": "0", "new": "0"}
