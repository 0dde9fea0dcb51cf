"""Which files of a channel the audit answers for."""

import pytest

from feedstock.artifacts import recipe_files
from feedstock.audit.builds import sort_out
from feedstock.bootstrap.errors import FeedstockError

RAY, NUMBER = recipe_files.variable("release"), int(recipe_files.variable("build_number"))


def channel_of(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


def test_older_releases_and_a_teams_own_packages_are_left_out(tmp_path):
    ending = f"py311_h1a2b3c4_{NUMBER + 1}.conda"
    ours = [
        f"osx-arm64/ray-core-{RAY}-{ending}",
        f"osx-arm64/ray-rllib-tf-{RAY}-metal_{ending}",
        f"osx-arm64/tensorflow-2.19.1-metal_{ending}",
    ]
    wheel = f"wheels/ray-{RAY}+{NUMBER + 1}-cp311-cp311-macosx_12_0_arm64.whl"
    others = [
        f"osx-arm64/ray-core-{RAY}-py311_h0000000_{NUMBER - 1}.conda",
        f"osx-arm64/ray-core-{RAY}-wheel_{ending}",
        "osx-arm64/ray-core-1.0.0-py311_h7654321_99.conda",
        "osx-arm64/tensorflow-2.19.1-metal_py311_h7654321_99.conda",
        f"osx-arm64/ray-robots-{RAY}-{ending}",
        "noarch/simulator-1.0-py_0.tar.bz2",
        "wheels/simulator-1.0-py3-none-any.whl",
    ]
    (build,), left_out = sort_out(channel_of(tmp_path, *ours, wheel, *others))
    assert (build.config.platform, build.config.python) == ("osx-arm64", "3.11")
    assert build.archives == [tmp_path / name for name in ours]
    assert build.wheel == tmp_path / wheel
    assert set(left_out) == {tmp_path / name for name in others}


def test_a_channel_with_nothing_to_audit_does_not_pass(tmp_path):
    with pytest.raises(FeedstockError, match="not made from the pinned wheels"):
        sort_out(channel_of(tmp_path, "noarch/simulator-1.0-py_0.conda"))
