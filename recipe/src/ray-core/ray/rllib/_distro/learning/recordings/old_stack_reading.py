"""Makes of recorded steps what the policy would have sampled, on the old API stack."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning.recordings import arrays, sequences, units
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID, MultiAgentBatch, SampleBatch
from ray.rllib.utils.spaces import space_utils


def applies(ioctx: Any) -> bool:
    return ioctx.worker is not None and units.setting(ioctx.config, "input_units") != "stock"


def prepared(batch: Any, ioctx: Any) -> Any:
    """In the place of `ray.rllib.offline.json_reader.postprocess_actions`."""
    found = _for_each_policy(batch, ioctx.worker, functools.partial(_prepare, config=ioctx.config))
    # RLlib records a batch for several policies even of one, and most code then fails on it.
    names = list(getattr(found, "policy_batches", ()))
    is_alone = len(names) == len(ioctx.worker.policy_map) == 1
    if is_alone and (names == [DEFAULT_POLICY_ID] or ioctx.config.get("beta") is not None):
        return found[names[0]]
    return found


def with_initial_states(batch: Any, ioctx: Any) -> Any:
    """Stock Ray's reader, too, can then train an LSTM on data without states."""
    if ioctx.worker is None:
        return batch
    return _for_each_policy(batch, ioctx.worker, sequences.add_initial_states)


def _for_each_policy(batch: Any, worker: Any, change: Callable[[Any, Any], None]) -> Any:
    def changed(steps: Any, policy: Any) -> Any:
        change(columns := dict(steps), policy)
        return SampleBatch(columns)

    policies = worker.policy_map
    if isinstance(batch, SampleBatch):
        return changed(batch, policies.get(DEFAULT_POLICY_ID) or next(iter(policies.values())))
    parts = {name: changed(steps, policies[name]) for name, steps in batch.policy_batches.items()}
    return MultiAgentBatch(parts, batch.count)


def _prepare(columns: dict[str, Any], policy: Any, config: Any) -> None:
    _scale_actions(columns, policy, config)
    for piece in policy.agent_connectors.connectors if policy.agent_connectors else ():
        if hasattr(piece, "_preprocessor"):
            _flatten(columns, policy, piece._preprocessor)
        elif hasattr(piece, "filter"):
            _filter(columns, piece.filter, config)
        elif type(piece).__name__ == "ClipRewardAgentConnector":
            rewards = columns["rewards"]
            limit = piece.limit
            columns["rewards"] = np.sign(rewards) if piece.sign else np.clip(rewards, -limit, limit)
    for name in (units.FORMAT, units.POLICY_ACTIONS):
        columns.pop(name, None)
    sequences.drop_recorded_states(columns, policy)
    sequences.add_initial_states(columns, policy)


def _scale_actions(columns: dict[str, Any], policy: Any, config: Any) -> None:
    space, actions = policy.action_space, columns["actions"]
    if not units.is_marked(columns):
        if config["actions_in_input_normalized"]:
            return
        is_told = units.setting(config, "input_units") == "env"
        if units.is_rllibs_format_1(columns) and units.matter(space, config) and not is_told:
            raise units.unknown_actions(
                "Stock Ray or an earlier release made this recording. Its actions are scaled, "
                "unless the policy that chose them had `normalize_actions=False`."
            )
    parts = policy.action_space_struct
    is_joined = isinstance(parts, dict | tuple) and isinstance(actions, np.ndarray)
    if is_joined:
        actions = _split(actions, parts)
    if config["clip_actions"]:
        actions = space_utils.clip_action(actions, parts)
    actions = units.scaled(actions, columns, space, config)
    if is_joined:
        actions = np.hstack([part.reshape(len(part), -1) for part in tree.flatten(actions)])
    columns["actions"] = actions


def _split(actions: Any, parts: Any) -> Any:
    shapes = [part.shape for part in tree.flatten(parts)]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    if actions.shape[1:] != (ends[-1],):
        raise arrays.misfit("actions", actions, parts, "Join the parts of each into one vector.")
    pairs = zip(np.split(actions, ends[:-1], axis=1), shapes, strict=True)
    return tree.unflatten_as(parts, [part.reshape(-1, *shape) for part, shape in pairs])


def _flatten(columns: dict[str, Any], policy: Any, preprocessor: Any) -> None:
    for name in {"obs", "new_obs"} & columns.keys():
        values = columns[name]
        if np.shape(values)[1:] == policy.observation_space.shape:
            continue
        if (found := arrays.fitted(values, preprocessor._obs_space)) is not None:
            columns[name] = np.stack(list(map(preprocessor.transform, space_utils.unbatch(found))))


def _filter(columns: dict[str, Any], running: Any, config: Any) -> None:
    """The filter learns from the recording as it would from an environment."""
    if units.is_rllibs_format_1(columns) and units.setting(config, "input_units") != "env":
        raise units.unknown_observations()
    if not config["in_evaluation"]:
        for seen in space_utils.unbatch(columns["obs"]):
            if all(np.isfinite(part).all() for part in tree.flatten(seen)):
                running(seen, update=True)
    for name in {"obs", "new_obs"} & columns.keys():
        filtered = running(columns[name], update=False)
        # Its clipping would hide an infinity, which is to be refused.
        columns[name] = tree.map_structure(
            lambda raw, new: np.where(np.isfinite(raw), new, raw).astype(new.dtype),
            columns[name],
            filtered,
        )
