"""Keeps what the environments of an env runner gave and received, on the new API stack.

The runner's own episodes hold the policy's actions, and observations that connectors replaced.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib._distro.learning.recordings import units
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.compression import pack
from ray.rllib.utils.spaces.space_utils import unbatch

# Stored data. Stock Ray prints it as the name of a space that it does not know.
REFUSAL = (
    "stock Ray would misread this recording, which is in the environment's units. Read it with "
    'ray-rllib-torch, or record with the setting output_units="stock"'
)


def _log(runner: Any) -> dict[str, list[tuple[Any, Any, Any]]]:
    """For each episode: an observation, with the action and the reward that led to it."""
    return vars(runner).setdefault("_env_log", {})  # type: ignore[no-any-return]


def _applies(runner: Any) -> bool:
    return units.setting(runner.config, "output_units") == "env"


def note_reset(runner: Any, observations: Any) -> None:
    if _applies(runner):
        pairs = zip(runner._ongoing_episodes, unbatch(copy.deepcopy(observations)), strict=True)
        _log(runner).update({episode.id_: [(seen, None, None)] for episode, seen in pairs})


def note_step(runner: Any, actions: Any, results: Any) -> None:
    if not (_applies(runner) and isinstance(results, tuple)):  # A step that failed has none.
        return
    observations, actions = (unbatch(copy.deepcopy(part)) for part in (results[0], actions))
    for episode, *step in zip(
        runner._ongoing_episodes, observations, actions, results[1], strict=True
    ):
        _log(runner).setdefault(episode.id_, []).append(tuple(step))


def add(runner: Any, samples: list[Any]) -> None:
    """Adds rows to those that wait in the runner."""
    is_ours = _applies(runner)
    episodes = [_as_in_env(runner, chunk) for chunk in samples] if is_ours else samples
    for name in _log(runner).keys() - {e.id_ for e in runner._ongoing_episodes if e is not None}:
        del _log(runner)[name]
    if not runner.output_write_episodes:
        runner._map_episodes_to_data(episodes)
        return

    import msgpack
    import msgpack_numpy

    for episode, chunk in zip(episodes, samples, strict=True):
        state = episode.get_state()
        if is_ours and _stock_would_misread(runner, episode, chunk):
            state["_action_space"] = {"space": REFUSAL, "recorded_space": state["_action_space"]}
        runner._samples.append(msgpack.packb(state, default=msgpack_numpy.encode))


def _as_in_env(runner: Any, chunk: Any) -> Any:
    log, count = _log(runner)[chunk.id_], len(chunk)
    observations, actions, rewards = map(list, zip(*log[: count + 1], strict=True))
    del log[:count]
    extras = {name: list(buffer.get()) for name, buffer in chunk.extra_model_outputs.items()}
    extras[units.FORMAT] = [units.VERSION] * count
    if isinstance(runner.env.single_action_space, spaces.Box):
        extras[units.POLICY_ACTIONS] = chunk.get_actions()
    if not runner.output_write_episodes:
        extras["t"] = list(range(chunk.t_started, chunk.t))
        if "obs" in runner.output_compress_columns and tree.is_nested(observations[0]):
            observations = list(map(pack, observations))  # RLlib packs only arrays.
    episode = SingleAgentEpisode(
        chunk.id_,
        observations=observations,
        observation_space=runner.env.single_observation_space,
        infos=chunk.get_infos(),
        actions=actions[1:],
        action_space=runner.env.single_action_space,
        rewards=rewards[1:],
        terminated=chunk.is_terminated,
        truncated=chunk.is_truncated,
        extra_model_outputs=extras,
        t_started=chunk.t_started,
        len_lookback_buffer=0,
    )
    episode.custom_data.update(chunk.custom_data)
    episode._start_time, episode._last_step_time = chunk._start_time, chunk._last_step_time
    return episode


def _stock_would_misread(runner: Any, episode: Any, chunk: Any) -> bool:
    given, seen = (tree.flatten(it.get_observations(-1)) for it in (episode, chunk))
    is_same = len(given) == len(seen) and all(map(np.array_equal, given, seen))
    return not is_same or units.matter(episode.action_space, runner.config)
