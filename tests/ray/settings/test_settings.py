"""No setting is accepted and ignored."""

import logging
from pathlib import Path

import numpy as np
import pytest
from ray.rllib._distro.settings import defaults, ignored_settings
from ray.rllib.algorithms.algorithm import Algorithm
from ray.util.debug import reset_log_once
from scenarios.default_configs import OLD_STACK, algorithm_table, config_for
from scenarios.known_answers import Cell
from scenarios.known_answers import config_for as small
from scenarios.tiny_configs import running
from training import built

pytestmark = pytest.mark.environments("torch")

TABLES = [
    table for name, table in vars(ignored_settings).items() if name.endswith(("STACK", "EITHER"))
]
READ = Path(__file__).parents[2] / "data" / "read_settings.txt"


def test_every_setting_is_classified():
    configs = [config_for(name, with_data=False) for name in algorithm_table("ray-rllib-torch")]
    settings = {setting for config in configs for setting in vars(config)}
    ignored = {setting for table in TABLES for some in table.values() for setting in some}
    lines = READ.read_text().splitlines()
    read = {word for line in lines if not line.startswith("#") for word in line.split()}
    added = {row.setting for row in defaults.ADDED}
    unknown = settings - ignored - read - added
    assert not unknown, f"Add these to {READ.name} or to ignored_settings.py"
    assert not ignored_settings.HARMLESS - ignored
    assert not (ignored | read) - settings, "Ray no longer has these"


def warnings_of(config, caplog):
    for setting in vars(config):
        reset_log_once(f"ignored_setting_{setting}")
    ignored_settings.logger.addHandler(caplog.handler)
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        config.validate()
        config.validate()
    ignored_settings.logger.removeHandler(caplog.handler)
    # A record arrives twice where Ray's logger also hands it on to the root's.
    return [r.getMessage() for r in set(caplog.records) if "has no effect" in r.getMessage()]


def test_a_harmless_setting_gets_one_warning_and_a_default_none(caplog):
    for name in algorithm_table("ray-rllib-torch"):
        config = config_for(name).evaluation(evaluation_interval=1)
        assert warnings_of(config, caplog) == [], name
    (warning,) = warnings_of(config_for("PPO").env_runners(remote_worker_envs=True), caplog)
    assert "`remote_worker_envs`" in warning and "gym_env_vectorize_mode" in warning
    older = config_for("PPO").environment(clip_rewards=True)
    (warning,) = warnings_of(older.update_from_dict({"apply_all_settings": False}), caplog)
    assert "`clip_rewards`" in warning and "older checkpoint" in warning
    old = config_for("PPO").api_stack(**OLD_STACK).env_runners(episode_lookback_horizon=3)
    (warning,) = warnings_of(old, caplog)
    assert "`episode_lookback_horizon` has no effect on the old API stack" in warning


@pytest.mark.parametrize(
    "cell",
    [
        Cell("new", "DQN", "delayed"),
        Cell("new", "SAC", "delayed", ("uniform",)),
        Cell("new", "DQN", "one-leaves"),
    ],
    ids=str,
)
def test_the_replay_buffer_comes_back(cell, tmp_path):
    def drawn(algorithm):
        how = {"batch_length_T": 0, "beta": 0.4, "sample_episodes": True, "n_step": 1}
        return [
            (step.get_observations(), step.get_rewards(), step.get_extra_model_outputs("weights"))
            for step in algorithm.local_replay_buffer.sample(num_items=50, **how)
        ]

    with built(small(cell).training(store_buffer_in_checkpoints=True)) as first:
        for _ in range(4):
            first.train()
        first.save(str(tmp_path))
        second = Algorithm.from_checkpoint(str(tmp_path))
        stored = len(second.local_replay_buffer)
        assert stored == len(first.local_replay_buffer) > 60, "the buffer was lost"
        np.testing.assert_equal(drawn(second), drawn(first))
        second.stop()
        third = Algorithm.from_checkpoint(str(tmp_path))
        third.train()
        assert len(third.local_replay_buffer) > stored
        third.stop()


@pytest.mark.parametrize(
    "choose",
    [
        lambda config: config.training(q_model_config={"fcnet_hiddens": [7, 9]}),
        lambda config: config.rl_module(model_config={"critic_hiddens": [7, 9]}),
    ],
)
def test_sacs_critic_has_the_chosen_layers(choose):
    with running(choose(small(Cell("new", "SAC", "choice")))) as algorithm:
        module = algorithm.learner_group._learner.module["default_policy"]
        layers = [*module.qf_encoder.parameters(), *module.qf.parameters()]
        assert [w.shape for w in layers if w.ndim == 2] == [(7, 5 + 1), (9, 7), (1, 9)]
