"""Reads a release's Python code without running it: what it defines, and where."""

from __future__ import annotations

import ast
import functools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def definitions(tree: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Each function and class, by its dotted name within the file."""
    for child in ast.iter_child_nodes(tree):
        if isinstance(child, Definition):
            yield prefix + child.name, child
            yield from definitions(child, f"{prefix}{child.name}.")
        else:
            yield from definitions(child, prefix)


def bound_in(tree: ast.AST) -> set[str]:
    """Every name that this code defines, imports, or sets as an attribute."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                names.add(name)
            case ast.alias(name, asname):
                names.add(asname or name.partition(".")[0])
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
    return names


class Source:
    def __init__(self, files: dict[str, str]) -> None:
        self.files = files
        self.tree = functools.cache(lambda file: ast.parse(files[file]))

    @classmethod
    def of_wheel(cls, wheel: Path) -> Source:
        with zipfile.ZipFile(wheel) as archive:
            names = (name for name in archive.namelist() if name.endswith(".py"))
            return cls({name: archive.read(name).decode() for name in names})

    def locate(self, dotted: str) -> tuple[str, list[str]] | None:
        """The file of the longest module that `dotted` starts with, and the parts that are left."""
        parts = dotted.split(".")
        for end in range(len(parts), 0, -1):
            for file in ("/".join(parts[:end]) + tail for tail in (".py", "/__init__.py")):
                if file in self.files:
                    return file, parts[end:]
        return None

    def has(self, dotted: str) -> bool:
        """As far as a module's own name, and that class's own attribute."""
        if not (found := self.locate(dotted)):
            return False
        file, rest = found
        if not rest:
            return True
        owner = dict(definitions(self.tree(file))).get(rest[0])
        if isinstance(owner, ast.ClassDef) and len(rest) > 1:
            return rest[1] in bound_in(owner)
        return rest[0] in bound_in(self.tree(file))

    def code(self, file: str, name: str) -> list[str]:
        """The lines of a function or class, without its docstring."""
        node = dict(definitions(self.tree(file))).get(name) if file in self.files else None
        if node is None:
            return []
        lines = self.files[file].splitlines()
        prose = node.body[0] if ast.get_docstring(node) else None
        skipped = range(prose.lineno, (prose.end_lineno or 0) + 1) if prose else range(0)
        numbers = range(node.lineno, (node.end_lineno or 0) + 1)
        return [lines[number - 1] for number in numbers if number not in skipped]

    @functools.cached_property
    def words(self) -> set[str]:
        """Every identifier in the parts of Ray that we work with, comments and strings included."""
        ours = re.compile(r"ray/(\w+\.py|(_common|_private|air|rllib|train|tune|util)/)")
        texts = (t for f, t in self.files.items() if ours.match(f) and "/examples/" not in f)
        return {word for text in texts for word in re.findall(r"[A-Za-z_]\w+", text)}

    def settings(self) -> set[str]:
        """What RLlib's configs set up, as CLASS.NAME."""
        found = set()
        for file in self.files:
            if re.fullmatch(r"ray/rllib/algorithms/(algorithm_config|(\w+)/\2)\.py", file):
                for name, node in definitions(self.tree(file)):
                    if re.fullmatch(r"\w+Config\.__init__", name):
                        found |= {
                            name.removesuffix("__init__") + part.attr
                            for part in ast.walk(node)
                            if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
                        }
        return found
