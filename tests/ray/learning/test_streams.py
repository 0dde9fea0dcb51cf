"""What each env and each runner has of its own, and what it must share with the learner."""

import pytest
import torch
from ray.rllib.env.multi_agent_env import make_multi_agent
from scenarios.known_answers import Cell, config_for
from scenarios.solved_tasks import TrueEnd
from small_runs import on_runners
from training import built

pytestmark = pytest.mark.environments("torch")


class Drawing(TrueEnd):
    def __init__(self, config):
        super().__init__(config)
        self.index, self.starts = getattr(config, "vector_index", None), []

    def reset(self, **options):
        first = super().reset(**options)
        self.starts.append(self.np_random.random())
        return first


def draws(runner):
    """Of two samples of whole episodes, for every env and agent."""
    envs = [env.unwrapped for env in runner.env.unwrapped.envs]
    envs = [part for env in envs for part in getattr(env, "envs", [env])]
    for env in envs:
        env.starts.clear()
    for _ in range(2):
        runner.sample(num_episodes=3)
    return [(env.index, env.starts) for env in envs]


@pytest.mark.usefixtures("patient_ray")
@pytest.mark.parametrize("agents", [1, 2])
def test_every_env_has_a_stream_and_an_index(agents):
    config = config_for(Cell("new", "PPO", "true-end", ("envs",))).env_runners(num_env_runners=2)
    config.environment(Drawing, env_config={"num_agents": agents})
    if agents > 1:
        config.environment(make_multi_agent(Drawing))
        config.multi_agent(policies=["0"], policy_mapping_fn=lambda *_, **__: "0")
    with built(config) as algorithm:
        found = [env for runner in on_runners(algorithm, draws) for env in runner]
    starts = [start for _, starts in found for start in starts]
    assert len(set(starts)) == len(starts) >= 12 * agents, "Some streams are the same"
    assert [index for index, _ in found[::agents]] == [0, 1, 2] * 2


def test_the_runner_has_the_trained_critic():
    with built(config_for(Cell("new", "PPO", "memory"))) as algorithm:
        algorithm.train()
        learned = algorithm.learner_group._learner.module["default_policy"].state_dict()
        acting = algorithm.env_runner.module.state_dict()
    names = [name for name in acting if name.startswith("encoder.")]
    assert any("critic" in name for name in names)
    for name in names:
        assert torch.equal(acting[name], learned[name]), f"It has an untrained critic: {name}"
