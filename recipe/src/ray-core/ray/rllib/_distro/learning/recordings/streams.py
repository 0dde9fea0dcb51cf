"""Converts the actions of a recording that Ray Data streams, as for offline evaluation."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np
import ray
from ray.rllib._distro import own_code
from ray.rllib._distro.learning.recordings import arrays, steps, units
from ray.rllib._distro.learning.recordings.preprocessing import Preprocessing
from ray.rllib.utils.compression import pack, unpack_if_needed
from ray.rllib.utils.spaces import space_utils

ROWS_TO_JUDGE, EPISODES_TO_JUDGE = 10_000, 100


def _while_ray_runs(_: logging.LogRecord) -> bool:
    """An iterator is collected after Ray has stopped, and then cannot report its statistics."""
    return bool(ray.is_initialized())


def in_policy_units(reader: Any) -> Any:
    """The Dataset of a `ray.rllib.offline.offline_data.OfflineData`."""
    config, data = reader.config, reader.data
    logging.getLogger("ray.data._internal.stats").addFilter(_while_ray_runs)
    if units.setting(config, "input_units") == "stock" or config.is_multi_agent:
        return data
    spaces = reader.spaces.get("__env_single__", reader.spaces["__env__"])
    if not (config._env_to_module_connector or units.matter(spaces[1], config)):
        return data
    sample = data.take_batch(EPISODES_TO_JUDGE if config.input_read_episodes else ROWS_TO_JUDGE)
    columns = _outputs(steps.decode(sample["item"][0])) if config.input_read_episodes else sample
    # A user's own classes were written for that user's data, and may convert it themselves.
    is_users = not all(map(own_code.is_rllibs, (type(reader), reader.prelearner_class)))
    is_known = units.is_marked(columns) or units.setting(config, "input_units") == "env"
    if is_users and not is_known:
        return data
    if not is_users:
        _require_no_preprocessing(config, spaces, is_known)
    if not units.matter(spaces[1], config):
        return data
    if units.are_scaled(_all_actions(sample, config, spaces[1]), columns, spaces[1], config):
        return data
    return data.map_batches(_scaled, fn_args=(config, spaces[1]), batch_size=None)


def _require_no_preprocessing(config: Any, spaces: Any, is_raw: bool) -> None:
    found = Preprocessing(config, spaces)
    if found.filters or (found.pieces and is_raw and not config._learner_connector):
        raise ValueError(
            "Offline evaluation, `input_read_sample_batches` and the settings for a pre-learner "
            "read through Ray Data, which skips the `env_to_module_connector`. Leave that setting "
            "out, or convert the observations in the data and in a wrapper of the environment."
        )


def _outputs(episode: Any) -> dict[str, Any]:
    return {name: steps.listed(it) for name, it in episode.extra_model_outputs.items()}


def _column(config: Any) -> str:
    return str(config.input_read_schema.get("actions", "actions"))


def _actions_by_row(batch: Any, config: Any) -> list[list[Any]]:
    if config.input_read_episodes:
        return [steps.listed(steps.decode(item).actions) for item in batch["item"]]
    rows = map(unpack_if_needed, batch[_column(config)])
    return [list(row) if config.input_read_sample_batches else [row] for row in rows]


def _all_actions(batch: Any, config: Any, space: Any) -> Any:
    return steps.fit_actions([one for row in _actions_by_row(batch, config) for one in row], space)


def _scaled(batch: Any, config: Any, space: Any) -> Any:
    if config.input_read_episodes:
        return {**batch, "item": [_scaled_episode(item, config, space) for item in batch["item"]]}
    name = _column(config)
    if config.input_read_sample_batches:
        rows = (steps.fit_actions(row, space) for row in _actions_by_row(batch, config))
        found = [units.scaled(row, {}, space, config) for row in rows]
    else:
        actions = units.scaled(steps.fit_actions(batch[name], space), batch, space, config)
        found = [arrays.rows(actions, row) for row in range(len(batch[name]))]
    is_packed = isinstance(batch[name][0], str | bytes)
    return {**batch, name: np.array(list(map(pack, found)), object) if is_packed else found}


def _scaled_episode(item: bytes, config: Any, space: Any) -> bytes:
    import msgpack
    import msgpack_numpy

    episode = steps.decode(item)
    buffer = episode.actions
    actions = steps.fit_actions(steps.listed(buffer), space)
    found = units.scaled(actions, _outputs(episode), space, config)
    episode.set_actions(new_data=found if buffer.finalized else space_utils.unbatch(found))
    return bytes(msgpack.packb(episode.get_state(), default=msgpack_numpy.encode))
