"""The profiler that Ray's dashboard calls is there, and sees an allocation."""

import memray


def test_memray_sees_an_allocation(tmp_path):
    with memray.Tracker(tmp_path / "profile.bin"):
        block = bytearray(10**7)
    assert memray.FileReader(tmp_path / "profile.bin").metadata.peak_memory >= len(block)
