"""Defers the imports of pandas, Arrow and Ray Data that importing RLlib would trigger.

The statements are spread over dozens of files that change with every release, so they
are found by syntax instead of by patch. In each file of MODULES:

    import pandas as pd            ->  pd = _LazyModule("pandas")
    from ray.data import Dataset   ->  _lazy_names(globals(), {"Dataset": "ray.data"})
    Dataset(...)                   ->  _deferred("Dataset")(...)
    def f(frame: pd.DataFrame)     ->  def f(frame: "pd.DataFrame")

Line numbers stay upstream's, and `module.Dataset` still resolves. A statement is left
alone wherever deferring it could change what the module means, which only loses the saving.
"""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from . import RepackageError

DEFERRED = (
    "pandas",
    "pyarrow",
    "pyarrow.fs",
    "ray.data",
    # Imports Ray Data through Train's worker.
    "ray.train.v2._internal.execution.checkpoint.checkpoint_manager",
)

MODULES = (
    "air/__init__.py",
    "air/config.py",
    "air/result.py",
    "rllib/algorithms/algorithm.py",
    "rllib/core/learner/**/*.py",
    "rllib/evaluation/rollout_worker.py",
    "rllib/offline/**/*.py",
    "rllib/utils/checkpoints.py",
    "rllib/utils/minibatch_utils.py",
    "train/__init__.py",
    "train/_checkpoint.py",
    "train/_internal/storage.py",
    "train/base_trainer.py",
    "train/v2/_internal/execution/storage.py",
    "train/v2/api/config.py",
    "train/v2/api/result.py",
    "tune/**/*.py",
)

MODULE_HELPER = "from ray._distro.lazy_imports import LazyModule as _LazyModule"
NAMES_HELPER = "from ray._distro.lazy_imports import lazy_names as _lazy_names"

Node = ast.stmt | ast.expr
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


def defer_in(ray_package: Path) -> None:
    """Rewrite the files, and print every change for the build's log."""
    changed = set()
    for file in sorted({file for pattern in MODULES for file in ray_package.glob(pattern)}):
        source, path = file.read_text("utf-8"), file.relative_to(ray_package.parent)
        if not re.search(r"pandas|pyarrow|ray\.data|import data", source):
            continue
        module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        if (deferred := defer(source, module)) != source:
            file.write_text(deferred, "utf-8")
            old, new = source.splitlines(), deferred.splitlines()
            diff = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=0, lineterm="")
            print("\n".join(diff))
            changed.add(file)
    is_whole = (ray_package / "_version.py").exists()
    files = {pattern: set(ray_package.glob(pattern)) for pattern in MODULES}
    if idle := [p for p in MODULES if (is_whole or files[p]) and not files[p] & changed]:
        raise RepackageError(
            f"Found no import to defer in {', '.join(idle)}. Ray has moved or dropped them, so "
            "update MODULES in recipe/repackage/lazy_imports.py."
        )


def defer(source: str, module: str = "") -> str:
    """`module` is the name that `source` is imported by."""
    tree = ast.parse(source)
    edits: list[tuple[Node, str]] = []
    placeholders = set()
    names: dict[str, str] = {}  # Each name that was imported from a deferred module.
    unsafe = _unsafe_names(tree)
    for statement, guarded in _top_level(tree.body):
        if bound := _module_import(statement):
            imported, name = bound
            lazy = f"_LazyModule({imported!r})"
            # `ray.data` imports itself when it is first used.
            binding = f"import ray; {lazy}" if name == "ray" else f"{name} = {lazy}"
            edits.append((statement, f"{MODULE_HELPER}; {binding}"))
            placeholders |= {name} - {"ray"}
        elif (sources := _name_import(statement, guarded)) and not unsafe & {*sources, "*"}:
            names.update(sources)
            edits.append((statement, f"{NAMES_HELPER}; _lazy_names(globals(), {sources!r})"))

    # A package may claim such a name as its own: `Name.__module__ = "package"`.
    for statement, _ in _top_level(tree.body):
        match statement:
            case ast.Assign([ast.Attribute(ast.Name(name), "__module__")], ast.Constant(claim)):
                if name in names and claim == module:
                    edits.append((statement, f"_lazy_names(globals(), {{}}, [{name!r}])"))
                    statement.targets = []

    edits += [
        (node, f"_deferred({node.id!r})")
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names
    ]
    return _quote_annotations(_replace(source, edits), {*placeholders, "_deferred"})


