"""The corrected defaults are values in the config, and a stored config keeps its own."""

import copy
import pickle

import pytest
from ray.rllib._distro.settings import defaults
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from scenarios.processes import ROOT, run_python

pytestmark = pytest.mark.environments("torch", "tf")

ADDED = {row.setting for row in defaults.ADDED}


def test_the_defaults_are_corrected():
    assert PPOConfig().vf_clip_param == float("inf"), "vf_clip_param has stock Ray's value"
    assert DQNConfig().td_error_loss_fn == "mse"
    assert AlgorithmConfig().scale_observations


def test_a_subclass_has_the_last_word():
    class Clipped(PPOConfig):
        def __init__(self):
            super().__init__()
            self.vf_clip_param = 10.0

    assert Clipped().vf_clip_param == 10.0
    assert Clipped().adapt_loss_weights


def test_a_config_that_was_stored_before_a_setting_existed_goes_without_it():
    stored = defaults.as_in_stock_ray(PPOConfig())
    for name in ADDED:
        vars(stored).pop(name, None)
    for opened in (
        AlgorithmConfig.from_state(stored.get_state()),
        PPOConfig().update_from_dict(stored.to_dict()),
        pickle.loads(pickle.dumps(stored)),
    ):
        again = AlgorithmConfig.from_state(copy.deepcopy(opened.get_state()))
        for config in (opened, again):
            assert config.vf_clip_param == 10.0
            assert not (config.adapt_loss_weights or config.scale_observations)
    assert PPOConfig().update_from_dict({"lr": 0.1}).adapt_loss_weights


def test_the_changelog_names_each_one():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    names = {row.setting.rpartition(".")[2] for row in (*defaults.CORRECTED, *defaults.ADDED)}
    assert not {name for name in names if name not in changelog}


def test_the_table_holds_stock_rays_real_values():
    rows = [(row.config, row.setting, row.stock) for row in defaults.CORRECTED]
    run_python(
        f"""
        import importlib, os, sys
        sys.path.insert(0, os.environ["STOCK_RAY"])
        for name, setting, value in {rows!r}:
            folder = name.removesuffix("Config").lower().replace("algorithm", "algorithm_config")
            config = getattr(importlib.import_module(f"ray.rllib.algorithms.{{folder}}"), name)()
            setting, _, key = setting.partition(".")
            found = getattr(config, setting)
            found = found[key.removeprefix("prioritized_replay_")] if key else found
            assert found == value, (name, setting, found)
        """
    )
