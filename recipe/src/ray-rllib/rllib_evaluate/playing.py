"""Plays episodes of an environment with one agent or several."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .actor import Actor
from .errors import explained
from .scaling import Scaling


class Turn(NamedTuple):
    """What an environment's `step` gives, by agent."""

    observations: dict[Any, Any]
    rewards: dict[Any, Any]
    terminateds: dict[Any, bool]
    truncateds: dict[Any, bool]
    infos: dict[Any, Any]

    @classmethod
    def of_one(cls, agent: Any, observation: Any, reward: float, info: Any) -> Turn:
        return cls({agent: observation}, {agent: reward}, {}, {}, {agent: info})

    def ends(self, agent: Any) -> bool:
        return bool(self.terminateds.get(agent) or self.truncateds.get(agent))


class Team(Protocol):
    def reset(self) -> None: ...

    def respond(self, turn: Turn) -> dict[Any, Any]:
        """An action for each agent whose turn it is."""


class Separate:
    """A team in which each agent has an actor of its own."""

    def __init__(self, actor_for: Callable[[Any], Actor]) -> None:
        self._actor_for = actor_for
        self.reset()

    def reset(self) -> None:
        self._actors: dict[Any, Actor] = {}
        self._earned: dict[Any, float] = {}  # Since each agent's last action.

    def respond(self, turn: Turn) -> dict[Any, Any]:
        actions = {}
        for agent in self._actors.keys() & turn.rewards.keys():
            self._earned[agent] = self._earned.get(agent, 0.0) + turn.rewards[agent]
        for agent, observation in turn.observations.items():
            if not turn.ends(agent):
                if agent not in self._actors:
                    self._actors[agent] = self._actor_for(agent).twin()
                reward, info = self._earned.pop(agent, 0.0), turn.infos.get(agent)
                actions[agent] = self._actors[agent].act(observation, reward, info)
        return actions


class Scaled:
    """A team that takes raw observations and rewards."""

    def __init__(self, team: Team, scaling_for: Callable[[Any], Scaling]) -> None:
        self._team, self._scaling_for = team, functools.cache(scaling_for)

    def reset(self) -> None:
        self._team.reset()

    def respond(self, turn: Turn) -> dict[Any, Any]:
        seen = {a: self._scaling_for(a).observation(raw) for a, raw in turn.observations.items()}
        rewards = {a: self._scaling_for(a).reward(raw) for a, raw in turn.rewards.items()}
        return self._team.respond(turn._replace(observations=seen, rewards=rewards))


@dataclass
class Score:
    # Of all agents together, as in RLlib's `episode_return_mean`.
    total: float = 0.0
    steps: int = 0
    is_cut_short: bool = False


def has_several_agents(env: Any) -> bool:
    return any(base.__name__ == "MultiAgentEnv" for base in type(env.unwrapped).__mro__)


def play(
    team: Team,
    env: Any,
    seed: int,
    watch: Callable[[Score], object] = id,
    max_steps: int | None = None,
) -> Score:
    """One episode. `watch` is called after the reset, and after each step."""
    several, score = has_several_agents(env), Score()
    failed = "The environment failed", "Mend it, or name another with --env."
    team.reset()
    with explained(*failed):
        seen, info = env.reset(seed=seed)
    turn = Turn(seen, {}, {}, {}, info) if several else Turn.of_one(None, seen, 0.0, info)
    watch(score)
    while not turn.ends("__all__") and score.steps != max_steps:
        with explained("The policy cannot act", "Use the environment that it was trained in."):
            actions = team.respond(turn)
        with explained(*failed):
            if several:
                turn = Turn(*env.step(actions))
            else:
                seen, reward, terminated, truncated, info = env.step(actions[None])
                turn = Turn.of_one(None, seen, reward, info)
                turn.terminateds["__all__"] = terminated or truncated
        score.total += sum(map(float, turn.rewards.values()))
        score.steps += 1
        watch(score)
    score.is_cut_short = not turn.ends("__all__")
    return score
