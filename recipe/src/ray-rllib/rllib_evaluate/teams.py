"""Gives each agent of an environment its policy, and checks that their spaces fit."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from . import sources
from .actor import Actor
from .errors import PolicyError, explained
from .playing import Scaled, Separate, Team, has_several_agents


def _layout(space: Any, with_bounds: bool) -> Any:
    if isinstance(space, Dict):
        return {str(key): _layout(space[key], with_bounds) for key in space}
    if isinstance(space, Tuple):
        return [_layout(part, with_bounds) for part in space]
    names = ("low", "high") if with_bounds and isinstance(space, Box) else ("nvec", "start")
    count = np.prod(getattr(space, "n", 0))
    return (
        type(space).__name__,
        space.shape,
        count,
        [np.ravel(getattr(space, n, 0)).tolist() for n in names],
    )


def _require_fit(trained: tuple[Any, Any], env: Any, agent: Any) -> None:
    if has_several_agents(env):
        found = env.unwrapped.get_observation_space(agent), env.unwrapped.get_action_space(agent)
    else:
        found = env.observation_space, env.action_space
    for kind, ours, theirs in zip(("observation", "action"), trained, found, strict=True):
        if theirs is not None and _layout(ours, kind == "action") != _layout(
            theirs, kind == "action"
        ):
            raise PolicyError(
                f"The policy was trained with the {kind} space {ours}, and this environment has "
                f"{theirs}. Name the environment that it was trained in, with the same wrappers."
            )


def separate(actor_for: Callable[[Any], Actor], env: Any) -> Team:
    @functools.cache
    def checked(agent: Any) -> Actor:
        actor = actor_for(agent)
        _require_fit((actor.observation_space, actor.action_space), env, agent)
        return actor

    return Separate(checked)


def mapping_of(checkpoint: Path, policy: str | None = None) -> Callable[..., Any]:
    """From an agent to its policy."""
    from . import checkpoints

    if policy is not None:
        return lambda *_, **__: policy
    config = checkpoints.config_in(checkpoint)
    mapping = (config.get_evaluation_config_object() or config).policy_mapping_fn
    return mapping if callable(mapping) else lambda *_, **__: None


def policy_of(mapping: Callable[..., Any], agent: Any) -> Any:
    episode = types.SimpleNamespace(id_="0", episode_id=0)  # Its names on the two API stacks.
    with explained("The policy_mapping_fn failed", "Choose one policy with --policy."):
        try:
            return mapping(agent, episode)
        except TypeError:
            return mapping(agent, episode, worker=None)


def _together(checkpoint: Path, policy: str | None, env: Any, statistics: Any) -> Team | None:
    """The new API stack's connectors see all agents in one episode, and may count on that."""
    from . import checkpoints, new_stack, new_stack_parts, normalizing

    checkpoints.require_framework("torch")
    with explained(f"{checkpoint} cannot be opened", checkpoints.DAMAGED):
        name, modules = new_stack_parts.rl_modules(checkpoint, policy, every=policy is None)
        before, after = new_stack_parts.connectors(checkpoint, modules[name])
    if not new_stack_parts.mappings_in(before):
        return None
    seen, sent = before.input_observation_space, before.input_action_space
    for agent in env.unwrapped.possible_agents:
        if agent not in seen.keys():  # noqa: SIM118 (`in` asks a space whether it holds a value.)
            return None
        _require_fit((seen[agent], sent[agent]), env, agent)
    team = new_stack.Pipelines(modules, before, after, mapping_of(checkpoint, policy and name))
    reads_rewards = new_stack_parts.reads_rewards(before)
    return Scaled(team, lambda agent: normalizing.scaling_for(statistics, agent, reads_rewards))


def team_for(
    source: Path, env: Any, policy: str | None, agent: object = None, raw: bool = False
) -> Team:
    """With `policy`, that one plays every agent. With `raw`, `env` is not to normalise."""
    if source.is_file():
        actor = sources.actor(source, policy, agent, env)
        return separate(lambda _: actor, env)
    from . import checkpoints, normalizing

    left = normalizing.freeze_in(env, normalizing.kept_in(source), raw)
    if not has_several_agents(env):
        actor = normalizing.scaled(sources.bare_actor(source, policy, agent), source, left, agent)
        return separate(lambda _: actor, env)
    if checkpoints.is_new_stack(source) and (team := _together(source, policy, env, left)):
        return team
    mapping = mapping_of(source, policy)
    bare_actor = functools.cache(lambda name: sources.bare_actor(source, name, agent))

    def actor_of(one: Any) -> Actor:
        return normalizing.scaled(bare_actor(policy_of(mapping, one)), source, left, one)

    return separate(actor_of, env)
