"""Finds the names of Ray's that our code uses, and that another release lacks.

Most would crash, but a name in `getattr` or in a comparison would switch our code off in silence.
A name that Ray has in several places is checked in its own place if we write it out in full.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from .ray_source import Source, bound_in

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
            case ast.Attribute(_, name) | ast.keyword(str(name)) | ast.FunctionDef(name):
                yield name
            case ast.Constant(str(text)) if text.isidentifier():
                yield text


def gone(ours: Mapping[str, str], old: Source, new: Source) -> list[str]:
    """`ours` holds the code of our modules, by file. Each line names a file, and what it lacks."""
    removed = old.words - new.words
    # Of the words that have gone, only those that Ray defined, or compared with, were its own.
    texts = [(file, text) for file, text in old.files.items() if "/examples/" not in file]
    lines = []
    for file, code in sorted(ours.items()):
        lacking = {name for name in dotted_names(code) if old.has(name) and not new.has(name)}
        for name in removed.intersection(_plain_names(code)):
            places = (place for place, text in texts if name in text)
            if any(name in bound_in(old.tree(p)) or f'"{name}"' in old.files[p] for p in places):
                lacking |= set() if any(name in full.split(".") for full in lacking) else {name}
        lines += [f"{file}: {name}" for name in sorted(lacking)]
    return lines
