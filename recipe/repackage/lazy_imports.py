"""Defers the imports of pandas, Arrow and Ray Data that importing RLlib would trigger.

The statements are spread over dozens of files that change with every release, so they
are found by syntax instead of by patch. In each file of MODULES:

    import pandas as pd            ->  pd = _LazyModule("pandas")
    from ray.data import Dataset   ->  _ray_data = _LazyModule("ray.data")
    Dataset(...)                   ->  _ray_data.Dataset(...)
    def f(frame: pd.DataFrame)     ->  def f(frame: "pd.DataFrame")

Line numbers stay upstream's, and `module.Dataset` still resolves. A file that a release
lacks, or that uses such a name while it is imported, only loses the saving.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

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

HELPERS = "from ray._common.lazy_import import LazyModule as _LazyModule, lazy_names as _lazy_names"

Node = ast.stmt | ast.expr


def defer_in(ray_package: Path) -> None:
    for pattern in MODULES:
        for file in ray_package.glob(pattern):
            source = file.read_text("utf-8")
            if re.search(r"pandas|pyarrow|ray\.data|import data", source):
                file.write_text(defer(source), "utf-8")


def defer(source: str) -> str:
    tree = ast.parse(source)
    edits: list[tuple[Node, str]] = []
    names: dict[str, str] = {}  # Each name that was imported from a deferred module.
    stand_ins = set()
    for statement in _top_level(tree.body):
        module, bound = _imported(statement)
        if not module:
            continue
        if isinstance(statement, ast.ImportFrom) and statement.module == module:
            names.update({alias.name: module for alias in statement.names})
        stand_ins.add(bound)
        lazy = f"{HELPERS}; {bound} = _LazyModule({module!r})"
        edits.append((statement, "import ray" if bound == "ray" else lazy))

    # A package may claim such a name as its own: `Name.__module__ = "package"`.
    adopted = []
    for statement in _top_level(tree.body):
        match statement:
            case ast.Assign([ast.Attribute(ast.Name(name), "__module__")]) if name in names:
                adopted.append(name)
                edits.append((statement, "pass"))
                statement.targets = []

    edits += [
        (node, f"{_alias(names[node.id])}.{node.id}")
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        if node.id in names
    ]
    stand_ins.discard("ray")
    source = _quote_annotations(_replace(source, edits), stand_ins)
    if not names:
        return source
    return f"{source}\n{HELPERS}\n_lazy_names(globals(), {names!r}, {adopted!r})\n"


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that run when the module is imported."""
    for statement in body:
        if not isinstance(statement, (ast.Try, ast.If)):
            yield statement
        elif "TYPE_CHECKING" not in ast.unparse(getattr(statement, "test", ast.Pass())):
            yield from _top_level(statement.body)


def _imported(statement: ast.stmt) -> tuple[str, str]:
    """The deferred module and the name to bind it to; empty for other statements."""
    if not isinstance(statement, (ast.Import, ast.ImportFrom)):
        return "", ""
    first, alone = statement.names[0], len(statement.names) == 1
    if isinstance(statement, ast.Import):
        if alone and first.name in DEFERRED:
            package = first.name.partition(".")[0]
            return (first.name, first.asname) if first.asname else (package, package)
        return "", ""
    module = statement.module or ""
    if alone and f"{module}.{first.name}" in DEFERRED:
        return f"{module}.{first.name}", first.asname or first.name
    renames = any(alias.asname or alias.name == "*" for alias in statement.names)
    if f"{module}.".startswith(tuple(f"{name}." for name in DEFERRED)) and not renames:
        return module, _alias(module)
    return "", ""


def _alias(module: str) -> str:
    return "_" + module.replace(".", "_")


def _quote_annotations(source: str, stand_ins: set[str]) -> str:
    def is_deferred(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) in DEFERRED
        return isinstance(node, ast.Name) and node.id in stand_ins

    edits: list[tuple[Node, str]] = []
    for node in ast.walk(ast.parse(source)):
        annotation = getattr(node, "annotation", getattr(node, "returns", None))
        if annotation and any(map(is_deferred, ast.walk(annotation))):
            edits.append((annotation, repr(ast.unparse(annotation))))
    return _replace(source, edits)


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
