"""The default connectors of one agent, each pipeline in one function.

They give the same batches, bit for bit. Every 64th call goes the general way, which keeps
the connectors' timers in the results, as a sample.
"""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib._distro import own_code
from ray.rllib._distro.speed import fast_paths
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()

TIMED_EVERY = 64
# As `convert_to_numpy`.
AS_NUMPY = {torch.float32: np.float32, torch.int64: np.int32} if torch else {}
TO_MODULE = [
    "AddObservationsFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AddStatesFromEpisodesToBatch",
    "BatchIndividualItems",
    "NumpyToTensor",
]
TO_ENV = [
    "GetActions",
    "TensorToNumpy",
    "UnBatchToIndividualItems",
    "RemoveSingleTsTimeRankFromBatch",
    "NormalizeAndClipActions",
    "ListifyDataForVectorEnv",
]
TO_LEARNER = {
    *TO_MODULE,
    "AddNextObservationsFromEpisodesToTrainBatch",
    "AddColumnsFromEpisodesToTrainBatch",
}


def _names(pipeline: Any) -> list[str]:
    """They are enough, because `applies` then finds out whose classes these are."""
    return [type(connector).__name__ for connector in pipeline.connectors]


def _is_timed(pipeline: Any, timers: Any) -> bool:
    calls = vars(pipeline).setdefault("_calls", {})
    calls[timers] = calls.get(timers, -1) + 1
    return bool(calls[timers] % TIMED_EVERY == 0)


def _tensor(values: Any, converter: Any) -> Any:
    """As `convert_to_torch_tensor`."""
    tensor = torch.from_numpy(values)
    tensor = tensor.float() if values.dtype.char == "d" else tensor
    return tensor if converter._device is None else tensor.to(converter._device)


def _stacked(items: list[Any]) -> Any:
    """As `batch`, whose arrays take the type of the first item."""
    return np.array(items, items[0].dtype if type(items[0]) is np.ndarray else None)


def _to_module(connectors: Any, module: Any, batch: Any, episodes: Any, shared: Any) -> Any:
    adder, _, _, batcher, converter = connectors
    if batch or adder._as_learner_connector or batcher._multi_agent or module.is_stateful():
        return None
    if any(episode.is_numpy for episode in episodes):
        return None
    seen = [episode.get_observations(-1) for episode in episodes]
    if type(seen[0]) is not np.ndarray or seen[0].dtype.kind not in "fiub":
        return None
    shared["memorized_map_structure"] = [episode.id_ for episode in episodes]
    return {"obs": _tensor(_stacked(seen), converter)}


def _is_plain(space: Any, scaler: Any) -> bool:
    if type(space) is not gym.spaces.Box:
        return type(space) is gym.spaces.Discrete and not space.start
    bounded = 0 not in space.bounded_below.tobytes() + space.bounded_above.tobytes()
    return bool(bounded and space.dtype == np.float32 and scaler.normalize_actions)


def _to_env(connectors: Any, module: Any, batch: Any, episodes: Any, shared: Any) -> Any:
    scaler = connectors[TO_ENV.index("NormalizeAndClipActions")]
    space, rows = scaler._action_space_struct, (len(episodes),)
    if "actions_for_env" in batch or "actions" not in batch or not _is_plain(space, scaler):
        return None
    for it in batch.values():
        if type(it) is not torch.Tensor or it.shape[:1] != rows or it.dtype not in AS_NUMPY:
            return None
    if batch["actions"].shape[1:] != space.shape or shared.get("_added_single_ts_time_rank"):
        return None
    if shared.get("memorized_map_structure") != [episode.id_ for episode in episodes]:
        return None
    arrays = {name: it.numpy(force=True).astype(AS_NUMPY[it.dtype]) for name, it in batch.items()}
    actions = arrays["actions"]
    result = {name: it if name == "actions" else _rows(it) for name, it in arrays.items()}
    if type(space) is gym.spaces.Box:
        if actions.dtype != np.float32 or not space.shape:
            return None
        scaled = space.low + (actions + 1.0) * (space.high - space.low) / 2.0
        result["actions_for_env"] = np.minimum(np.maximum(scaled, space.low), space.high)
    elif scaler.normalize_actions or scaler.clip_actions:
        result["actions_for_env"] = actions.copy()
    return result


def _rows(array: Any) -> list[Any]:
    """`list(array)`, which ends by raising an error and catching it."""
    return [array[row] for row in range(len(array))]


def run(
    pipeline: Any, module: Any, batch: Any, episodes: Any, explore: Any, shared: Any, options: Any
) -> Any:
    """The result for an env runner, or None where the pipeline has to go the general way."""
    names, connectors = _names(pipeline), pipeline.connectors
    if names not in (TO_MODULE, TO_ENV) or type(episodes) is not list:
        return None
    if set(map(type, episodes)) != {SingleAgentEpisode} or isinstance(module, MultiRLModule):
        return None
    # None of the module's code is skipped, and what it puts out is checked.
    if not (own_code.is_rllibs(type(module)) and fast_paths.applies(connectors)):
        return None
    if module.framework != "torch" or _is_timed(pipeline, options.get("metrics_prefix_key")):
        return None
    if names == TO_MODULE:
        result = _to_module(connectors, module, batch, episodes, shared)
    else:
        from ray.rllib._distro.speed import drawing

        if explore:
            drawing.add_actions(module, batch)
        connectors[0]._get_actions(batch, module, explore)
        result = _to_env(connectors, module, batch, episodes, shared)
    if result is not None:
        return result
    # With memory or nested spaces, only the timers are saved.
    for connector in connectors:
        batch = connector(
            rl_module=module, batch=batch, episodes=episodes, explore=explore, shared_data=shared
        )
    return batch


def replayed_batch(algorithm: Any) -> MultiAgentBatch | None:
    """What the learner's connectors would make of a sample of the replay buffer."""
    buffer, learners, config = (
        algorithm.local_replay_buffer,
        algorithm.learner_group,
        algorithm.config,
    )
    learner = learners._learner
    if learner is None or not getattr(buffer, "holds_plain_arrays", False):
        return None
    pipeline, module = learner._learner_connector, learner.module.get(DEFAULT_MODULE_ID)
    skipped = buffer, learners, learner, pipeline, *pipeline.connectors
    if set(_names(pipeline)) != TO_LEARNER or not fast_paths.applies(skipped, [type(module)]):
        return None
    if module.is_stateful() or _is_timed(pipeline, None):
        return None
    count, beta = config.total_train_batch_size, config.replay_buffer_config.get("beta")
    columns = buffer.sample_columns(count, config.n_step, beta, config.gamma)
    tensors = {name: _tensor(_stacked(it), pipeline.connectors[-1]) for name, it in columns.items()}
    return MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(tensors)}, count)
