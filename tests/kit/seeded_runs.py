"""seeded_runs.py CASE...: prints digests of each case's actions, weights and metrics."""

import hashlib
import json
import sys

import gymnasium as gym
import numpy as np
import ray
import tree
from ray.rllib._distro import flavour
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env import make_multi_agent
from training import built

TORCH = flavour.selected() == "torch"


class Recorded(gym.Wrapper):
    """Notes its actions apart, because the agents of one step act in no fixed order."""

    def __init__(self, config):
        env = gym.make(config["name"], max_episode_steps=15)
        if config.get("nested"):
            space = gym.spaces.Dict(b=env.observation_space, a=gym.spaces.Discrete(2))
            env = gym.wrappers.TransformObservation(env, lambda x: {"b": x, "a": 1}, space)
        super().__init__(env)
        self.taken = []
        vars(gym).setdefault("actions_taken", []).append(self.taken)

    def step(self, action):
        self.taken.append(np.asarray(action).tolist())
        return self.env.step(action)


def set_up(config, name, env=Recorded, runners=0, model=(), **env_config):
    config.environment(env, env_config={"name": name, **env_config})
    config.env_runners(num_env_runners=runners, sample_timeout_s=600)
    model = {"fcnet_hiddens": [8], **dict(model)}
    if TORCH:
        return config.rl_module(model_config=model)
    return config.training(model=model)


def ppo(name="CartPole-v1", **options):
    config = PPOConfig().training(train_batch_size=64, minibatch_size=32, num_epochs=2)
    return set_up(config, name, **options)


def off_policy(config, name, **training):
    config.training(num_steps_sampled_before_learning_starts=10, train_batch_size=8, **training)
    return set_up(config.reporting(min_sample_timesteps_per_iteration=20), name)


def several_agents():
    config = ppo(env=make_multi_agent(Recorded), runners=2, num_agents=2)
    config.environment(disable_env_checking=True)  # That check takes an unseeded action.
    return config.multi_agent(policies=["p0", "p1"], policy_mapping_fn=lambda i, *_, **__: f"p{i}")


def nested():
    from ray.rllib.connectors.env_to_module import FlattenObservations

    config = ppo(nested=True)
    return config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())


CASES = {
    "PPO": lambda: ppo().env_runners(num_envs_per_env_runner=2),
    "continuous": lambda: ppo("Pendulum-v1"),
    "nested": nested,
    "DQN": lambda: off_policy(DQNConfig(), "CartPole-v1", n_step=3),
    "SAC": lambda: off_policy(SACConfig(), "Pendulum-v1"),
    "remote agents": several_agents,
}


def digest(things):
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in things)).hexdigest()


def actions_taken(runner):
    return runner.worker_index, vars(gym).pop("actions_taken", [])


def outcome(config):
    with built(config.reporting(min_time_s_per_iteration=0).debugging(seed=5)) as algorithm:
        algorithm.train()
        result = algorithm.train()
        # The runners answer in any order.
        taken = sorted(algorithm.env_runner_group.foreach_env_runner(actions_taken))
        actions = [own for _, own in taken]
        weights = tree.flatten(algorithm.get_weights())
    del result["config"], result["perf"]
    metrics = {"/".join(map(str, path)): value for path, value in tree.flatten_with_path(result)}
    assert len(tree.flatten(actions)) >= 40
    return {
        "actions": digest(tree.flatten(actions)),
        "weights": digest(weights),
        "metric keys": sorted(metrics),
        "metrics": {k: repr(v) for k, v in metrics.items() if "loss" in k or "return" in k},
    }


if __name__ == "__main__":
    outcomes = {name: outcome(CASES[name]()) for name in sys.argv[1:]}
    print("\nOUTCOMES", json.dumps({"ray": ray.__path__[0], **outcomes}), flush=True)
