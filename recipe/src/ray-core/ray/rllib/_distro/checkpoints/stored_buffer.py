"""The replay buffer in a checkpoint, and in an algorithm's state."""

from __future__ import annotations

import io
import logging
import os
import posixpath
from typing import IO, Any

from ray import cloudpickle
from ray.rllib._distro.checkpoints import buffer_file, buffer_state, lean_pickle, numpy_pickles
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable

logger = logging.getLogger(__name__)

KEY = "local_replay_buffer"  # In a state that holds the buffer itself.
PART, FILE = "replay_buffer", "buffer.pickles"  # In a checkpoint of the new API stack.
HAS_PART = "has_replay_buffer_part"  # In that checkpoint's state.
WAY_OUT = "To go on without the buffer, restore with `store_buffer_in_checkpoints=False`."


def _is_wanted(algorithm: Any) -> bool:
    buffer = algorithm.local_replay_buffer
    return buffer is not None and bool(algorithm.config.get("store_buffer_in_checkpoints"))


class BufferPart(Checkpointable):
    """Goes from the buffer straight to a file and back, with no state in between."""

    def __init__(self, algorithm: Any) -> None:
        self._algorithm = algorithm

    def save_to_path(self, path: Any, *, filesystem: Any, **options: Any) -> str:
        filesystem.create_dir(str(path), recursive=True)
        with filesystem.open_output_stream(posixpath.join(path, FILE), buffer_size=2**16) as file:
            buffer_file.write(self._algorithm.local_replay_buffer, file)
        return str(path)

    def restore_from_path(self, path: Any, *, filesystem: Any, **options: Any) -> None:
        name = posixpath.join(path, FILE)
        if not filesystem.get_file_info(name).is_file:
            raise FileNotFoundError(f"The checkpoint lacks {name}. {WAY_OUT}")
        with io.BufferedReader(filesystem.open_input_file(name)) as file:
            if not lean_pickle.is_sealed(file):
                raise ValueError(f"The checkpoint's {name} is cut short or damaged. {WAY_OUT}")
            buffer_file.read(self._algorithm.local_replay_buffer, file)
        self._algorithm._has_read_buffer_part = True

    def get_state(self, components: Any = None, **options: Any) -> dict[str, Any]:
        # As bytes, which training cannot change, and which msgpack can hold.
        buffer = self._algorithm.local_replay_buffer
        return {KEY: cloudpickle.dumps((buffer.get_state(), getattr(buffer, "rng", None)))}

    def set_state(self, state: dict[str, Any]) -> None:
        buffer = self._algorithm.local_replay_buffer
        contents, buffer.rng = numpy_pickles.load(io.BytesIO(state[KEY]))
        buffer_state.put(buffer, contents)

    def get_ctor_args_and_kwargs(self) -> Any:
        return (self._algorithm,), {}


def parts(algorithm: Any) -> list[tuple[str, BufferPart]]:
    return [(PART, BufferPart(algorithm))] if _is_wanted(algorithm) else []


def save(algorithm: Any, state: dict[str, Any], components: Any, not_components: Any) -> None:
    if not _is_wanted(algorithm):
        return
    # `save_to_path` asks for the state without its parts, and then for that of each part.
    if PART in force_list(components):
        state[PART] = {}
    if algorithm._check_component(KEY, components, not_components):
        apart = PART in force_list(not_components)
        state.update({HAS_PART: True} if apart else BufferPart(algorithm).get_state())


def restore(algorithm: Any, state: dict[str, Any]) -> None:
    if not _is_wanted(algorithm):
        return
    has_read_part = vars(algorithm).pop("_has_read_buffer_part", False)
    if KEY in state:
        BufferPart(algorithm).set_state(state)
    elif HAS_PART in state and not has_read_part:
        raise FileNotFoundError(f"The checkpoint lacks its folder {PART}. {WAY_OUT}")
    elif "training_iteration" in state and not has_read_part:
        logger.warning("This checkpoint has no replay buffer, so the buffer stays as it is.")


def dump_old_stack_state(state: dict[str, Any], target: IO[bytes]) -> None:
    """The buffer stays in the state's one pickle, where stock Ray looks for it."""
    if KEY not in state:
        cloudpickle.dump(state, target)
        return
    file, rest = lean_pickle.SealedFile(target), dict(state)
    buffer = {KEY: rest.pop(KEY)}
    lean_pickle.dump(rest, buffer, file)
    file.seal()


def make_room_on_old_stack(algorithm: Any, checkpoint_info: dict[str, Any]) -> None:
    """Empties the buffer, if the checkpoint is sure to bring another."""
    if not _is_wanted(algorithm) or checkpoint_info["type"] != "Algorithm":
        return
    ids = algorithm.env_runner.policy_map.keys()
    policies = os.path.join(checkpoint_info["checkpoint_dir"], "policies")
    files = [os.path.join(policies, id_, "policy_state.pkl") for id_ in ids]
    if not all(map(os.path.isfile, files)):  # The checkpoint may yet be refused.
        return
    with open(checkpoint_info["state_file"], "rb") as file:
        if lean_pickle.is_sealed(file):
            buffer_state.release(algorithm.local_replay_buffer)