def _top_level(body: list[ast.stmt], guarded: bool = False) -> Iterator[tuple[ast.stmt, bool]]:
    """The statements that run when the module is imported, and whether inside a `try`."""
    for statement in body:
        if isinstance(statement, ast.Try):
            yield from _top_level(statement.body, True)
        elif not isinstance(statement, ast.If):
            yield statement, guarded
        elif "TYPE_CHECKING" not in ast.unparse(statement.test):
            yield from _top_level(statement.body, guarded)


def _module_import(statement: ast.stmt) -> tuple[str, str] | None:
    """The deferred module that a statement imports, and the name that it binds."""
    match statement:
        case ast.Import([ast.alias(name, asname)]) if name in DEFERRED:
            package = name.partition(".")[0]
            if asname:
                return name, asname
            return (name if package == "ray" else package), package
        case ast.ImportFrom(parent, [ast.alias(name, asname)], 0) if f"{parent}.{name}" in DEFERRED:
            return f"{parent}.{name}", asname or name
    return None


def _name_import(statement: ast.stmt, guarded: bool) -> dict[str, str]:
    """The names that a statement takes from a deferred module, each with that module."""
    if not isinstance(statement, ast.ImportFrom) or statement.level or not statement.module:
        return {}
    module = statement.module
    # A `try` may be probing for an optional part, and only whole packages are looked for.
    if guarded and "." in module:
        return {}
    if any(alias.asname or alias.name == "*" for alias in statement.names):
        return {}
    deferred = f"{module}.".startswith(tuple(f"{name}." for name in DEFERRED))
    return {alias.name: module for alias in statement.names} if deferred else {}


def _unsafe_names(tree: ast.Module) -> set[str]:
    """Names that must stay plain globals; "*" if all must."""
    everywhere = {name for node in ast.walk(tree) for name in _bound_by(node)}
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    dynamic = {"globals", "vars", "locals", "eval", "exec", "_deferred"}
    if everywhere & {"__getattr__", "__dir__", "*"} or used & dynamic:
        return {"*"}
    unsafe: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, SCOPES):
            inner = (part for part in ast.walk(node) if part is not node)
            unsafe.update(name for part in inner for name in _bound_by(part))
        # Places where a call cannot stand in for a name.
        elif isinstance(node, (ast.JoinedStr, ast.pattern, ast.Delete, ast.AugAssign)):
            unsafe.update(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        for part in ast.walk(_annotation(node) or ast.Pass()):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                unsafe.update(re.findall(r"(?<![\w.])\w+", part.value))
    return unsafe


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.alias(name, asname):
            return [asname or name.partition(".")[0]]
    # Functions, classes, `except ... as` and the captures of `match`.
    bound = (getattr(node, field, None) for field in ("name", "rest"))
    return [name for name in bound if isinstance(name, str)]


def _annotation(node: ast.AST) -> ast.expr | None:
    return getattr(node, "annotation", getattr(node, "returns", None))


def _quote_annotations(source: str, placeholders: set[str]) -> str:
    def is_deferred(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) in DEFERRED
        return isinstance(node, ast.Name) and node.id in placeholders

    def annotations(node: ast.AST) -> Iterator[ast.expr]:
        """Not those inside functions: they run only when called, and may name locals."""
        if annotation := _annotation(node):
            yield annotation
        is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        for child in ast.iter_child_nodes(node):
            if not (is_function and isinstance(child, ast.stmt)):
                yield from annotations(child)

    found = (a for a in annotations(ast.parse(source)) if any(map(is_deferred, ast.walk(a))))
    return _replace(source, [(annotation, repr(ast.unparse(annotation))) for annotation in found])


def _replace(source: str, edits: list[tuple[Node, str]]) -> str:
    """Put each text in its node's place, on as many lines as the node had."""
    lines = source.encode().split(b"\n")  # The parser counts columns in bytes.
    edits = sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset))
    for node, text in reversed(edits):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        breaks = "\n" * (last - first)
        text = f"({text}{breaks})" if breaks and isinstance(node, ast.expr) else text + breaks
        head, tail = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = (head + text.encode() + tail).split(b"\n")
    return b"\n".join(lines).decode()
