"""Runs aarch64 programs on an x86-64 Linux host, without root.

As a program, inside isolated.py's namespaces: emulation.py QEMU COMMAND...
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import RECIPE, ROOT
from ..bootstrap import toolchain
from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import Command

QEMU = ("qemu-execve-aarch64=10.2.2", "sysroot_linux-aarch64=2.28")

# ARMv8.0, as in a Raspberry Pi 3: what runs here runs on every later core.
CPU = "cortex-a53"

# An ELF header's first 20 bytes for a 64-bit little-endian ARM program, of either type.
_MAGIC = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\x00\xb7\x00"
_MASK = b"\xff" * 7 + b"\x00" + b"\xff" * 8 + b"\xfe\xff\xff\xff"


def emulated(command: Sequence[str | Path]) -> Command:
    """`command`, on loopback only, where it and its children can run aarch64 programs."""
    qemu = toolchain.environment("qemu", QEMU)
    isolated: Command = [sys.executable, RECIPE / "tests" / "isolated.py"]
    this_module = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", __name__]
    return [*isolated, *this_module, qemu, *command]


def obstacle() -> str | None:
    """What keeps this machine from emulating, if anything."""
    try:
        probe = subprocess.run(emulated(["true"]), capture_output=True, text=True, check=False)
    except FeedstockError as error:
        return "qemu could not be installed: " + str(error).rpartition("\n")[2]
    return probe.stderr.strip().rpartition("\n")[2] if probe.returncode else None


def _register_and_run(qemu: Path, command: list[str]) -> None:
    if "RAY_FEEDSTOCK_ISOLATED" not in os.environ:
        sys.exit("emulation needs unprivileged user namespaces, which are off here")
    # Inside a user namespace this mount is private, so the host's settings stay as is.
    binfmt = Path("/proc/sys/fs/binfmt_misc")
    if ctypes.CDLL(None).mount(b"none", bytes(binfmt), b"binfmt_misc", 0, None):
        sys.exit("emulation needs Linux 6.7 or newer, with binfmt_misc")
    magic, mask = ("".join(f"\\x{byte:02x}" for byte in part) for part in (_MAGIC, _MASK))
    interpreter = qemu / "bin" / "qemu-execve-aarch64"
    (binfmt / "register").write_text(f":aarch64:M::{magic}:{mask}:{interpreter}:F")
    del os.environ["PYTHONPATH"]
    os.environ["QEMU_CPU"] = CPU
    os.environ["QEMU_LD_PREFIX"] = str(qemu / "aarch64-conda-linux-gnu" / "sysroot")
    # Emulation is some 20 times slower, and Ray's workers give way to the driver.
    os.environ["RAY_worker_register_timeout_seconds"] = "600"  # noqa: SIM112
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
    os.execvp(command[0], command)


if __name__ == "__main__":
    _register_and_run(Path(sys.argv[1]), sys.argv[2:])
