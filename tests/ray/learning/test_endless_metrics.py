"""An env runner's memory does not grow with an episode's length, and its metrics stay right."""

import gc

import pytest
from ray.rllib._distro.learning.sampling import earlier_chunks
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from replaying import AGENTS, Clock, Clocks, config_with

pytestmark = pytest.mark.environments("torch")

LENGTH = 400
RETURN = LENGTH * (LENGTH + 1) / 2


class Long(Clock):
    def step(self, action):
        seen, reward, *_ = super().step(action)
        return seen, reward, self.time == LENGTH, False, {}


class LongForAll(Clocks):
    def step(self, actions):
        seen, rewards, _, going, infos = super().step(actions)
        return seen, rewards, {"__all__": self.clock.time == LENGTH}, going, infos


@pytest.fixture(autouse=True)
def a_shorter_run(monkeypatch):
    monkeypatch.setattr(earlier_chunks, "MOST_STEPS", 20)


def chunks_in_memory():
    gc.collect()
    return sum(type(it) is SingleAgentEpisode for it in gc.get_objects())


@pytest.mark.parametrize("is_team", [False, True])
def test_only_the_totals_of_a_long_episode_are_kept(is_team):
    config = config_with("team" if is_team else "uniform", 10)
    config.environment(LongForAll if is_team else Long)
    runner = (MultiAgentEnvRunner if is_team else SingleAgentEnvRunner)(config=config)
    before, agents = chunks_in_memory(), len(AGENTS) if is_team else 1
    for _ in range(LENGTH // 4 - 1):
        runner.sample(num_timesteps=4)
    assert chunks_in_memory() - before <= 12 * agents, "The runner keeps every chunk"

    runner.sample(num_timesteps=4)
    metrics = runner.get_metrics()
    assert metrics["episode_len_mean"].peek() == LENGTH
    assert metrics["episode_return_mean"].peek() == agents * RETURN
    if is_team:
        assert metrics["agent_episode_returns_mean"]["b"].peek() == RETURN
        assert metrics["module_episode_returns_mean"]["shared"].peek() == agents * RETURN


def test_a_callback_still_gets_every_chunk():
    rewards = []

    def note(*, episode, prev_episode_chunks, **_):
        rewards.extend(
            it for chunk in [*prev_episode_chunks, episode] for it in chunk.get_rewards()
        )

    config = config_with("uniform", 10).environment(Long).callbacks(on_episode_end=note)
    runner = SingleAgentEnvRunner(config=config)
    for _ in range(LENGTH // 4):
        runner.sample(num_timesteps=4)
    assert rewards == list(range(1, LENGTH + 1))
