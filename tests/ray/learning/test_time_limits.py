"""No wrapper of RLlib's takes a time limit for a true end, or the reverse."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from scenarios.solved_tasks import TimeLimit, TrueEnd

pytestmark = pytest.mark.environments("torch")

TRUE_END, TIME_LIMIT = (True, False), (False, True)


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [([TimeLimit] * 2, TIME_LIMIT), ([TrueEnd] * 2, TRUE_END), ([TrueEnd, TimeLimit], TIME_LIMIT)],
)
def test_make_multi_agent(tasks, expected):
    each = iter(tasks)
    env = make_multi_agent(lambda config: next(each)(config))({"num_agents": 2})
    (acting, _), end = env.reset(), (False, False)
    while not any(end):
        seen, _, terminated, truncated, _ = env.step(dict.fromkeys(acting, 0))
        acting = [agent for agent in seen if not (terminated[agent] or truncated[agent])]
        end = terminated["__all__"], truncated["__all__"]
    assert end == expected, f"terminated, truncated = {end}"


class Zoo:
    """Both of PettingZoo's interfaces, for an episode that ends at its first step."""

    possible_agents = ("a", "b")
    observation_space = action_space = staticmethod(lambda _: Discrete(2))

    def __init__(self, ends):
        self.ends = dict(zip("ab", ends, strict=True))
        self.terminations, self.truncations = (
            {agent: end[i] for agent, end in self.ends.items()} for i in range(2)
        )

    def reset(self, **_):
        self.agents, self.agent_selection = ["a", "b"], "a"
        return {"a": 0, "b": 0}, {}

    def last(self):
        return 0, 0.0, *self.ends[self.agent_selection], {}

    def step(self, action):
        if isinstance(action, dict):
            self.agents = []
            return {"a": 0, "b": 0}, {}, self.terminations, self.truncations, {}
        if action is None:
            self.agents.pop(0)
            self.agent_selection = "b"


@pytest.mark.parametrize("wrapper", [PettingZooEnv, ParallelPettingZooEnv])
@pytest.mark.parametrize("second", [TRUE_END, TIME_LIMIT])
def test_pettingzoo(wrapper, second):
    _, _, terminated, truncated, _ = wrapper(Zoo([TRUE_END, second])).step({"a": 0})
    assert (terminated["__all__"], truncated["__all__"]) == second


@pytest.mark.parametrize(("discount", "expected"), [(0.0, TRUE_END), (1.0, TIME_LIMIT)])
def test_deepminds_wrappers(discount, expected, monkeypatch):
    """There, a last step with a discount of zero is a true end."""
    monkeypatch.setitem(sys.modules, "dm_env", SimpleNamespace(specs=None))
    from ray.rllib.env.wrappers.dm_control_wrapper import DMCEnv
    from ray.rllib.env.wrappers.dm_env_wrapper import DMEnv

    last = SimpleNamespace(observation={}, reward=1.0, discount=discount, last=lambda: True)
    physics = SimpleNamespace(get_state=lambda: np.zeros(1))
    wrapper = SimpleNamespace(
        _env=SimpleNamespace(step=lambda _: last, physics=physics),
        _norm_action_space=Discrete(1),
        _true_action_space=Discrete(1),
        _convert_action=lambda action: action,
        _get_obs=lambda _: 0,
        _frame_skip=1,
    )
    last.observation = {"position": np.zeros(1)}
    for kind in (DMEnv, DMCEnv):
        assert kind.step(wrapper, 0)[2:4] == expected, kind
