"""isolated.py COMMAND...: run a command that starts Ray, on loopback only.

On Linux the command gets a network, processes and shared memory of its own, so it can
reach nothing else and leaves no process behind. Where the kernel refuses (most containers)
and on macOS, the settings below are what keeps Ray on loopback.
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
MS_NOSUID_NODEV_NOEXEC, MS_BIND_REC = 0xE, 0x5000
SHARED_MEMORY = Path("/dev/shm")

libc = ctypes.CDLL(None, use_errno=True)


def quiet_settings(home):
    # Stock Ray asks cloud metadata servers unless this file exists.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": home,
        "ORT_DISABLE_TELEMETRY": "1",
        "RAY_TMPDIR": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        # Otherwise Ray swaps 127.0.0.1 for the outward-facing address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def enter_namespaces():
    uid, gid = os.getuid(), os.getgid()
    flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID
    if libc.unshare(flags):
        raise OSError(ctypes.get_errno(), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))


def mount(source, target, kind=None, flags=0, options=None):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, options):
        raise OSError(ctypes.get_errno(), "mount")


def own_shared_memory():
    """OpenMP names a file there by the process id, and crashes if another run has the same one.

    Folders stay visible, because some people keep an environment or TMPDIR there.
    """
    size = shutil.disk_usage(SHARED_MEMORY).total
    hidden = Path(f"/proc/self/fd/{os.open(SHARED_MEMORY, os.O_PATH)}")
    mount("tmpfs", SHARED_MEMORY, b"tmpfs", options=b"size=%d" % size)
    for folder in filter(os.path.isdir, hidden.iterdir()):
        # Its owner may be removing it.
        with contextlib.suppress(FileNotFoundError):
            (SHARED_MEMORY / folder.name).mkdir()
            mount(folder, SHARED_MEMORY / folder.name, flags=MS_BIND_REC)


def fork(function):
    """Run `function` in a child, and return its exit status. Reaps orphans too."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            status = function()
        except OSError:
            pass
        finally:
            os._exit(status)
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def in_namespaces(function):
    def as_init():
        mount("proc", "/proc", b"proc", MS_NOSUID_NODEV_NOEXEC)
        if SHARED_MEMORY.is_dir():
            own_shared_memory()
        return fork(function)

    def outside():
        enter_namespaces()
        return fork(as_init)

    return fork(outside)


def namespaces_work():
    return sys.platform == "linux" and in_namespaces(lambda: 0) == 0


def main(command):
    if not command:
        sys.exit(__doc__)
    os.environ.pop("RAY_ADDRESS", None)
    # Under /tmp, because the path of a Unix socket is limited to about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        os.environ.update(quiet_settings(home))
        if "RAY_FEEDSTOCK_ISOLATED" in os.environ:
            return subprocess.call(command)
        if not namespaces_work():
            print("isolated.py: no namespaces here; settings only", file=sys.stderr)
            return subprocess.call(command)
        os.environ["RAY_FEEDSTOCK_ISOLATED"] = "1"
        return in_namespaces(lambda: execute(command))


def execute(command):
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"isolated.py: {command[0]}: {error.strerror}", file=sys.stderr)
    return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
