"""Makes the tables of docs/patches.md and docs/differences.md from the patches' headers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from recipe.repackage import patching

from . import patch_files

BEGIN = "<!-- `python3 -m feedstock patches docs` makes this part from the patches' headers. -->\n"
END = "<!-- End of that part. -->\n"
# By folder. Any other folder is shown under its own name.
TOPICS = {
    "learning": "Learning the right answer",
    "checkpoints": "Checkpoints",
    "settings": "Settings",
    "tf": "TensorFlow",
    "apple-gpu": "The Apple GPU",
    "core": "Ray's core, and first runs",
    "speed": "Memory and speed",
    "imports": "TensorFlow itself, on a Mac",
}


def _link(patch: Path, text: str, root: Path) -> str:
    return f"[{text}]({os.path.relpath(patch, root / 'docs')})"


def _row(patch: Path, root: Path) -> list[str]:
    header = patch_files.header_of(patch)
    reason = re.split(r"(?<=\.) (?=[A-Z`])", " ".join(header["reason"].split()))[0]
    status = [header["status"], *(["optional"] if header["optional"] else [])]
    status += [f"[reported]({header['upstream']})"] if header["upstream"] else []
    return [f"| {_link(patch, header['subject'], root)} | {reason} | {', '.join(status)} |"]


def _items(patch: Path, root: Path) -> list[str]:
    return [f"- {d.text} ({_link(patch, 'patch', root)})" for d in patch_files.differences(patch)]


def _by_topic(root: Path, lines_of: Callable[[Path, Path], list[str]], *head: str) -> str:
    folder = root / "recipe" / "patches"
    sections: dict[str, list[str]] = {topic: [] for topic in TOPICS}
    for patch in (*patching.series("ray", folder), *patching.series("tensorflow", folder)):
        sections.setdefault(patch.parent.name, []).extend(lines_of(patch, root))
    return "".join(
        "\n".join([f"\n## {TOPICS.get(topic, topic.capitalize())}\n", *head, *lines, ""])
        for topic, lines in sections.items()
        if lines
    )


def pages(root: Path) -> dict[Path, str]:
    """Each page as it should be."""
    series = patching.series("ray", root / "recipe" / "patches")
    hunks = sum(map(patch_files.hunks, series))
    size = (
        f"\nThe {len(series)} patches have {hunks} hunks. Each hunk can conflict with a new Ray.\n"
    )
    parts = {
        "patches.md": size + _by_topic(root, _row, "| Patch | Why | Status |", "|---|---|---|"),
        "differences.md": _by_topic(root, _items),
    }
    made = {}
    for name, part in parts.items():
        before, _, rest = (root / "docs" / name).read_text("utf-8").partition(BEGIN)
        made[root / "docs" / name] = f"{before}{BEGIN}{part}\n{END}{rest.partition(END)[2]}"
    return made


def write(root: Path) -> None:
    for page, text in pages(root).items():
        page.write_text(text, "utf-8")
