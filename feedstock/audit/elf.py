"""Checks that a Linux binary will load on every machine that its package allows."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

from elftools.elf.elffile import ELFFile

from recipe.repackage.platforms import PLATFORMS

from ..artifacts.packages import Package, name_of

MAGIC = b"\x7fELF"

# ARM kernels use 4K, 16K (Raspberry Pi 5, Asahi) or 64K (RHEL, Grace) pages.
LARGEST_ARM_PAGE = 64 << 10

GLIBC_LIBRARY = re.compile(r"(lib(c|m|dl|rt|util|pthread|resolv)|ld-linux-[\w-]+)\.so\.\d")
CONDA_LIBRARIES = {"libstdc++.so.6": "libstdcxx", "libgcc_s.so.1": "libgcc"}


def problems(package: Package, path: str, platform: str) -> list[str]:
    with (package.root / path).open("rb") as file:
        binary = ELFFile(file)
        found = machine_problems(file, path, platform)
        return [*found, *_libraries(binary, package, path), *_glibc(binary, package)]


def machine_problems(file: BinaryIO, path: str, platform: str) -> list[str]:
    """Those that no package's requirements have a part in."""
    binary = ELFFile(file)
    if binary["e_machine"] != PLATFORMS[platform].elf_machine:
        return [f"is an ELF file for {binary['e_machine']}, not for {platform}"]
    if platform != "linux-aarch64":
        return []
    return [*_alignment(binary), *(_jemalloc(binary) if "jemalloc" in path else ())]


def _libraries(binary: ELFFile, package: Package, path: str) -> Iterator[str]:
    tags = [t for s in binary.iter_sections("SHT_DYNAMIC") for t in s.iter_tags()]
    search = [
        posixpath.normpath(folder.replace("$ORIGIN", posixpath.dirname(path)))
        for tag in tags
        for folder in getattr(tag, "rpath", getattr(tag, "runpath", "")).split(":")
        if folder
    ]
    depends = {name_of(spec) for spec in package.depends}
    for library in (tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"):
        if library in CONDA_LIBRARIES:
            if "lib" not in search:
                yield f"has no RPATH to conda's {library}"
            if CONDA_LIBRARIES[library] not in depends:
                yield f"needs {CONDA_LIBRARIES[library]}, which is no run requirement"
        elif not GLIBC_LIBRARY.fullmatch(library) and not any(
            f"{folder}/{library}" in package.paths for folder in search
        ):
            yield f"needs {library}, which does not resolve"


def _glibc(binary: ELFFile, package: Package) -> Iterator[str]:
    names = (
        version.name
        for section in binary.iter_sections("SHT_GNU_verneed")
        for _, versions in section.iter_versions()
        for version in versions
    )
    matches = (re.match(r"GLIBC_(\d+)\.(\d+)", name) for name in names)
    needed = max(((int(m[1]), int(m[2])) for m in matches if m), default=(0,))
    if needed > package.floor("__glibc"):
        yield "needs glibc {}.{}, more than its package declares".format(*needed)


def _alignment(binary: ELFFile) -> Iterator[str]:
    if any(
        segment["p_align"] < LARGEST_ARM_PAGE
        or (segment["p_vaddr"] - segment["p_offset"]) % LARGEST_ARM_PAGE
        for segment in binary.iter_segments("PT_LOAD")
    ):
        yield "has a segment that is not aligned for 64K pages"


def jemalloc_page_size(binary: ELFFile) -> int | None:
    """The page size that jemalloc was compiled for; it aborts on any larger one."""
    symbols = binary.get_section_by_name(".symtab")
    table = symbols and symbols.get_symbol_by_name("je_sz_pind2sz_tab")
    if not table:
        return None
    # That table has 200 entries for 4K pages, and 4 fewer each time the page doubles.
    entries: int = table[0]["st_size"] // 8
    return 4096 << (200 - entries) // 4


def _jemalloc(binary: ELFFile) -> Iterator[str]:
    page = jemalloc_page_size(binary)
    if page is None:
        yield "has no symbols to tell its page size by"
    elif page < LARGEST_ARM_PAGE:
        yield f"is built for {page >> 10}K pages, and aborts on a kernel with larger ones"
