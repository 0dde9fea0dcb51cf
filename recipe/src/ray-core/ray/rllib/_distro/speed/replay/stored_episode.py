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
from ray.rllib._distro.learning import trimming
from ray.rllib._distro.speed.episodes import map_structure

# Saving unpacks one episode at a time, which must take little memory beside the whole buffer.
LONGEST_TO_PACK = 100_000


def _has_room(data: Any) -> bool:
    return isinstance(data.base, np.ndarray) and data.base.nbytes > data.nbytes


def _written(data: Any, start: int, more: Any) -> Any:
    """`concatenate([data[:start], more])`, in the spare room behind `data` if there is some."""
    room, end = data.base, start + len(more)
    dtype = data.dtype if data.dtype == more.dtype else np.result_type(data, more)
    if not _has_room(data) or len(room) < end or room.dtype != dtype:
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


class _Packer(pickle.Pickler):
    """Leaves out `parts`, which `_Unpacker` puts back."""

    def __init__(self, file: io.BytesIO, parts: list[Any]) -> None:
        super().__init__(file)
        self._places = {id(part): place for place, part in enumerate(parts)}

    def persistent_id(self, part: Any) -> int | None:
        return self._places.get(id(part))


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, parts: list[Any]) -> None:
        super().__init__(file)
        self._parts = parts

    def persistent_load(self, place: Any) -> Any:
        return self._parts[place]


class StoredEpisode:
    """What training reads stays in arrays. The rest of an ended episode is compressed."""

    __slots__ = (
        *("id_", "length", "start", "terminated", "truncated", "observations", "actions"),
        *("rewards", "spaces", "t", "first_arrival", "_running", "_arrivals", "_packed"),
    )

    def __init__(self, episode: Any, arrivals: Any) -> None:
        """`arrivals` numbers each step in the order in which the buffer received it."""
        self._hold(episode, arrivals)

    def __len__(self) -> int:
        return self.length

    def _hold(self, episode: Any, arrivals: Any) -> None:
        self._running = episode
        self._own_arrays()
        self._arrivals = array("q", np.asarray(arrivals, np.int64).tobytes())
        self.first_arrival, self._packed = self._arrivals[0], b""
        self.id_, self.start = episode.id_, episode.rewards.lookback
        self.spaces = episode.observation_space, episode.action_space
        self._refresh()

    def _own_arrays(self) -> None:
        """Without spare room, and so that any later room can only be that of `_written`."""
        episode = self._running
        columns = [episode.observations, episode.actions, episode.rewards]
        for column in [*columns, *episode.extra_model_outputs.values()]:
            column.data = map_structure(
                lambda data: data.copy() if _has_room(data) else data, column.data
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

    def trim(self, count: int) -> None:
        episode, arrivals = self.whole()
        trimming.trim(episode, count)
        self._hold(episode, arrivals[count:])

    def _refresh(self) -> None:
        episode = self._running
        if episode.is_done:
            self._own_arrays()
        self.length: int = len(episode)
        self.t = episode.t
        self.terminated, self.truncated = episode.is_terminated, episode.is_truncated
        self.observations = episode.observations.data
        self.actions, self.rewards = episode.actions.data, episode.rewards.data
        if episode.is_done and self.length <= LONGEST_TO_PACK:
            self._pack()

    def _unpacked_parts(self) -> list[Any]:
        return [self.observations, self.actions, self.rewards, *self.spaces]

    def _pack(self) -> None:
        file, gaps = io.BytesIO(), np.diff(self._arrivals, prepend=0)
        try:
            _Packer(file, self._unpacked_parts()).dump((self._running, gaps))
        except Exception:  # Infos may hold anything. Such an episode merely stays larger.
            return
        self._packed = zlib.compress(file.getbuffer(), 1)
        self._running, self._arrivals = None, array("q")

    def whole(self) -> tuple[Any, Any]:
        """The `SingleAgentEpisode`, and its arrivals."""
        if self._running is not None:
            return self._running, np.array(self._arrivals)
        file = io.BytesIO(zlib.decompress(self._packed))
        episode, gaps = _Unpacker(file, self._unpacked_parts()).load()
        return episode, gaps.cumsum()
