"""The manual's links and anchors lead somewhere, and it names releases by their build."""

import re

import pytest

from feedstock import ROOT

README, CHANGELOG = ROOT / "README.md", ROOT / "CHANGELOG.md"
PAGES = [README, CHANGELOG, *sorted(ROOT.glob("docs/*.md"))]
LINK = re.compile(r"\]\(([^)\s]+)\)")
# A word of its own, so neither a part of a path or a build string, nor a sha256.
COMMIT = re.compile(r"(?<![\w/.-])(?=[a-f]*\d)[0-9a-f]{7,40}(?![\w/-])")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    """Those of its headings, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commits(text):
    return COMMIT.findall(LINK.sub("]", text))


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in LINK.findall(prose(page)):
        if link.startswith("https:"):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    linked = {ROOT / link.partition("#")[0] for link in LINK.findall(prose(README))}
    assert set(PAGES) - linked - {README} == set()


@every_page
def test_releases_are_named_by_their_build_and_not_by_commit(page):
    text = prose(page)
    if page == CHANGELOG:  # It may give each release's commit once, under the heading.
        text = re.sub(r"(?m)^(## [\d.]+ build \d+\n\n)Commit \w+\.", r"\1", text)
    assert commits(text) == [], 'Write a name such as "2.61.0 build 14"; CHANGELOG.md has them.'


def test_a_commit_is_told_from_other_words():
    assert commits("Commits 0403953 and `0c2abc1`, or 3d6b5be.") == [
        "0403953",
        "0c2abc1",
        "3d6b5be",
    ]
    assert commits("py311_h1a2b3c4_2, data/torch-0c2abc1, 1,000,000, defaced, [a](b/0c2abc1)") == []
