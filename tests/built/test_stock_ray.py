"""Each patch's test fails on stock Ray, and for the reason that the patch removes."""

import os
import re
import shutil
from functools import cache

import pytest
from support import run_scenarios

from feedstock.patch_workspace import HEADER, message_of
from recipe.repackage import patching

pytestmark = pytest.mark.slow

SYMPTOMS = {
    "other_framework_stays_out": "stray was imported",
    "default_config": "PyTorch was specified",
    "sac_and_cql_need_no_probability": r"Adam\(config",
    "checkpoint_restores_in_a_new_process": "must be called at program startup",
    "old_stack_replay": "TypeError",
    "local_sampling_trains_in_one_thread": "trained in|learner thread died",
    "bad_aggregator_count": "Nothing was raised",
    "quiet_network": "tried to send.*metadata.*POST",
    "slow_agents": "timed out during startup",
    "ppo_mlp": "not a valid GPU ID",
    "float64_exploration_noise": "GPU",
    "impala_and_appo_local_learner": "not a valid GPU ID",
    "no_gpu_given_means_cpu": "a policy with no GPU used",
    "lean_import": "importing PPO loaded",
    "no_idle_api_server": "1 API servers are running",
}
TESTS = {
    patch.stem: HEADER.fullmatch(message_of(patch))["test"].split("::")
    for patch in patching.series("ray")
}


@pytest.fixture(scope="module")
def outcomes(setting_of, stock_ray):
    @cache
    def of(file):
        prefix, variables = setting_of(file, stock_ray)
        names = [name for test_file, name in TESTS.values() if test_file == file]
        return run_scenarios(prefix, file, names, variables)

    return of


@pytest.mark.parametrize("patch", TESTS)
def test_fails_on_stock_ray(outcomes, patch):
    file, name = TESTS[patch]
    error = outcomes(file)[name]
    assert error, f"{name} passes without {patch}"
    assert re.search(SYMPTOMS[name], error, re.DOTALL), error


@pytest.mark.parametrize(
    ("patch_name", "symptom"),
    [("narrow-float64", "no float64"), ("from-one-thread", "threads")],
)
def test_fails_without_its_own_patch(setting_of, workshop, torch_env, patch_name, symptom):
    """Stock Ray fails these two sooner, for want of the patch that they build on."""
    (patch,) = (p for p in patching.series("ray") if patch_name in p.name)
    tree = workshop.folder / patch_name
    shutil.rmtree(tree, ignore_errors=True)
    installed = torch_env / "lib/python3.11/site-packages/ray"
    shutil.copytree(installed, tree / "ray", copy_function=os.link)
    assert patching.try_patch(tree, patch, reverse=True) is None
    file, name = TESTS[patch.stem]
    prefix, variables = setting_of(file, tree)
    assert re.search(symptom, run_scenarios(prefix, file, [name], variables)[name] or "")
