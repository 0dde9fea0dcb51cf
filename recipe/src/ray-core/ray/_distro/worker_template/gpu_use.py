"""Whether this process has started a GPU, found out without starting one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

# NVIDIA's cards, a Jetson's (nvgpu, nvhost, nvmap), AMD's, and WSL's.
DEVICE = re.compile(r"/dev/(nvidia|nvgpu|nvhost|nvmap|kfd|dri/|dxg)\S*")


def evidence() -> str | None:
    if sys.platform != "linux":
        return None
    mapped = Path("/proc/self/maps").read_text(errors="replace")
    opened = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            opened.append(os.readlink(descriptor))
    if device := DEVICE.search("\n".join([*opened, mapped])):
        return f"{device[0]} is open"
    for driver in set(re.findall(r"(?m)/.*/libcuda\.so[.\d]*$", mapped)):
        # Until cuInit has been called, this fails and does nothing.
        if ctypes.CDLL(driver).cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0:
            return "CUDA is initialised"
    return None
