"""Keeps what the environments of an env runner gave and received, on the old API stack.

A sampled batch holds the policy's actions, filtered observations, and rewards that may have been
clipped or summed. Observations stay flattened, which loses nothing.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import Counter
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib._distro.learning.recordings import units
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.spaces import space_utils

_AFTER = ("new_obs", "rewards", "terminateds", "truncateds")


@dataclasses.dataclass
class _Turn:
    """What an agent was given, by the names in _AFTER, and how it answered."""

    given: tuple[Any, ...]
    action: Any = None


def _log(worker: Any) -> dict[tuple[int, int], list[_Turn]]:
    return vars(worker).setdefault("_env_log", {})  # type: ignore[no-any-return]


def _applies(worker: Any) -> bool:
    return bool(worker.config.output) and units.setting(worker.config, "output_units") == "env"


def _note(worker: Any, episode: Any, agent: Any, seen: Any, *others: Any) -> None:
    turns = _log(worker).setdefault((episode.episode_id, episode.agent_index(agent)), [])
    turns.append(_Turn((copy.deepcopy(seen), *others)))


def logged(runner_class: Any) -> Any:
    """Decorates `ray.rllib.evaluation.env_runner_v2.EnvRunnerV2`."""
    observe, act = runner_class._process_observations, runner_class._process_policy_eval_results
    begin = runner_class._EnvRunnerV2__process_resetted_obs_for_eval

    @functools.wraps(observe)
    def logged_observe(
        self: Any, unfiltered_obs: Any, rewards: Any, terminateds: Any, truncateds: Any, infos: Any
    ) -> Any:
        if _applies(self._worker):
            _note_observations(self, unfiltered_obs, rewards, terminateds, truncateds)
        return observe(self, unfiltered_obs, rewards, terminateds, truncateds, infos)

    @functools.wraps(begin)
    def logged_begin(
        self: Any, env_id: Any, obs: Any, infos: Any, episode: Any, to_eval: Any
    ) -> None:
        given = copy.deepcopy(obs[env_id]) if _applies(self._worker) else {}
        begin(self, env_id, obs, infos, episode, to_eval)
        for agent, seen in given.items():
            _note(self._worker, episode, agent, seen)

    @functools.wraps(act)
    def logged_act(
        self: Any, active_envs: Any, to_eval: Any, eval_results: Any, off_policy_actions: Any
    ) -> Any:
        sent = act(self, active_envs, to_eval, eval_results, off_policy_actions)
        for env_id, actions in sent.items() if _applies(self._worker) else ():
            taken = off_policy_actions.get(env_id, {})
            for agent, action in actions.items():
                episode = self._active_episodes[env_id]
                turns = _log(self._worker)[episode.episode_id, episode.agent_index(agent)]
                turns[-1].action = copy.deepcopy(taken.get(agent, action))
        return sent

    runner_class._process_observations = logged_observe
    runner_class._EnvRunnerV2__process_resetted_obs_for_eval = logged_begin
    runner_class._process_policy_eval_results = logged_act
    return runner_class


def _note_observations(
    runner: Any, unfiltered_obs: Any, rewards: Any, terminateds: Any, truncateds: Any
) -> None:
    for env_id, observations in unfiltered_obs.items():
        if isinstance(observations, Exception):
            continue
        if env_id not in runner._active_episodes:
            runner._active_episodes[env_id] = runner.create_episode(env_id)
        episode = runner._active_episodes[env_id]
        for agent, seen in observations.items():
            flags = terminateds[env_id], truncateds[env_id]
            ends = [bool(flag["__all__"] or flag.get(agent)) for flag in flags]
            if episode.has_init_obs(agent) or not any(ends):
                _note(runner._worker, episode, agent, seen, rewards[env_id].get(agent, 0.0), *ends)


def as_in_env(worker: Any, batch: Any) -> Any:
    """For the writer. The batch that is trained on stays as it is."""
    if not (_applies(worker) and isinstance(batch, MultiAgentBatch) and _log(worker)):
        return batch
    parts = batch.policy_batches.items()
    found = {name: _converted(_log(worker), worker.policy_map[name], rows) for name, rows in parts}
    return MultiAgentBatch(found, batch.count)


def _converted(log: Any, policy: Any, batch: Any) -> Any:
    keys = list(zip(batch["eps_id"].tolist(), batch["agent_index"].tolist(), strict=True))
    if any(len(log.get(key, ())) < count for key, count in Counter(keys).items()):
        return batch  # A user's postprocessing has made rows that no environment gave.
    flatteners = policy.agent_connectors["ObsPreprocessorConnector"]
    flatten = flatteners[0]._preprocessor.transform if flatteners else lambda seen: seen
    rows = []
    for row, key in enumerate(keys):
        turn = log[key].pop(0)
        seen = flatten(turn.given[0])
        if log[key]:
            following, *others = log[key][0].given
            after = flatten(following), *others
        else:  # The episode ended without a last observation for this agent.
            after = seen, *(batch[name][row] for name in _AFTER[1:])
        if after[2] or after[3]:
            del log[key]
        rows.append({"obs": seen, "actions": turn.action, **dict(zip(_AFTER, after, strict=True))})
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    if isinstance(batch["actions"], np.ndarray) and isinstance(
        policy.action_space_struct, dict | tuple
    ):
        columns["actions"] = list(map(space_utils.flatten_to_single_ndarray, columns["actions"]))
    found = {**batch, **{name: space_utils.batch(values) for name, values in columns.items()}}
    found[units.FORMAT] = np.full(len(keys), units.VERSION)
    if "n_step" in found:
        found["n_step"] = np.ones_like(found["n_step"])
    if isinstance(policy.action_space, spaces.Box):
        found[units.POLICY_ACTIONS] = batch["actions"]
    return SampleBatch(found)
