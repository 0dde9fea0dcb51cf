"""A user's subclasses, scripted modules, flattened input and order of agents, as on stock Ray."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.algorithms.bc import BC, BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.examples._old_api_stack.policy.random_policy import RandomPolicy
from ray.rllib.examples.rl_modules.classes.random_rlm import RandomRLModule
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.spaces.space_utils import unsquash_action
from scenarios.default_configs import OLD_STACK
from training import built, raises

pytestmark = pytest.mark.environments("torch")


class Steering(gym.Env):
    observation_space = Box(-1, 1, (2,))
    action_space = Discrete(3, start=-1)

    def __init__(self, config=None):
        self.taken = set()

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.taken.add(int(action))
        return np.zeros(2, np.float32), 0.0, False, False, {}


class Scripted(RandomPolicy):
    def compute_actions(self, obs_batch, *_, **__):
        return np.array([self.action_space.sample() for _ in obs_batch]), [], {}


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("stack", ["new", "old"])
def test_learned_and_scripted_choices_arrive_in_their_space(stack, normalize):

    config = PPOConfig().env_runners(num_env_runners=0, rollout_fragment_length=100)
    config.environment(make_multi_agent(lambda _: Steering()), env_config={"num_agents": 2})
    config.environment(normalize_actions=normalize, disable_env_checking=True)
    config.multi_agent(policies_to_train=["0"], policy_mapping_fn=lambda i, *_, **__: str(i))
    if stack == "old":
        policies = {"0": PolicySpec(), "1": PolicySpec(Scripted)}
        config.api_stack(**OLD_STACK).multi_agent(policies=policies)
    else:
        modules = {"0": RLModuleSpec(), "1": RLModuleSpec(RandomRLModule)}
        config.multi_agent(policies=list(modules))
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
    with built(config) as algorithm:
        algorithm.env_runner.sample()
        env = algorithm.env_runner.env
        team = env if stack == "old" else env.envs[0].unwrapped
        assert [agent.taken for agent in team.envs] == [{-1, 0, 1}] * 2
        for policy in "01" if stack == "old" else "":
            zeros, act = np.zeros(2, np.float32), algorithm.compute_single_action
            assert {int(act(zeros, policy_id=policy)) for _ in range(60)} == {-1, 0, 1}
            several = algorithm.compute_actions(dict.fromkeys(range(60), zeros), policy_id=policy)
            assert set(map(int, several.values())) == {-1, 0, 1}


def test_dqn_chooses_for_itself_and_still_in_its_space():
    with built(DQNConfig().environment(Steering, disable_env_checking=True)) as algorithm:
        algorithm.env_runner.sample(num_timesteps=100)
        assert algorithm.env_runner.env.unwrapped.envs[0].unwrapped.taken == {-1, 0, 1}


@pytest.mark.parametrize("space", [Box(-np.inf, np.inf, (2,), np.float64), MultiDiscrete([2, 2])])
def test_an_action_that_needs_no_scaling_is_left_alone(space):
    action = np.int32([0, 1])
    assert unsquash_action(action, space) is action


def test_numbered_agents_keep_the_order_of_their_numbers():
    episode = MultiAgentEpisode(observations=[dict.fromkeys(range(12), 0)])
    for stepped in (True, False):
        order = ConnectorV2.single_agent_episode_iterator([episode], stepped)
        assert [one.agent_id for one in order] == list(range(12))


def test_compute_actions_takes_raw_and_flattened_observations():
    config = PPOConfig().api_stack(**OLD_STACK).environment("FrozenLake-v1")
    with built(config.env_runners(num_env_runners=0)) as algorithm:
        raw, flat = (
            algorithm.compute_actions(dict(enumerate(seen)), full_fetch=True)[2]["vf_preds"]
            for seen in (range(16), np.eye(16, dtype=np.float32))
        )
    np.testing.assert_array_equal(flat, raw)
    assert len(set(raw)) == 16


def test_a_subclass_is_not_refused_for_what_bc_cannot_read(tmp_path):
    spaces = PolicySpec(None, Steering.observation_space, Discrete(2), {})
    config = BCConfig().environment(make_multi_agent("CartPole-v1"), env_config={"num_agents": 2})
    config.environment(observation_space=spaces.observation_space, action_space=spaces.action_space)
    config.multi_agent(policies={"0": spaces, "1": spaces}, policy_mapping_fn=lambda i, *_: str(i))

    class Imitate(BC):
        def training_step(self):
            lesson = {"obs": np.ones((8, 2), np.float32), "actions": np.ones(8, int)}
            batch = MultiAgentBatch({name: SampleBatch(lesson) for name in "01"}, 8)
            self.metrics.aggregate(self.learner_group.update(batch=batch), key="learners")

    config.copy().offline_data(input_=str(tmp_path)).validate()
    assert {"0", "1"} <= Imitate(config).train()["learners"].keys()
    with raises("Train one policy at a time"):
        BC(config.offline_data(input_=str(tmp_path)))
