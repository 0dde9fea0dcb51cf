"""What a resumed or warm-started run takes from a checkpoint, and what it keeps of its own."""

import math
import pickle
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import released_torch
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from scenarios.new_stack_driver import learner_of
from small_runs import on_runners, small_ppo
from training import built

pytestmark = pytest.mark.environments("torch")

ONE = "default_policy"


def targets(algorithm):
    weights = algorithm.get_weights()[ONE]
    return np.concatenate([v.ravel() for k, v in sorted(weights.items()) if k.startswith("target")])


@pytest.mark.parametrize(
    "warm_start",
    [
        lambda it, path: it.restore_from_path(path, component="learner_group"),
        lambda it, path: it.learner_group.restore_from_path(path),
    ],
)
def test_a_warm_start_trains_as_a_new_run_would(warm_start, tmp_path):
    config = released_torch.configs()["sac"]
    with built(config) as first:
        for _ in range(3):
            first.train()
        first.save_to_path(tmp_path)
    with built(config) as second:
        warm_start(second, tmp_path / "learner_group")
        assert learner_of(second).curr_log_alpha[ONE].item() == 0
        before = targets(second)
        second.train()
        assert (targets(second) != before).any(), "The target network stood still"


def stored_value(folder, name, attribute):
    state = pickle.loads((folder / name / "learner_group/learner/state.pkl").read_bytes())
    return state["adapted_values"][attribute][ONE]


@pytest.mark.parametrize("release", ["this", "0c2abc1"])
@pytest.mark.parametrize(
    ("name", "attribute", "setting", "value"),
    [
        ("ppo", "curr_kl_coeffs_per_module", {"kl_coeff": 0.7}, 0.7),
        ("sac", "curr_log_alpha", {"initial_alpha": 0.3}, math.log(0.3)),
    ],
)
def test_only_a_changed_setting_wins(release, name, attribute, setting, value, tmp_path):
    folder = tmp_path if release == "this" else released_torch.SECOND_FOLDER
    if release == "this":
        released_torch.write(folder, name)
    for changes, expected in (({}, stored_value(folder, name, attribute)), (setting, value)):
        with built(released_torch.configs()[name].training(**changes)) as algorithm:
            initial = getattr(learner_of(algorithm), attribute)[ONE].tolist()
            assert changes or initial != pytest.approx(expected)
            algorithm.restore(str(folder / name))
            found = getattr(learner_of(algorithm), attribute)[ONE].tolist()
            np.testing.assert_allclose(found, expected, rtol=1e-6)


class Stalls(gym.Wrapper):
    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))
        self.flag = config["flag"] if config.worker_index == 2 else None

    def step(self, action):
        while self.flag and self.flag.exists():
            time.sleep(0.1)
        return super().step(action)


@pytest.mark.usefixtures("patient_ray")
def test_new_weights_wait_for_no_stalled_runner_and_still_reach_it(tmp_path):
    flag = tmp_path / "stalled"
    with built(small_ppo(2).environment(Stalls, env_config={"flag": flag})) as algorithm:
        flag.touch()
        algorithm.env_runner_group.foreach_env_runner_async("sample", remote_worker_ids=[2])

        def set_biases():
            for value in (1, 2, 3):
                weights = algorithm.get_weights()
                weights[ONE]["pi.net.mlp.0.bias"] = np.float32([value, value])
                algorithm.set_weights(weights)

        call = threading.Thread(target=set_biases, daemon=True)
        call.start()
        call.join(60)
        waited = call.is_alive()
        flag.unlink()
        assert not waited, "set_weights waited for the stalled runner"
        biases = on_runners(algorithm, lambda runner: runner.module.pi.net.mlp[0].bias.tolist())
        assert biases == [[3, 3], [3, 3]]


def test_the_old_api_stack_restores_from_a_path(tmp_path):
    config = released_torch.configs()["ppo_old_stack"]
    with built(config) as first, built(config) as second:
        first.train()
        first.save(str(tmp_path))
        second.restore_from_path(tmp_path)
        np.testing.assert_equal(second.get_weights(), first.get_weights())
        assert second.iteration == 1


def test_metrics_of_numbered_agents_come_back():
    first, second = MetricsLogger(), MetricsLogger()
    for key, value in ((("steps", 0), 3), (("returns", "0"), 4)):
        first.log_value(key, value, reduce="sum")
    second.set_state(first.get_state())
    assert second.peek() == {"steps": {0: 3}, "returns": {"0": 4}}
