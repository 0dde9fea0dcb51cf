import struct
import zipfile

import pytest
from support import LINUX, assert_refused, build_locally

from feedstock.bootstrap import configs, origins
from feedstock.bootstrap.errors import FeedstockError

HERE = configs.find(configs.host_platform(), "3.11")


def wheel(folder, tag="cp311-cp311-linux_x86_64", name="ray"):
    path = folder / "given.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/_raylet.so", b"\0GLIBC_2.17\0GLIBC_2.34\0")
        archive.writestr(f"{name}-3.0.0.dev0.dist-info/METADATA", "Version: 3.0.0.dev0\n")
        archive.writestr(f"{name}-3.0.0.dev0.dist-info/WHEEL", f"Tag: {tag}\n")
    return path


def test_a_wheel_brings_its_version_and_its_glibc(tmp_path):
    variables = origins.from_wheel(wheel(tmp_path), LINUX).variables
    assert (variables["RAY_VERSION"], variables["RAY_SYSTEM_FLOOR"]) == ("3.0.0.dev0", "2.34")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"tag": "cp311-cp311-manylinux2014_aarch64"}, "Build linux-aarch64 with it"),
        ({"tag": "cp312-cp312-linux_x86_64"}, "Pass --python 3.12"),
        ({"tag": "cp310-cp310-linux_x86_64"}, "Use a wheel for Python 3.11, 3.12 or 3.13"),
        ({"tag": "py3-none-linux_x86_64"}, "Use a wheel for Python 3.11"),
        ({"tag": "nonsense"}, "Use a wheel for that platform"),
        ({"name": "numpy"}, "not a wheel of Ray"),
    ],
)
def test_the_wrong_wheel_is_refused(tmp_path, options, advice):
    result = build_locally("linux_64", "--wheel", wheel(tmp_path, **options), check=False)
    assert_refused(result, advice)


def test_a_truncated_or_absent_wheel_is_refused(tmp_path):
    path = wheel(tmp_path)
    path.write_bytes(path.read_bytes()[:200])
    assert_refused(build_locally("--wheel", path, check=False), "truncated")
    assert_refused(build_locally("--wheel", tmp_path / "no.whl", check=False), "no file")


def test_compiling_is_refused_at_once_where_it_cannot_work(monkeypatch, tmp_path):
    foreign = next(c for c in configs.all_configs() if c.platform != HERE.platform)
    monkeypatch.setattr(origins, "memory_bytes", lambda: 16 * 10**9)
    with pytest.raises(FeedstockError, match=r"only natively.*Drop --from-source"):
        origins.from_source(None, foreign)
    with pytest.raises(FeedstockError, match="not a checkout of Ray"):
        origins.from_source(tmp_path, HERE)
    monkeypatch.setattr(origins, "memory_bytes", lambda: 4 * 10**9)
    with pytest.raises(FeedstockError, match=r"needs 8 GB.*Drop --from-source"):
        origins.from_source(None, HERE)


@pytest.mark.parametrize(("gib", "jobs"), [(8, "3"), (32, "15"), (512, "64")])
def test_memory_caps_bazels_jobs(monkeypatch, gib, jobs):
    monkeypatch.setattr(origins, "memory_bytes", lambda: gib << 30)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert origins.from_source(None, HERE).variables["RAY_BAZEL_JOBS"] == jobs


def with_field(path, local_offset, value):
    """Change a field in both headers of the wheel's first file."""
    data = bytearray(path.read_bytes())
    for mark, offset in ((b"PK\3\4", local_offset), (b"PK\1\2", local_offset + 2)):
        struct.pack_into("<H", data, data.index(mark) + offset, value)
    path.write_bytes(data)


def with_member(path, name, content):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda path: with_field(path, 6, 1), "is encrypted"),
        (lambda path: with_field(path, 8, 9), "another method than deflate"),
        (lambda path: with_member(path, "ray/big.so", bytes(20 << 20)), "20 times its size, 2 GB"),
        (lambda path: with_member(path, "../outside", b""), "outside its own folder"),
        (lambda path: path.unlink() or with_member(path, "ray-2.whl", b""), "Unzip it"),
    ],
)
def test_an_odd_archive_is_refused(tmp_path, spoil, advice):
    spoil(path := wheel(tmp_path))
    assert_refused(build_locally("linux_64", "--wheel", path, check=False), advice)


def test_a_wheel_is_identified_by_its_contents(tmp_path):
    first = origins.from_wheel(path := wheel(tmp_path), LINUX).identity
    assert origins.from_wheel(wheel(tmp_path), LINUX).identity == first
    with_member(path, "ray/mine.py", b"")
    assert origins.from_wheel(path, LINUX).identity != first
