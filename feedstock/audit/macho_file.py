"""Reads the arm64 part of a Mach-O file, quickly even when it is 650 MB."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO

CPU_ARM64 = 0x0100000C

_LOADS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_REEXPORT_DYLIB)
_CODE_DIRECTORY = 0xFADE0C02


class MachOFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        headers = MachO(str(path), allow_unknown_load_commands=True).headers
        arm64 = [header for header in headers if header.header.cputype == CPU_ARM64]
        self.is_arm64 = bool(arm64)
        self._header = (arm64 or headers)[0]

    def _commands(self, *kinds: int) -> list[tuple[Any, Any]]:
        return [(c, data) for load, c, data in self._header.commands if load.cmd in kinds]

    def _strings(self, *kinds: int) -> list[str]:
        return [data.rstrip(b"\0").decode() for _, data in self._commands(*kinds)]

    def _read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._header.offset + offset)
            return file.read(size)

    @property
    def libraries(self) -> list[str]:
        return self._strings(*_LOADS)

    @property
    def rpaths(self) -> list[str]:
        return self._strings(mach_o.LC_RPATH)

    @property
    def install_name(self) -> str | None:
        return next(iter(self._strings(mach_o.LC_ID_DYLIB)), None)

    @property
    def minimum_macos(self) -> tuple[int, ...]:
        versions = [c.minos for c, _ in self._commands(mach_o.LC_BUILD_VERSION)]
        return (versions[0] >> 16, versions[0] >> 8 & 0xFF) if versions else (0,)

    def exported(self) -> set[str]:
        ((ranges, _),) = self._commands(mach_o.LC_DYSYMTAB)
        return {name for name, _ in self._symbols(ranges.iextdefsym, ranges.nextdefsym)}

    def imported(self) -> dict[str, str | None]:
        """Each symbol with the library that it is bound to; None for any library."""
        ((ranges, _),) = self._commands(mach_o.LC_DYSYMTAB)
        libraries = dict(enumerate(self.libraries, 1))
        symbols = self._symbols(ranges.iundefsym, ranges.nundefsym)
        return {name: libraries.get(ordinal) for name, ordinal in symbols}

    def _symbols(self, first: int, count: int) -> Iterator[tuple[str, int]]:
        ((table, _),) = self._commands(mach_o.LC_SYMTAB)
        names = self._read(table.stroff, table.strsize)
        entries = self._read(table.symoff + 16 * first, 16 * count)
        for start, _, _, description, _ in struct.iter_unpack("<IBBHQ", entries):
            yield names[start : names.index(b"\0", start)].decode(), description >> 8

    def signature_holds(self) -> bool:
        """Whether it is signed, and every page matches; macOS kills it otherwise."""
        for command, _ in self._commands(mach_o.LC_CODE_SIGNATURE):
            blob = self._read(command.dataoff, command.datasize)
            (count,) = struct.unpack_from(">I", blob, 8)
            for _, offset in struct.iter_unpack(">II", blob[12 : 12 + 8 * count]):
                if struct.unpack_from(">I", blob, offset) == (_CODE_DIRECTORY,):
                    return self._pages_match(blob[offset:])
        return False

    def _pages_match(self, directory: bytes) -> bool:
        hashes, _, _, pages, limit, size, kind, _, page_bits = struct.unpack_from(
            ">5I4B", directory, 16
        )
        code, page = memoryview(self._read(0, limit)), 1 << page_bits
        digest = hashlib.sha1 if kind == 1 else hashlib.sha256
        computed = (digest(code[n * page : (n + 1) * page]).digest()[:size] for n in range(pages))
        return b"".join(computed) == directory[hashes : hashes + pages * size]
