"""No wrapper of RLlib's takes a time limit for a true end, or the reverse."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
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


GOES_ON = (False, False)
# Every pair of flags for each of two agents.
TABLE = list(itertools.product(itertools.product((False, True), repeat=2), repeat=2))


def check(ends, terminated, truncated, *, is_over, ends_on_stock):
    found = terminated["__all__"], truncated["__all__"]
    assert any(found) or not ends_on_stock, f"{ends} ends on stock Ray, and not here"
    assert any(found) == is_over, ends
    assert found[0] == all(end[0] for end in ends), f"{ends}: terminated, truncated = {found}"


def ends_alike(ends):
    """Stock Ray's rule for PettingZoo: all are terminated, or all are truncated."""
    return any(map(all, zip(*ends, strict=True)))


class Parallel(Zoo):
    def __init__(self, ends, agents):
        super().__init__(ends)
        self.later_agents = agents

    def step(self, _):
        self.agents = self.later_agents
        return {"a": 0, "b": 0}, {}, self.terminations, self.truncations, {}


@pytest.mark.parametrize("listed", ["the living", "everyone", "nobody"])
def test_every_end_of_a_parallel_env(listed):
    for ends in TABLE:
        living = [agent for agent, end in zip("ab", ends, strict=True) if not any(end)]
        agents = {"the living": living, "everyone": ["a", "b"], "nobody": []}[listed]
        flags = ParallelPettingZooEnv(Parallel(ends, agents)).step({})[2:4]
        check(ends, *flags, is_over=not (living and agents), ends_on_stock=ends_alike(ends))


def test_a_parallel_env_that_reports_only_some_agents():
    env = Parallel([TIME_LIMIT, GOES_ON], ["a", "b"])
    del env.terminations["b"], env.truncations["b"]
    assert ParallelPettingZooEnv(env).step({})[3]["__all__"]


def test_a_parallel_env_that_uses_its_dicts_again():
    env = Parallel([GOES_ON] * 2, ["a", "b"])
    env.truncations = env.terminations
    wrapper = ParallelPettingZooEnv(env)
    assert not wrapper.step({})[2]["__all__"]
    env.terminations.update(a=True, b=True)
    assert wrapper.step({})[2]["__all__"]


def test_every_end_of_an_env_that_takes_turns():
    for ends in TABLE:
        flags = PettingZooEnv(Zoo(ends)).step({"a": 0})[2:4]
        check(ends, *flags, is_over=all(map(any, ends)), ends_on_stock=ends_alike(ends))


def test_every_end_of_copies_of_one_env():
    for ends in TABLE:
        env = make_multi_agent(TimeLimit)({"num_agents": 2})
        env.reset()
        for one, end in zip(env.envs, ends, strict=True):
            one.step = lambda _, end=end: (0, 0.0, *end, {})
        is_over = all(map(any, ends))
        check(ends, *env.step({0: 0, 1: 0})[2:4], is_over=is_over, ends_on_stock=is_over)


@pytest.mark.parametrize("agents", [[], ["a", "b"]])
def test_every_end_closes_the_episode_of_each_agent(agents):
    for ends in (it for it in TABLE if all(map(any, it))):
        env, actions = ParallelPettingZooEnv(Parallel(ends, agents)), {"a": 0, "b": 0}
        episode = MultiAgentEpisode()
        episode.add_env_reset(observations=env.reset()[0])
        seen, _, terminateds, truncateds, _ = env.step(actions)
        episode.add_env_step(seen, actions, actions, terminateds=terminateds, truncateds=truncateds)
        each = [episode.agent_episodes[agent] for agent in "ab"]
        assert episode.is_done and all(it.is_done for it in each), ends
        assert [it.is_terminated for it in each] == [end[0] for end in ends]


@pytest.mark.parametrize(
    ("is_last", "discount", "expected"),
    [
        (True, 0.0, TRUE_END),
        (True, 1.0, TIME_LIMIT),
        (True, 0.5, TIME_LIMIT),
        (False, 0.0, GOES_ON),
    ],
)
def test_deepminds_wrappers(is_last, discount, expected, monkeypatch):
    """There, a last step with a discount of zero is a true end."""
    monkeypatch.setitem(sys.modules, "dm_env", SimpleNamespace(specs=None))
    from ray.rllib.env.wrappers.dm_control_wrapper import DMCEnv
    from ray.rllib.env.wrappers.dm_env_wrapper import DMEnv

    last = SimpleNamespace(observation={}, reward=1.0, discount=discount, last=lambda: is_last)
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
