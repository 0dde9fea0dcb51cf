"""The default connectors of one agent without memory, each pipeline in one function.

They give the same batches, bit for bit. Every 64th call goes the general way, which keeps
the connectors' timers in the results, as a sample.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib._distro import own_code
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

TIMED_EVERY = 64
PAD_AND_BATCH = "AddTimeDimToBatchAndZeroPad AddStatesFromEpisodesToBatch BatchIndividualItems"
TO_MODULE = f"AddObservationsFromEpisodesToBatch {PAD_AND_BATCH} NumpyToTensor"
TO_ENV = (
    "GetActions TensorToNumpy UnBatchToIndividualItems RemoveSingleTsTimeRankFromBatch "
    "NormalizeAndClipActions ListifyDataForVectorEnv"
)
TO_LEARNER = {
    *TO_MODULE.split(),
    "AddNextObservationsFromEpisodesToTrainBatch",
    "AddColumnsFromEpisodesToTrainBatch",
}


def _names(pipeline: Any, module: Any) -> str | None:
    """Of its connectors, if they are all RLlib's and this call need not be timed."""
    known = vars(pipeline)
    known["_calls"] = calls = known.get("_calls", -1) + 1
    parts = [id(module), *pipeline.connectors]
    if calls % TIMED_EVERY == 0 or known["_named"][0] != parts:
        kinds = [type(connector) for connector in pipeline.connectors]
        plain = all(kind.__module__.startswith("ray.rllib.connectors.") for kind in kinds)
        plain = plain and module is not None and not hasattr(module, "_rl_modules")
        plain = plain and module.framework == "torch" and not module.is_stateful()
        names = " ".join(kind.__name__ for kind in kinds) if plain else None
        known["_named"] = parts, names
        return None
    kind: str | None = known["_named"][1]
    return kind


def _tensor(values: Any, converter: Any) -> Any:
    """As `convert_to_torch_tensor`."""
    tensor = sys.modules["torch"].from_numpy(values)
    tensor = tensor.float() if values.dtype.char == "d" else tensor
    return tensor if converter._device is None else tensor.to(converter._device)


def _stacked(items: list[Any]) -> Any:
    """As `batch`, whose arrays take the type of the first item."""
    return np.array(items, items[0].dtype if type(items[0]) is np.ndarray else None)


def _to_module(connectors: Any, _: Any, batch: Any, episodes: Any, __: Any, shared: Any) -> Any:
    if batch or not all(type(episode.observations.data) is list for episode in episodes):
        return None
    seen = [episode.observations.data[-1] for episode in episodes]
    if type(seen[0]) is not np.ndarray or seen[0].dtype.kind not in "fiub":
        return None
    shared["memorized_map_structure"] = [episode.id_ for episode in episodes]
    return {"obs": _tensor(_stacked(seen), connectors[-1])}


def _to_env(connectors: Any, module: Any, batch: Any, episodes: Any, explore: Any, _: Any) -> Any:
    chooser, to_numpy, _, _, scaler, _ = connectors
    space, torch = scaler._action_space_struct, sys.modules["torch"]
    if type(space) is gym.spaces.Box:
        plain = space.dtype == np.float32 and space.shape and scaler.normalize_actions
        plain = plain and 0 not in space.bounded_below.tobytes() + space.bounded_above.tobytes()
    else:
        plain = type(space) is gym.spaces.Discrete and not space.start
    if not plain or "actions_for_env" in batch:
        return None
    rows = (len(episodes),)
    if any(type(it) is not torch.Tensor or it.shape[:1] != rows for it in batch.values()):
        return None
    chooser._get_actions(batch, module, explore)
    if all(getattr(it, "dtype", None) is torch.float32 for it in batch.values()):
        batch = {name: it.numpy(force=True).copy("K") for name, it in batch.items()}
    else:
        batch = to_numpy(rl_module=module, batch=batch, episodes=episodes)
    if type(space) is gym.spaces.Box:
        scaled = space.low + (batch["actions"] + 1.0) * (space.high - space.low) / 2.0
        batch["actions_for_env"] = scaled.clip(space.low, space.high)
    elif scaler.normalize_actions or scaler.clip_actions:
        batch["actions_for_env"] = batch["actions"].copy()
    return batch


QUICK_WAYS: dict[str | None, Callable[..., Any]] = {TO_MODULE: _to_module, TO_ENV: _to_env}


def run(pipeline: Any, module: Any, batch: Any, episodes: Any, explore: Any, shared: Any) -> Any:
    """The result for an env runner, or None where the pipeline has to go the general way."""
    if "single_agent" not in type(episodes[0] if episodes else None).__module__:
        return None
    if type(pipeline).__name__ not in ("EnvToModulePipeline", "ModuleToEnvPipeline"):
        return None
    quick_way = QUICK_WAYS.get(_names(pipeline, module))
    return quick_way and quick_way(pipeline.connectors, module, batch, episodes, explore, shared)


def replayed_batch(algorithm: Any) -> MultiAgentBatch | None:
    """What the learner's connectors would make of a sample of the replay buffer."""
    buffer, config = algorithm.local_replay_buffer, algorithm.config
    learner = algorithm.learner_group._learner
    if learner is None or not getattr(buffer, "holds_plain_arrays", False):
        return None
    if "sample" in vars(buffer) or not own_code.is_rllibs(type(learner)):
        return None
    pipeline = learner._learner_connector
    if set((_names(pipeline, learner.module.get(DEFAULT_MODULE_ID)) or "").split()) != TO_LEARNER:
        return None
    count, beta = config.total_train_batch_size, config.replay_buffer_config.get("beta")
    columns = buffer.sample_columns(count, config.n_step, beta, config.gamma)
    tensors = {name: _tensor(_stacked(it), pipeline.connectors[-1]) for name, it in columns.items()}
    return MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(tensors)}, count)
