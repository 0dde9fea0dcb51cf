"""A checkpoint keeps its meaning, whether it was made with a setting ignored or translated."""

import pickle

import numpy as np
import pytest
import ray
from ray import tune
from ray.rllib._distro.checkpoints import msgpack_state
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from scenarios.processes import run_on_stock
from scenarios.tiny_configs import OLD, plain, running, stopping, torch, weights_of, widths_of
from training import start_ray

pytestmark = pytest.mark.environments("torch", "tf")

MODES = ["new", OLD] if torch else [OLD]
# PyTorch covers both API stacks, and stock Ray is slow to start with TensorFlow.
in_each_mode = pytest.mark.parametrize(
    "mode", MODES if torch else [pytest.param(OLD, marks=pytest.mark.slow)]
)


def with_the_other_stacks_settings(mode):
    config = plain("PPO", mode)
    if mode == "new":
        config.env_runners(observation_filter="MeanStdFilter").environment(clip_rewards=0.5)
        return config.training(model={"fcnet_hiddens": [5]})
    return config.rl_module(model_config={"fcnet_hiddens": [5]})


def assert_is_as_stored(algorithm, weights):
    np.testing.assert_equal(weights_of(algorithm), weights)
    assert "MeanStdFilter" not in repr(getattr(algorithm.env_runner, "_env_to_module", ""))
    assert algorithm.config._learner_connector is None


@pytest.fixture(scope="module")
def by_stock_ray(tmp_path_factory):
    """Stock Ray resumes our checkpoint, and makes its own of the same configs."""
    folder = tmp_path_factory.mktemp("beside-stock")
    for mode in MODES:
        with running(with_the_other_stacks_settings(mode)) as ours:
            ours.train()
            ours.save(str(folder / f"ours-{mode}"))
            assert 5 in widths_of(ours)
            (folder / f"ours-{mode}.pkl").write_bytes(pickle.dumps(weights_of(ours)))
    code = """
        import pathlib, pickle, sys
        import numpy as np
        from ray.rllib.algorithms.algorithm import Algorithm
        from scenarios.tiny_configs import plain, running, stopping, weights_of
        from training import start_ray

        start_ray(1)
        folder = pathlib.Path(sys.argv[1])
        for mode in sys.argv[2:]:
            with stopping(Algorithm.from_checkpoint(str(folder / f"ours-{mode}"))) as ours:
                expected = pickle.loads((folder / f"ours-{mode}.pkl").read_bytes())
                np.testing.assert_equal(weights_of(ours), expected)
                if mode == "new":
                    assert "MeanStdFilter" in repr(ours.env_runner._env_to_module)
                    assert "ClipRewards" in repr(ours.learner_group._learner._learner_connector)
                ours.train()
            config = plain("PPO", mode).training(optimizer={"would be": "refused"})
            if mode == "new":
                config.env_runners(observation_filter="MeanStdFilter").environment(clip_rewards=0.5)
                config.training(model={"fcnet_hiddens": [5]})
            else:
                config.rl_module(model_config={"fcnet_hiddens": [5]})
            with running(config) as stock:
                stock.train()
                stock.save(str(folder / mode))
                (folder / f"{mode}.pkl").write_bytes(pickle.dumps(weights_of(stock)))
    """
    run_on_stock(code, str(folder), *MODES)
    return folder


@in_each_mode
def test_a_setting_that_stock_ray_ignored_stays_without_effect(mode, by_stock_ray, tmp_path):
    weights = pickle.loads((by_stock_ray / f"{mode}.pkl").read_bytes())
    with stopping(Algorithm.from_checkpoint(str(by_stock_ray / mode))) as opened:
        assert_is_as_stored(opened, weights)
        opened.save(str(tmp_path / "again"))
    with running(with_the_other_stacks_settings(mode)) as restored:
        restored.restore(str(tmp_path / "again"))
        assert_is_as_stored(restored, weights)
        assert restored.train()["training_iteration"] == 2
        restored.save(str(tmp_path / "resumed"))
        weights = weights_of(restored)
    with stopping(Algorithm.from_checkpoint(str(tmp_path / "resumed"))) as opened:
        assert_is_as_stored(opened, weights)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES[:1])
