"""The format of a patch: a mail as `git format-patch` writes it, whose message is its header."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ..bootstrap.errors import FeedstockError

# `git am` needs a sender. It is the project, with no address.
ENVELOPE = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nFrom: Ray feedstock for ARM <>\n"
SUBJECT = "Subject: [PATCH] "
_TEXT = r".+(?:\n .+)*"  # An indented line goes on from the one above.
HEADER = re.compile(
    r"(?P<subject>.+)\n\n(?P<reason>(?s:.+))\n\n"
    r"Status: (?P<status>upstreamable|packaging)\n(?P<optional>Optional: yes\n)?"
    r"Test: (?P<test>\S+)\n(Symptom: (?P<symptom>.+)\n)?(Upstream: (?P<upstream>.+)\n)?"
    rf"(?P<differences>(Differs: {_TEXT}\n(Shows: {_TEXT}\n)?)*)"
    r"(Topic: (?P<topic>[a-z-]+)\n)?"
)


@dataclass(frozen=True)
class Difference:
    """What a program that works on stock Ray will notice, and where `compare` sees it."""

    patch: str
    text: str
    shows: tuple[str, ...]


def message_of(patch: Path) -> str:
    """As a commit's message."""
    return patch.read_text("utf-8").partition("\n---\n")[0].partition(SUBJECT)[2] + "\n"


def parse(message: str) -> re.Match[str]:
    if header := HEADER.fullmatch(message):
        return header
    raise FeedstockError(
        f"Reword '{message.splitlines()[0]}': a patch needs a subject, its reason, "
        "`Status: upstreamable` or `packaging`, `Test: FILE::NAME` and `Symptom: REGEX`. "
        "docs/maintaining.md gives the other lines, and their order."
    )


def header_of(patch: Path) -> re.Match[str]:
    if SUBJECT not in patch.read_text("utf-8"):
        raise FeedstockError(f"{patch.name} has no line '{SUBJECT}...'. Add one, as in the others.")
    return parse(message_of(patch))


def differences(patch: Path) -> list[Difference]:
    lines = header_of(patch)["differences"]
    found = re.findall(rf"Differs: ({_TEXT})\n(?:Shows: ({_TEXT})\n)?", lines)
    return [Difference(patch.stem, " ".join(t.split()), tuple(s.split())) for t, s in found]


def render(message: str, diff: str) -> tuple[str, str]:
    """The path in the series, and the text, of the patch for a commit."""
    header = parse(message)
    name = re.sub(r"\W+", "-", header["subject"].lower().replace("'", "")).strip("-")
    # The folder says the topic, and blob ids would change with every release.
    text = re.sub(r"Topic: .+\n\Z", "", message) + "---\n" + re.sub(r"(?m)^index .*\n", "", diff)
    return f"{header['topic'] or 'other'}/{name}.patch", ENVELOPE + SUBJECT + text


def without_positions(text: str) -> str:
    return re.sub(r"(?m)^@@ .*", "@@", text)


def hunks(patch: Path) -> int:
    return patch.read_text("utf-8").partition("\n---\n")[2].count("\n@@ ")
