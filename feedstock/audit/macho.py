"""Checks that a macOS binary will load, and that the Metal plug-in finds its symbols."""

from __future__ import annotations

import posixpath
from pathlib import Path

from ..artifacts.packages import Package, name_of
from .findings import Findings
from .macho_file import MachOFile

MAGICS = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
SYSTEM = ("/usr/lib/", "/System/Library/")
# What Ray links to when conda's compilers build it, and the package that has it.
CONDA_LIBRARIES = {"lib/libc++.1.dylib": "libcxx"}

PLUGIN = "libmetal_plugin.dylib"
# What `import tensorflow` has loaded by the time that it opens its plug-ins.
LOADED_FIRST = (
    "_pywrap_tensorflow_internal.so",
    "libtensorflow_cc.2.dylib",
    "libtensorflow_framework.2.dylib",
)
# What the plug-in looks up in any library, and macOS supplies.
FROM_MACOS = {"_objc_msgSend"}


def problems(package: Package, path: str, platform: str, family: list[Package]) -> list[str]:
    binary = MachOFile(package.root / path)
    if platform != "osx-arm64" or not binary.is_arm64:
        return [f"is a Mach-O file that is not for {platform}"]
    found = []
    if binary.minimum_macos > package.floor("__osx"):
        version = ".".join(map(str, binary.minimum_macos))
        found.append(f"needs macOS {version}, more than its package declares")
    if not binary.signature_holds():
        found.append("has no valid signature")
    installed = package.brings(family)
    return found + [
        f"needs {library}, which does not resolve"
        for library in binary.libraries
        if not _resolves(library, binary, path, installed)
    ]


def _resolves(library: str, binary: MachOFile, path: str, installed: list[Package]) -> bool:
    if library.startswith(SYSTEM):
        return True
    places = [library.replace("@rpath", rpath) for rpath in binary.rpaths] or [library]
    here = posixpath.dirname(path)
    candidates = {posixpath.normpath(p.replace("@loader_path", here)) for p in places}
    if any(candidates & package.paths.keys() for package in installed):
        return True
    depends = {name_of(spec) for package in installed for spec in package.depends}
    if any(CONDA_LIBRARIES.get(candidate) in depends for candidate in candidates):
        return True
    # dyld also takes a library that is loaded already, by its install name.
    return posixpath.basename(library) in LOADED_FIRST and any(
        MachOFile(package.root / other).install_name == library
        for package in installed
        for other in package.paths
        if posixpath.basename(other) == posixpath.basename(library)
    )


def check_plugin(plugin_root: Path, tensorflow_root: Path, findings: Findings) -> None:
    exports = {
        name: MachOFile(path).exported()
        for name in LOADED_FIRST
        for path in tensorflow_root.rglob(name)
    }
    anywhere = set().union(*exports.values())
    wanted = {
        symbol: exports.get(posixpath.basename(library), set()) if library else anywhere
        for symbol, library in MachOFile(next(plugin_root.rglob(PLUGIN))).imported().items()
        if symbol not in FROM_MACOS and not (library or "").startswith(SYSTEM)
    }
    missing = sorted(symbol for symbol, supplied in wanted.items() if symbol not in supplied)
    findings.problems += [f"TensorFlow lacks {symbol}, which {PLUGIN} needs" for symbol in missing]
    findings.notes.append(
        f"{len(wanted) - len(missing)} of the plug-in's {len(wanted)} TensorFlow symbols resolve"
    )
