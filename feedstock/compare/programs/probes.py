"""Small programs, each of which shows a declared difference beside what must stay the same."""

import itertools
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import new_stack
import numpy as np
import old_stack
import worlds
from facts import running
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.evaluation.postprocessing import discount_cumsum
from ray.rllib.models.preprocessors import get_preprocessor
from ray.rllib.utils.spaces.space_utils import normalize_action, unsquash_action


def scaling(facts):
    for name, space, action in (
        ("bounded", Box(-2, 5, (2,)), np.float32([0.5, -3])),
        ("unbounded", Box(-np.inf, np.inf, (2,)), np.float32([0.5, -3])),
        ("half-bounded", Box(0, np.inf, (2,)), np.float32([0.5, -3])),
        ("choice", Discrete(3), np.int32(2)),
        ("choices", MultiDiscrete([3, 3]), np.int32([2, 0])),
        ("start", Discrete(3, start=-1), np.int32(2)),
    ):
        sent = unsquash_action(action, space)
        facts[f"sent/{name}"] = [sent.tolist(), str(sent.dtype)]
        facts.numbers(f"recorded/{name}", normalize_action(action, space))
    facts.numbers("discounted", discount_cumsum(np.float32([1, -2, 3]), 0.9))


def flattening(facts):
    for name, space in {
        "sorted": Dict(a=Box(0, 1, (2,)), b=Discrete(3)),
        "unsorted": Dict(b=Box(0, 1, (2,)), a=Box(5, 6, (2,))),
        "atari": Box(0, 255, (128,), np.uint8),
        "128-numbers": Box(0, 1, (128,)),
    }.items():
        space.seed(0)
        seen = space.sample()
        seen = OrderedDict(seen) if isinstance(seen, dict) else seen
        facts.numbers(name, get_preprocessor(space)(space).transform(seen))


def filtering(facts, options):
    config = new_stack.config("PPO", *options)
    with running(config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())) as it:
        it.train()
        facts.weights("weights", it)
        it.env_runner_group.foreach_env_runner(lambda _: None)
        it.train()
        statistics = it.env_runner._env_to_module.connectors[0]._filters[None].running_stats
        facts.numbers("statistics", [statistics.mean, statistics.std])


def acting_between_iterations(facts):
    with running(old_stack.config("PPO", "torch", "filter")) as algorithm:
        algorithm.train()
        seen = np.float32([0.1, 0.2, 0.3])
        facts.numbers("one", algorithm.compute_single_action(seen, explore=False))
        facts.numbers("several", algorithm.compute_actions({1: seen, 2: -seen}, explore=False))
        algorithm.train()
        facts["filtered"] = algorithm.env_runner.filters["default_policy"].running_stats.n


def many_agents(facts):
    with running(new_stack.config("PPO", "team", agents=12)) as algorithm:
        worlds.take()
        algorithm.env_runner.sample(num_timesteps=5)
        facts.numbers("actions", worlds.take())


def copies_of_one_env(facts):
    for name, limit in (("limit", 2), ("true-ends", None)):
        env = make_multi_agent(worlds.Slope)({"num_agents": 2, "limit": limit, "seeded": True})
        starts, _ = env.reset(seed=3)
        acting = list(starts)
        while acting:
            _, _, terminated, truncated, _ = env.step(dict.fromkeys(acting, 0))
            acting = [agent for agent in acting if not (terminated[agent] or truncated[agent])]
        facts[name] = [terminated["__all__"], truncated["__all__"]]
    facts.numbers("first-start", starts[0])
    facts.numbers("starts", starts)


class Zoo:
    """A parallel env of PettingZoo's whose first step gives these flags to its two agents."""

    observation_space = action_space = staticmethod(lambda _: Discrete(2))

    def __init__(self, ends, keeps_agents):
        self.ends, self.keeps_agents = dict(enumerate(ends)), keeps_agents

    def reset(self, **_):
        self.agents = list(self.ends)

    def step(self, _):
        self.agents = [a for a, end in self.ends.items() if self.keeps_agents or not any(end)]
        flags = ({agent: end[i] for agent, end in self.ends.items()} for i in range(2))
        return {}, {}, *flags, {}


def ends_in_pettingzoo(facts):
    ends = {"lives": (False, False), "falls": (True, False), "limit": (False, True)}
    for names in itertools.combinations_with_replacement(ends, 2):
        for listed in ("kept", "removed"):
            env = ParallelPettingZooEnv(Zoo([ends[name] for name in names], listed == "kept"))
            facts[f"{'-'.join(names)}/{listed}"] = [it["__all__"] for it in env.step({})[2:4]]


def streams(facts):
    config = new_stack.config("PPO", "envs", seeded=True)
    for index, name in ((1, "first-runner"), (2, "second-runner")):
        runner = SingleAgentEnvRunner(config=config, worker_index=index)
        facts.numbers(name, [it.get_observations(0) for it in runner.sample(num_timesteps=3)])
    facts["indexes"] = [env.unwrapped.index for env in runner.env.unwrapped.envs]
    runner = SingleAgentEnvRunner(config=config, worker_index=1)
    for name in ("first-episode", "whole-episodes"):
        facts.numbers(name, runner.sample(num_episodes=1)[0].get_observations(0))


def settings(facts):
    config = new_stack.config("SAC").training(store_buffer_in_checkpoints=True)
    with running(config.training(q_model_config={"fcnet_hiddens": [3]})) as first:
        first.train()
        facts["steps"] = len(first.local_replay_buffer)
        critic = first.learner_group._learner.module["default_policy"].qf_encoder
        facts["critic-size"] = sum(weights.numel() for weights in critic.parameters())
        with running(config) as second:
            second.restore_from_path(first.save_to_path(Path.home() / "settings"))
            facts["stored-steps"] = len(second.local_replay_buffer)


def importing_rllib(facts):
    code = "import ray.rllib, tensorflow as tf; print(tf.executing_eagerly(), tf.__version__)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    facts["eager"], facts["version"] = printed.split()[-2:]