def test_remote_runners_do_without_it_too(mode, by_stock_ray):
    start_ray(3)
    with running(with_the_other_stacks_settings(mode).env_runners(num_env_runners=1)) as restored:
        restored.restore(str(by_stock_ray / mode))
        assert_is_as_stored(restored, pickle.loads((by_stock_ray / f"{mode}.pkl").read_bytes()))
        restored.train()
        assert restored.env_runner_group.num_healthy_remote_workers() == 1


@in_each_mode
def test_our_own_checkpoint_keeps_its_translation(mode, by_stock_ray):
    weights = pickle.loads((by_stock_ray / f"ours-{mode}.pkl").read_bytes())
    folder = str(by_stock_ray / f"ours-{mode}")
    with stopping(Algorithm.from_checkpoint(folder)) as opened:
        np.testing.assert_equal(weights_of(opened), weights)
        if mode == "new":
            assert repr(opened.env_runner._env_to_module).count("MeanStdFilter") == 1
    with running(with_the_other_stacks_settings(mode)) as restored:
        restored.restore(folder)
        np.testing.assert_equal(weights_of(restored), weights)


def test_a_translation_outlives_its_source_in_msgpack():
    config = plain("PPO", OLD).rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[5]))
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter()).validate()
    opened = type(config)().update_from_dict(msgpack_state.portable_config(config.serialize()))
    opened.validate()
    assert (opened.model["fcnet_hiddens"], opened.observation_filter) == ([5], "MeanStdFilter")


@pytest.mark.parametrize("mode", ["new"] if torch else [])
def test_sac_keeps_the_critic_that_an_earlier_release_gave_it(mode):
    state = plain("SAC", mode).training(q_model_config={"fcnet_hiddens": [7]}).get_state()
    del state["apply_all_settings"]
    state["_critic"] = {"critic_hiddens": [7], "critic_activation": "relu"}
    with stopping(plain("SAC", mode).algo_class(state)) as algorithm:
        assert 7 in widths_of(algorithm)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["new"] if torch else [])
def test_an_experiment_of_stock_ray_goes_on(mode, tmp_path):
    """One trial has a whole config, and the other a dict of a few settings."""
    code = """
        import sys
        from ray import tune
        from ray.rllib.algorithms.ppo import PPOConfig
        from training import start_ray

        def fail_once(*, result, **_):
            import os
            assert result["training_iteration"] < 2 or "RESUMED" in os.environ

        few = {"env": "CartPole-v1", "num_env_runners": 0, "train_batch_size": 128, "num_epochs": 1}
        few |= {"model": {"fcnet_hiddens": [5]}, "optimizer": {"would be": "refused"}}
        few |= {"callbacks_on_train_result": fail_once}
        start_ray(1)
        for name, space in {"few": few, "whole": PPOConfig().update_from_dict(few)}.items():
            run = tune.RunConfig(name, sys.argv[1], stop={"training_iteration": 2})
            run.checkpoint_config = tune.CheckpointConfig(checkpoint_frequency=1)
            assert tune.Tuner("PPO", param_space=space, run_config=run).fit().errors
    """
    run_on_stock(code, str(tmp_path))
    ray.shutdown()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESUMED", "1")
        start_ray(1)
    for name in "few", "whole":
        (result,) = tune.Tuner.restore(str(tmp_path / name), "PPO", resume_errored=True).fit()
        assert result.error is None and result.metrics["iterations_since_restore"] == 1
        with stopping(Algorithm.from_checkpoint(result.checkpoint.path)) as algorithm:
            assert algorithm.iteration == 2 and 5 not in widths_of(algorithm)
