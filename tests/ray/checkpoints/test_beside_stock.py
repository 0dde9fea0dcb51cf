"""A colleague's stock Ray acts with our checkpoints as we do, or refuses to open them."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from scenarios.default_configs import OLD_STACK
from scenarios.processes import run_on_stock, run_python
from training import built

pytestmark = pytest.mark.environments("torch")

VECTOR, TORQUE = Box(0, 1, (3,)), Box(-2, 2, (2,))
# Whether stock Ray must open it; the stack; the observations; the actions; a filter.
CASES = {
    "plain": (True, "old", VECTOR, TORQUE, True),
    "sorted keys": (True, "old", Dict(a=VECTOR, b=Discrete(3)), TORQUE, False),
    "atari's memory": (True, "old", Box(0, 255, (128,), np.uint8), TORQUE, False),
    "unsorted keys": (False, "old", Dict(b=VECTOR, a=Discrete(3)), TORQUE, False),
    "128 numbers": (False, "old", Box(0, 1, (128,)), TORQUE, False),
    "128 in a dict": (False, "old", Dict(a=Box(0, 1, (128,))), TORQUE, False),
    "filtered bytes": (False, "old", Box(0, 255, (3,), np.uint8), TORQUE, True),
    "start": (False, "old", VECTOR, Discrete(3, start=5), False),
    "half a bound": (False, "old", VECTOR, Box(1, np.inf, (2,)), False),
    "bytes": (False, "old", Box(0, 255, (3,), np.uint8), TORQUE, False),
    "new far from zero": (False, "new", Box(1000, 1010, (3,)), TORQUE, False),
    "new plain": (True, "new", VECTOR, TORQUE, True),
    "new start": (False, "new", VECTOR, Discrete(3, start=5), False),
    "new filtered whole numbers": (False, "new", Box(0, 255, (3,), np.int32), TORQUE, True),
}
ACT = """
    import json, pathlib, sys
    import numpy as np
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.core.rl_module import RLModule
    from training import start_ray

    start_ray(1)
    answers = {}
    for folder in pathlib.Path(sys.argv[1]).iterdir():
        try:
            algorithm = Algorithm.from_checkpoint(str(folder))
        except Exception as error:
            answers[folder.name] = str(error)
            continue
        try:
            algorithm.env_runner.sample()
        except Exception as error:  # To open and then crash is no refusal.
            answers[folder.name] = [str(error)]
            continue
        env = algorithm.env_runner.env
        env = env.unwrapped.envs[0] if hasattr(env, "num_envs") else env
        answers[folder.name] = env.unwrapped.taken
    try:
        module = "new far from zero/learner_group/learner/rl_module/default_policy"
        RLModule.from_checkpoint(pathlib.Path(sys.argv[1], module))
        answers["a module alone"] = ""
    except Exception as error:
        answers["a module alone"] = str(error)
    print("ANSWERS", json.dumps(answers))
"""


class Sensor(gym.Env):
    def __init__(self, config):
        _, _, self.observation_space, self.action_space, _ = CASES[config["case"]]
        self.observation_space.seed(0)
        self.taken = []

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        self.taken.append(np.round(np.float64(action), 5).tolist())
        return self.observation_space.sample(), 0.0, False, False, {}


def filtering(*_):
    return MeanStdFilter()


def test_stock_ray_acts_alike_or_refuses(tmp_path):
    for name, (_, stack, _, _, filtered) in CASES.items():
        config = PPOConfig().environment(Sensor, env_config={"case": name})
        config.environment(disable_env_checking=True).debugging(seed=0, log_sys_usage=False)
        config.env_runners(num_env_runners=0, explore=False, rollout_fragment_length=8)
        if stack == "old":
            config.api_stack(**OLD_STACK)
            config.env_runners(observation_filter="MeanStdFilter" if filtered else "NoFilter")
        elif filtered:
            config.env_runners(env_to_module_connector=filtering)
        with built(config.training(train_batch_size=8, minibatch_size=8)) as algorithm:
            algorithm.save(str(tmp_path / name))
    here, there = (
        json.loads(run(ACT, tmp_path).partition("ANSWERS ")[2].splitlines()[0])
        for run in (run_python, run_on_stock)
    )
    for name, (must_open, *_) in CASES.items():
        assert isinstance(here[name], list) and len(here[name]) >= 8, here[name]
        if must_open or isinstance(there[name], list):
            assert there[name] == here[name], f"With {name}, stock Ray acts otherwise"
        else:
            # The old stack's own check of the weights comes before that of the connectors.
            refusal = "observation_scaling" if name == "bytes" else "Open it with ray-rllib-torch"
            assert refusal in there[name]
    assert "Open it with ray-rllib-torch" in there["a module alone"] and not here["a module alone"]
