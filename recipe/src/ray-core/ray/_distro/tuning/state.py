"""Copies the experiment's state from Tune's staging folder to local storage.

The state is several files, and they must fit together: a searcher that is older than the list of
trials makes some of them twice, and a newer one leaves some out. So experiment_state-*.json is
written last, and holds a copy of the others under a key that stock Ray ignores.
"""

from __future__ import annotations

import base64
import json
import logging
import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from stat import S_ISREG
from typing import Any

from ray._distro import durable
from ray._distro.tuning import files
from ray.tune.execution.experiment_state import _ExperimentCheckpointManager
from ray.tune.impl.out_of_band_serialize_dataset import out_of_band_serialize_dataset

logger = logging.getLogger(__name__)

_KEY = "written_whole"
_STATES = "experiment_state-*.json"
_SESSION_FORMAT = "%Y-%m-%d_%H-%M-%S"
_OF_A_SESSION = re.compile(r".+-(\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)\.(?:json|pkl)")


class LocalState(_ExperimentCheckpointManager):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Checkpoints that may go once the stored state no longer names them.
        self.unwanted: set[Path] = set()
        self.was_written_whole = False
        self._copied: dict[Path, tuple[int, ...]] = {}
        self._last_save_time = float("-inf")

    @property
    def _stored(self) -> Path:
        return Path(self._storage.experiment_fs_path)

    @property
    def _staging(self) -> Path:
        return Path(self._storage.experiment_driver_staging_path)

    def is_due(self) -> bool:
        waited = time.monotonic() - self._last_save_time
        return bool(self._should_force_sync_up or waited >= self._checkpoint_period)

    def save(self, stage: Callable[[], None], session: str) -> None:
        started = time.monotonic()
        with out_of_band_serialize_dataset():
            stage()
        state_file = self._staging / _STATES.replace("*", session)
        for path in self._staged():
            if path != state_file:
                self._copy_if_changed(path)

        state = json.loads(state_file.read_bytes())
        state[_KEY] = {
            "files": {
                path.name: base64.b64encode(path.read_bytes()).decode()
                for path in self._staging.iterdir()
                if path != state_file and _session_of(path) == session
            },
            "unwanted": [f"{path.parent.name}/{path.name}" for path in self.unwanted],
        }
        files.write(self._stored / state_file.name, json.dumps(state).encode())

        self._trial_num_checkpoints_since_last_sync.clear()
        self._should_force_sync_up = False
        self._last_save_time = time.monotonic()
        self._update_auto_checkpoint_time(self._last_save_time - started)

    def remove_unwanted(self, but: set[Path]) -> None:
        for folder in self.unwanted - but:
            files.remove_folder(folder)
            self.unwanted.remove(folder)

    def sync_down_experiment_state(self) -> None:
        """Stages what was saved together with the newest state."""
        super().sync_down_experiment_state()
        newest = max(self._stored.glob(_STATES))
        for path in list(self._staging.glob("*")):
            session = _session_of(path)
            if session and (session > _session_of(newest) or not path.stat().st_size):
                path.unlink()
        # The same cluster may still hold what a failed run staged, which must not be copied.
        self._copied = {path: _version(path) for path in self._staged()}

        if ours := json.loads(newest.read_bytes()).get(_KEY):
            self.was_written_whole = True
            self.unwanted = {self._stored / name for name in ours["unwanted"]}
            for name, content in ours["files"].items():
                (self._staging / name).write_bytes(base64.b64decode(content))

    def _staged(self) -> list[Path]:
        return sorted(self._staging.rglob("*"))

    def _copy_if_changed(self, path: Path) -> None:
        target, version = self._stored / path.relative_to(self._staging), _version(path)
        if path.is_dir():
            durable.make_folder(target)
        elif version and version != self._copied.get(path):
            try:
                files.copy(path, target)
            except FileNotFoundError:
                if path.exists():
                    raise
            self._copied[path] = version


def pass_over_damaged_states(experiment: Path) -> None:
    """Stock Ray writes in place. The state of an earlier session then knows the same trials."""
    states = sorted(experiment.glob(_STATES), reverse=True)
    whole = next((number for number, path in enumerate(states) if _is_json(path)), 0)
    for path in states[:whole]:
        logger.warning(f"{path} is damaged, so the run goes on from {states[whole].name}.")
        path.replace(f"{path}.damaged")


def later_session(experiment: Path, session: str) -> str:
    """The newest state is told by the time in its name, and a board's clock can go back."""
    newest = max(map(_session_of, experiment.glob("*")), default="")
    if session > newest:
        return session
    later = datetime.strptime(newest, _SESSION_FORMAT) + timedelta(seconds=1)
    return later.strftime(_SESSION_FORMAT)


def _session_of(path: Path) -> str:
    match = _OF_A_SESSION.fullmatch(path.name)
    return match[1] if match else ""


def _version(path: Path) -> tuple[int, ...]:
    """Empty for what is no file, or no longer one: a logger may have threads of its own."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns) if S_ISREG(status.st_mode) else ()


def _is_json(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    return True
