"""What a trial's new checkpoints mean, for as long as the experiment's state does not name them.

Saving the state takes longer with every trial and every result, so Tune does it only now and then.
A journal is small. It is written before each checkpoint, and removed when the state has caught up.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray._distro.tuning import files, result_logs

_NAME = ".journal.pkl"


def latest_of(trial: Any) -> str | None:
    """Names a trial's latest checkpoint wherever the experiment lies. PBT lends other trials'."""
    latest = trial.run_metadata.checkpoint_manager.latest_checkpoint_result
    return latest and "/".join(Path(latest.checkpoint.path).parts[-2:])


@dataclass
class Journal:
    trial: Any
    # For each folder's name: the checkpoint that it follows, and the result that it belongs to.
    entries: dict[str, tuple[str | None, dict[str, Any]]]
    # For each log of results: its length in storage, and the rows that come after that.
    rows: dict[str, tuple[int, bytes]]

    @classmethod
    def read(cls, trial: Any) -> Journal:
        path = Path(trial.path, _NAME)
        return cls(trial, *(cloudpickle.loads(path.read_bytes()) if path.exists() else ({}, {})))

    def announce(self, name: str) -> None:
        latest = latest_of(self.trial)
        # Any other that was to follow the latest has failed.
        self.entries = {k: v for k, v in self.entries.items() if v[0] != latest}
        self.entries[name] = latest, dict(self.trial.last_result)
        self.rows = result_logs.not_yet_stored(self.trial)
        files.write(Path(self.trial.path, _NAME), cloudpickle.dumps((self.entries, self.rows)))

    def forget_what_the_state_names(self) -> None:
        """Only a checkpoint that is still being written remains."""
        latest, is_over = latest_of(self.trial), self.trial.is_finished()
        self.entries = {k: v for k, v in self.entries.items() if v[0] == latest and not is_over}
        if not self.entries:
            Path(self.trial.path, _NAME).unlink(missing_ok=True)
