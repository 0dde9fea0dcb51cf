"""An episode in a replay buffer: quick to lengthen while it runs, and small once it has ended."""

from __future__ import annotations

import copy
import io
import pickle
import zlib
from array import array
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.speed import shortcuts


def _written(data: Any, start: int, more: Any) -> Any:
    """`concatenate([data[:start], more])`, in the spare room behind `data` if there is some."""
    room, end = data.base, start + len(more)
    dtype = data.dtype if data.dtype == more.dtype else np.result_type(data, more)
    if room is None or len(room) < end or room.dtype != dtype:
        room = np.empty((2 * end, *data.shape[1:]), dtype)
        room[:start] = data[:start]
    room[start:end] = more
    return room[:end]


def _lengthen(ours: Any, theirs: Any, overlap: int = 0) -> None:
    def one(data: Any, more: Any) -> Any:
        return _written(data, len(data) - overlap, more[theirs.lookback :])

    if type(ours.data) is np.ndarray:
        ours.data = one(ours.data, theirs.data)
    else:
        ours.data = tree.map_structure(one, ours.data, theirs.data)


class StoredEpisode:
    """What training reads stays in arrays. The rest of an ended episode is compressed."""

    __slots__ = (
        *("id_", "length", "start", "terminated", "truncated", "observations", "actions"),
        *("rewards", "spaces", "_running", "_arrivals", "_packed"),
    )

    def __init__(self, episode: Any, arrivals: Any) -> None:
        """`arrivals` numbers each step in the order in which the buffer received it."""
        self._running = episode
        self._own_arrays()
        self._arrivals = array("q", arrivals)
        self.id_, self.start = episode.id_, episode.rewards.lookback
        self.spaces = episode.observation_space, episode.action_space
        self._refresh()

    def _own_arrays(self) -> None:
        """Without spare room, and so that a `base` can only be room that `_written` made."""
        episode = self._running
        columns = [episode.observations, episode.actions, episode.rewards]
        for column in [*columns, *episode.extra_model_outputs.values()]:
            column.data = shortcuts.map_structure(
                lambda data: data if data.base is None else data.copy(), column.data
            )

    def goes_on_with(self, chunk: Any) -> bool:
        episode = self._running
        return (
            not (self.terminated or self.truncated)
            and episode.t == chunk.t_started
            and episode.extra_model_outputs.keys() == chunk.extra_model_outputs.keys()
        )

    def lengthen(self, chunk: Any, arrivals: range) -> None:
        """`concat_episode`, which copies the whole episode each time."""
        episode = self._running
        _lengthen(episode.observations, chunk.observations, overlap=1)
        _lengthen(episode.actions, chunk.actions)
        _lengthen(episode.rewards, chunk.rewards)
        for key, column in chunk.extra_model_outputs.items():
            _lengthen(episode.extra_model_outputs[key], column)
        infos = chunk.infos.data[chunk.infos.lookback :]
        episode.infos.data[-1:] = [{} if info == {} else copy.deepcopy(info) for info in infos]
        if chunk.custom_data:
            episode.custom_data.update(copy.deepcopy(chunk.custom_data))
        episode.t, episode.is_terminated = chunk.t, bool(chunk.is_terminated)
        episode.is_truncated = bool(chunk.is_truncated and not chunk.is_terminated)
        self._arrivals.extend(arrivals)
        self._refresh()

    def _refresh(self) -> None:
        episode = self._running
        if episode.is_done:
            self._own_arrays()
        self.length = len(episode)
        self.terminated, self.truncated = episode.is_terminated, episode.is_truncated
        self.observations = episode.observations.data
        self.actions, self.rewards = episode.actions.data, episode.rewards.data
        if episode.is_done:
            self._pack()

    def _unpacked_parts(self) -> list[Any]:
        return [self.observations, self.actions, self.rewards, *self.spaces]

    def _pack(self) -> None:
        places = {id(part): place for place, part in enumerate(self._unpacked_parts())}

        class Packer(pickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                return places.get(id(part))

        file = io.BytesIO()
        try:
            Packer(file).dump((self._running, np.diff(self._arrivals, prepend=0)))
        except Exception:  # Infos may hold anything. Such an episode merely stays larger.
            return
        self._packed = zlib.compress(file.getbuffer(), 1)
        self._running, self._arrivals = None, array("q")

    def whole(self) -> tuple[Any, list[int]]:
        """The `SingleAgentEpisode`, and its arrivals."""
        if self._running is not None:
            return self._running, self._arrivals.tolist()
        parts = self._unpacked_parts()

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Any:
                return parts[place]

        episode, gaps = Unpacker(io.BytesIO(zlib.decompress(self._packed))).load()
        return episode, gaps.cumsum().tolist()
