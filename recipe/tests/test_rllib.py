"""With no flavour, RLlib has stock Ray's defaults, and what needs no framework works."""

from importlib.util import find_spec

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from training import raises


def test_no_framework_is_installed():
    assert not find_spec("torch")
    assert not find_spec("tensorflow")


def test_stock_defaults():
    config = PPOConfig().environment("CartPole-v1")
    assert config.framework_str == "torch"
    assert config.enable_rl_module_and_learner
    with raises("pip install torch"):
        config.validate()


def test_episodes_need_no_framework():
    episode = SingleAgentEpisode(
        observations=[0, 1, 2], actions=[0, 1], rewards=[1.0, 2.0], len_lookback_buffer=0
    )
    assert episode.get_return() == 3.0
