"""Finds the names of Ray's that our code uses, and that another release lacks.

Most would crash, but a name in `getattr` or in a comparison would switch our code off in silence.
A name that Ray has in several places is checked in its own place if we write it out in full.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from .ray_source import Source, bound_in, definitions

DOTTED = re.compile(r"\bray(?:\.\w+)+")


def dotted_names(code: str) -> set[str]:
    """Those that it imports, reads through `ray.`, or names in a string or a docstring."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.ImportFrom(str(module), names, 0):
                found |= {f"{module}.{alias.name}" for alias in names}
            case ast.Import(names):
                found |= {alias.name for alias in names}
            case ast.Attribute():
                found.add(ast.unparse(node))
            case ast.Constant(str(text)):
                found |= set(DOTTED.findall(text))
    return {name for name in found if DOTTED.fullmatch(name)}


def _plain_names(code: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Attribute(ast.Name(owner)) if owner in sys.stdlib_module_names:
                pass
            case ast.Attribute(_, name) | ast.keyword(str(name)) | ast.FunctionDef(name):
                yield name
            case ast.Constant(str(text)) if text.isidentifier():
                yield text


def _is_rays_here(name: str, code: str, old: Source, is_also_ours: bool) -> bool:
    """Whether Ray defined it, or compared with it.

    A function that we define too is Ray's only if it may override one, beside what we import.
    """
    places = [file for file, text in old.files.items() if name in text and "/examples/" not in file]
    if is_also_ours:
        imported = filter(None, map(old.locate, dotted_names(code)))
        folders = {PurePath(file).parent for file, _ in imported}
        places = [file for file in places if PurePath(file).parent in folders]
        return any(n.endswith(f".{name}") for p in places for n, _ in definitions(old.tree(p)))
    return any(name in bound_in(old.tree(p)) or f'"{name}"' in old.files[p] for p in places)


def gone(ours: Mapping[str, str], old: Source, new: Source) -> list[str]:
    """`ours` holds the code of our modules, by file. Each line names a file, and what it lacks."""
    removed = old.words - new.words
    own = {node.name for code in ours.values() for _, node in definitions(ast.parse(code))}
    lines = []
    for file, code in sorted(ours.items()):
        lacking = {name for name in dotted_names(code) if old.has(name) and not new.has(name)}
        listed = {part for full in lacking for part in full.split(".")}
        plain = removed.intersection(_plain_names(code)) - listed
        lacking |= {name for name in plain if _is_rays_here(name, code, old, name in own)}
        lines += [f"{file}: {name}" for name in sorted(lacking)]
    return lines
