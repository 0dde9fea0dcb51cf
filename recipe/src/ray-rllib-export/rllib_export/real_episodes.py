"""--env: lets the file steer an environment, while RLlib says what it would have sent."""

from __future__ import annotations

import contextlib
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tree
from rllib_evaluate import environments, playing, teams
from rllib_evaluate.exported import ExportedActor
from rllib_evaluate.playing import Team, Turn

from . import comparing, spaces
from .errors import ExportError
from .policy import Policy
from .report import Returns

EPISODES = 3


class _Substituted:
    """RLlib's team, in which the file plays its own agents."""

    def __init__(self, rllib: Team, file: Team, plays: Callable[[Any], bool], space: Any) -> None:
        self._rllib, self._file, self._plays = rllib, file, plays
        self._parts = spaces.named("action", spaces.parts(space))
        self.has_played = False

    def reset(self) -> None:
        self._rllib.reset()
        self._file.reset()

    def respond(self, turn: Turn) -> dict[Any, Any]:
        expected = self._rllib.respond(turn)
        own = {agent: seen for agent, seen in turn.observations.items() if self._plays(agent)}
        found = self._file.respond(turn._replace(observations=own))
        for agent, action in found.items():
            self.has_played = True
            pairs = zip(tree.flatten(action), tree.flatten(expected[agent]), strict=True)
            for (name, part), (ours, theirs) in zip(self._parts.items(), pairs, strict=True):
                comparing.difference(name, part, np.array([ours]), [theirs])
        return expected | found


def check(
    checkpoint: Path, policy: Policy, agent: object, model: onnx.ModelProto, name: str
) -> Returns:
    exported = ExportedActor(model.SerializeToString())

    def mean_return(make_team: Callable[[Any], Team], who: str) -> float:
        print(f"Playing {EPISODES} episodes of {name} with {who}", file=sys.stderr)
        with contextlib.closing(environments.make(checkpoint, name, {})) as env:
            team = make_team(env)
            mean = statistics.fmean(playing.play(team, env, i).total for i in range(EPISODES))
        if not getattr(team, "has_played", True):
            raise ExportError(f"{policy.id} plays no agent of {name}. Name another environment.")
        return mean

    def rllib(env: Any, raw: bool = False) -> Team:
        alone = not playing.has_several_agents(env)
        return teams.team_for(checkpoint, env, policy.id if alone else None, agent, raw)

    def with_the_file(env: Any) -> Team:
        mapping = teams.mapping_of(checkpoint) if playing.has_several_agents(env) else None

        def plays(one: Any) -> bool:
            is_chosen = agent is None or str(agent) == str(one)
            return not mapping or (is_chosen and teams.policy_of(mapping, one) == policy.id)

        actor = exported.suited_to(env)
        file = teams.separate(lambda _: actor, env)
        return _Substituted(rllib(env, raw=True), file, plays, policy.action_space)

    return Returns(
        name, EPISODES, mean_return(with_the_file, "the file"), mean_return(rllib, "RLlib")
    )
