"""A whole ARM machine under qemu-system: Debian's kernel, two cores, 1 GB, no swap, no network."""

import os
import platform
import shlex
import shutil
import tempfile
from pathlib import Path

from support import run

from feedstock.bootstrap import conda_settings
from feedstock.bootstrap.process import exclusive

HERE = Path(__file__).parent
PATH = f"{os.environ['PATH']}:/usr/sbin"
TOOLS = {"qemu-system-aarch64": "qemu-system-arm", "mke2fs": "e2fsprogs", "cpio": "cpio"}
TOOLS |= {"xz": "xz-utils"}
KERNEL_TOOLS = {"aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu", "make": "make"}
KERNEL_TOOLS |= {name: name for name in ("flex", "bison", "bc")}


def obstacle(pages):
    """What keeps this machine from booting one, if anything."""
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        return "the virtual board is made from the packages of a Debian 12 host"
    tools = TOOLS | (KERNEL_TOOLS if pages == "64k" else {})
    missing = [package for tool, package in tools.items() if not shutil.which(tool, path=PATH)]
    return f"the virtual board needs Debian's {', '.join(missing)}" if missing else None


def part(name):
    """A folder that parts.sh makes, once: the system, or the kernel for a size of page."""
    folder = conda_settings.cache() / "virtual-board"
    with exclusive(folder / "lock", "making the virtual board"):
        if not (folder / name).exists():
            run("bash", HERE / "parts.sh", name, cwd=folder, env={**os.environ, "PATH": PATH})
    return folder / name


def boot(home, script, pages="16k", seconds=900):
    """Run `script` with sh, as an ordinary user, in a copy of `home` that is at the same path.

    Return what the machine printed.
    """
    system, kernel = part("system"), part(pages)
    with tempfile.TemporaryDirectory(dir=system.parent) as scratch:
        work = Path(scratch)
        # Blocks of 4K suit every size of page.
        disk = [shutil.which("mke2fs", path=PATH), "-q", "-t", "ext4", "-b", "4096", "-d", home]
        run(*disk, "-E", "root_owner=1000:1000", work / "home", "8G")
        shutil.copytree(kernel, work / "initrd", ignore=shutil.ignore_patterns("Image"))
        for file in (system / "busybox", HERE / "init", HERE / "start.sh"):
            shutil.copy(file, work / "initrd")
        (work / "initrd/init").chmod(0o755)
        (work / "initrd/job").write_text(shlex.join([str(home), script]))
        run("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd.cpio", cwd=work / "initrd")

        command = ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a76", "-smp", "2"]
        command += ["-m", "1G", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot"]
        command += ["-serial", "stdio", "-kernel", kernel / "Image", "-initrd", "initrd.cpio"]
        command += ["-append", "console=ttyAMA0 loglevel=4 panic=-1 mitigations=off"]
        for n, file in enumerate([f"{system / 'disk'},snapshot=on", "home"]):
            command += ["-drive", f"if=none,format=raw,cache=unsafe,id=d{n},file={file}"]
            # Without a bus of its own for each, the guest finds them in reverse.
            command += ["-device", f"virtio-blk-device,drive=d{n},bus=virtio-mmio-bus.{n}"]
        printed = run(*command, cwd=work, timeout=seconds).stdout
    print(printed)
    assert "The script ended with 0\n" in printed, printed[-6000:]
    return printed
