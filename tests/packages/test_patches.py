"""Each patch is needed, for the reason that it gives, and an upstreamable one stands alone."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from inner_pytest import run_pytest
from support import SITE_PACKAGES, environments_for

from feedstock import ROOT
from feedstock.series.patch_files import HEADER, message_of
from recipe.repackage import lazy_imports, patching
from recipe.repackage.staging import add_sources

pytestmark = [
    pytest.mark.slow,
    pytest.mark.only_on("linux", reason="Several patches' tests run only there."),
]

SERIES = patching.series("ray")
HEADERS = {patch: HEADER.fullmatch(message_of(patch)) for patch in SERIES}
UPSTREAMABLE = [patch for patch in SERIES if HEADERS[patch]["status"] == "upstreamable"]


@pytest.fixture
def tree(stock_ray, workshop):
    """A copy of stock Ray to change. It shares all but its Python files with the original."""

    def copy(source, target):
        (shutil.copy2 if source.endswith(".py") else os.link)(source, target)

    with tempfile.TemporaryDirectory(dir=workshop.folder) as folder:
        yield shutil.copytree(stock_ray, Path(folder, "tree"), copy_function=copy)


def results_of_its_test(patch, tree, workshop, with_flavour):
    """One for each environment in which the test runs."""
    test = HEADERS[patch]["test"]
    for environment in environments_for(ROOT / test.partition("::")[0]):
        prefix, variables = workshop.setting(environment, tree)
        markers = "ray/rllib/_flavours"
        shutil.rmtree(tree / markers, ignore_errors=True)
        if with_flavour and (prefix / SITE_PACKAGES / markers).exists():
            shutil.copytree(prefix / SITE_PACKAGES / markers, tree / markers)
        yield run_pytest(prefix, [test], variables, "-x")


@pytest.mark.parametrize("patch", SERIES, ids=lambda patch: patch.stem)
def test_its_test_fails_without_it(patch, tree, workshop):
    add_sources("ray-core", tree)
    for other in SERIES:
        if other != patch:
            assert patching.try_patch(tree, other) is None, f"{other.name} builds on it"
    lazy_imports.defer_in(tree / "ray")
    for results, printed in results_of_its_test(patch, tree, workshop, with_flavour=True):
        if any(result.outcome == "failed" for result in results):
            assert re.search(HEADERS[patch]["symptom"], printed, re.DOTALL), printed
            return
    pytest.fail(f"Its test passes without {patch.name}")


@pytest.mark.parametrize("patch", UPSTREAMABLE, ids=lambda patch: patch.stem)
def test_an_upstreamable_one_works_alone_on_stock_ray(patch, tree, workshop):
    assert patching.try_patch(tree, patch) is None
    results, printed = next(results_of_its_test(patch, tree, workshop, with_flavour=False))
    assert {result.outcome for result in results} == {"passed"}, printed
