"""Episodes whose every step can be recognised, and algorithms with each kind of replay buffer."""

import itertools

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.policy.sample_batch import SampleBatch
from scenarios.default_configs import OLD_STACK

KINDS = {
    "prioritized": "PrioritizedEpisodeReplayBuffer",
    "uniform": "EpisodeReplayBuffer",
    "team": "MultiAgentEpisodeReplayBuffer",
    "prioritized team": "MultiAgentPrioritizedEpisodeReplayBuffer",
    "old": "MultiAgentPrioritizedReplayBuffer",
}
AGENTS = ("a", "b", "c")


class Clock(gym.Env):
    """Shows the time, and pays it too. It never ends."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))

    def __init__(self, config=None):
        self.action_space = (config or {}).get("actions", gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0, self.time]), float(self.time), False, False, {}


class Clocks(MultiAgentEnv):
    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = list(AGENTS)
        self.clock = Clock(config)
        self.observation_spaces = dict.fromkeys(AGENTS, self.clock.observation_space)
        self.action_spaces = dict.fromkeys(AGENTS, self.clock.action_space)

    def reset(self, *, seed=None, options=None):
        return dict.fromkeys(AGENTS, self.clock.reset()[0]), {}

    def step(self, actions):
        seen, reward, *_ = self.clock.step(None)
        going = {"__all__": False}
        return dict.fromkeys(AGENTS, seen), dict.fromkeys(AGENTS, reward), going, going, {}


def one_module(*_, **__):
    return "shared"


def config_with(kind, capacity, make=DQNConfig, **env_config):
    config = make().environment(Clocks if "team" in kind else Clock, env_config=env_config)
    if kind == "old":
        config.api_stack(**OLD_STACK).training(model={"fcnet_hiddens": [2]}, hiddens=[2])
        config.training(train_batch_size=4)
    else:
        config.rl_module(model_config={"fcnet_hiddens": [2], "head_fcnet_hiddens": [2]})
        config.training(train_batch_size_per_learner=4)
    if "team" in kind:
        config.multi_agent(policies=["shared"], policy_mapping_fn=one_module)
    buffer = {"type": KINDS[kind], "capacity": capacity}
    if kind != "old":
        buffer |= {"alpha": 0.6, "beta": 0.4}
    config.training(replay_buffer_config=buffer, num_steps_sampled_before_learning_starts=8)
    config.env_runners(num_env_runners=0, rollout_fragment_length=8).debugging(seed=0)
    return config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=40)


class Stream:
    """One env's chunks. An observation is (which episode, time), and a reward is that time."""

    def __init__(self, name, lengths):
        self.names, self.lengths = itertools.count(1000 * name), itertools.cycle(lengths)
        self.begin()

    def begin(self):
        self.name, self.length = next(self.names), next(self.lengths)
        self.episode = SingleAgentEpisode(str(self.name))
        self.episode.add_env_reset(np.float32([self.name, 0]))

    def step(self):
        time = self.episode.t + 1
        self.episode.add_env_step(
            np.float32([self.name, time]),
            time % 2,
            float(time),
            {"time": time},
            terminated=time == self.length,
            extra_model_outputs={"state_out": np.float32([time])},
        )

    def chunks(self, steps):
        found = []
        for _ in range(steps):
            self.step()
            if self.episode.is_done:
                found.append(self.episode.to_numpy())
                self.begin()
        if len(self.episode):
            chunk, self.episode = self.episode, self.episode.cut(1)
            found.append(chunk.to_numpy())
        return found


class TeamStream(Stream):
    """Agent 0 acts at every step, and 1 at every third. Others come for five steps in ten."""

    def begin(self):
        self.name, self.length = next(self.names), next(self.lengths)
        self.episode = MultiAgentEpisode(
            str(self.name), agent_to_module_mapping_fn=lambda agent, _: f"module{min(agent, 1)}"
        )
        self.times, self.acting = {0: 0, 1: 0}, [0, 1]
        self.episode.add_env_reset(observations={agent: self.look(agent) for agent in self.acting})

    def look(self, agent):
        return np.float32([self.name + agent / 1024, self.times[agent]])

    def step(self):
        time = self.episode.env_t + 1
        guest, over = 2 + time // 10, time == self.length
        seeing = [0, *[1] * (time % 3 == 0 or over)]
        seeing += [guest] * (2 <= time % 10 <= 7 and (guest in self.times or not over))
        for agent in seeing:
            self.times[agent] = self.times.get(agent, -1) + 1
        leaving = {guest: True} if time % 10 == 7 else {}
        self.episode.add_env_step(
            {agent: self.look(agent) for agent in seeing},
            dict.fromkeys(self.acting, 0),
            {agent: float(self.times[agent]) for agent in seeing},
            terminateds={"__all__": over, **leaving},
        )
        self.acting = [agent for agent in seeing if agent not in leaving]


def fill(buffer, kind, steps, shape, length=1000, seed=0):
    """With random observations, of bytes if they are images, and uneven priorities."""
    random, dtype = np.random.default_rng(seed), np.uint8 if len(shape) == 3 else np.float32
    spaces = {"observation_space": gym.spaces.Box(0, 255, shape, dtype)}
    spaces["action_space"] = gym.spaces.Discrete(2)

    def episode(**names):
        return SingleAgentEpisode(
            observations=list(random.integers(256, size=(length + 1, *shape)).astype(dtype)),
            actions=random.integers(2, size=length).tolist(),
            rewards=random.random(length).tolist(),
            truncated=True,
            len_lookback_buffer=0,
            **spaces,
            **names,
        ).to_numpy()

    for _ in range(steps // length):
        if kind == "old":
            buffer.add(_as_batch(episode()))
        elif "team" in kind:
            buffer.add(_as_team({it: episode(agent_id=it, module_id="shared") for it in "ab"}))
        else:
            buffer.add(episode())
    drawn(buffer, kind)


def _as_batch(episode):
    seen, steps = episode.get_observations(), len(episode)
    columns = {"actions": episode.get_actions(), "rewards": episode.get_rewards()}
    ends = {"terminateds": np.zeros(steps, bool), "truncateds": np.arange(steps) == steps - 1}
    return SampleBatch(obs=seen[:-1], new_obs=seen[1:], t=np.arange(steps), **columns, **ends)


def _as_team(agents):
    team = MultiAgentEpisode(truncateds=True, agent_to_module_mapping_fn=one_module)
    for agent, own in agents.items():
        team.agent_episodes[agent], team.env_t = own, len(own)
        team.env_t_to_agent_t[agent].extend(range(len(own) + 1))
        team.module_for(agent)
    return team


def drawn(buffer, kind):
    """The next draw, after which the priorities change."""
    errors = np.linspace(0.1, 3, 16, dtype=np.float32)
    if kind == "old":
        batch = buffer.sample(16, beta=0.4)["default_policy"]
        buffer.update_priorities({"default_policy": (batch["batch_indexes"], errors)})
        return [batch[name].tolist() for name in ("obs", "new_obs", "rewards", "weights")]
    steps = buffer.sample(16, n_step=2, beta=0.4, batch_length_T=0, sample_episodes=True)
    if "prioritized" in kind:
        buffer.update_priorities(errors, "shared")
    return [
        [np.ravel(it).tolist() for it in (step.get_observations(), step.get_rewards())]
        + [float(step.get_extra_model_outputs("weights", -1))]
        for step in steps
    ]
