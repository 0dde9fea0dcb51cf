"""The replay buffer in a checkpoint of the new API stack."""

from __future__ import annotations

import io
import logging
from collections import defaultdict
from typing import Any

from ray import cloudpickle
from ray.rllib._distro.checkpoints import numpy_pickles
from ray.rllib._distro.speed.replay.compact_buffer import CompactBuffer
from ray.rllib.utils.replay_buffers.episode_replay_buffer import EpisodeReplayBuffer

logger = logging.getLogger(__name__)

KEY = "local_replay_buffer"


def save(algorithm: Any, state: dict[str, Any], components: Any, not_components: Any) -> None:
    buffer = algorithm.local_replay_buffer
    wanted = buffer is not None and algorithm.config.get("store_buffer_in_checkpoints")
    if wanted and algorithm._check_component(KEY, components, not_components):
        # As bytes, which training cannot change, and which msgpack can hold.
        state[KEY] = cloudpickle.dumps((buffer.get_state(), getattr(buffer, "rng", None)))


def restore(algorithm: Any, state: dict[str, Any]) -> None:
    buffer = algorithm.local_replay_buffer
    if buffer is None or not algorithm.config.get("store_buffer_in_checkpoints"):
        return
    if KEY in state:
        contents, buffer.rng = numpy_pickles.load(io.BytesIO(state[KEY]))
        if isinstance(buffer, EpisodeReplayBuffer) and not isinstance(buffer, CompactBuffer):
            buffer.episodes.clear()  # Its `set_state` would keep those that it has.
        buffer.set_state(contents)
        if hasattr(buffer, "sampled_timesteps_per_module"):  # Its `set_state` would count in lists.
            counts = buffer.sampled_timesteps_per_module
            buffer.sampled_timesteps_per_module = defaultdict(int, counts)
    elif "training_iteration" in state:
        logger.warning("This checkpoint has no replay buffer, so the buffer stays as it is.")
