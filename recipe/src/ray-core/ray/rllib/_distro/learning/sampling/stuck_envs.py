"""Says where an environment of this process hangs. Only another process could end that."""

from __future__ import annotations

import logging
import sys
import threading
import time
import traceback
from types import FrameType

logger = logging.getLogger(__name__)

SECONDS = 60.0
_ONE_STEP = ("EnvRunner._try_env_step", "EnvRunner._try_env_reset", "EnvRunnerV2.step")
_NAME = "rllib_stuck_envs"


def watch() -> None:
    if all(thread.name != _NAME for thread in threading.enumerate()):
        threading.Thread(target=_watch, name=_NAME, daemon=True).start()


def _watch() -> None:
    seen: set[FrameType] = set()
    while True:
        time.sleep(SECONDS)
        seen = look(seen)


def look(before: set[FrameType]) -> set[FrameType]:
    """Warns of each step that was already under way at the last look. Returns those under way."""
    now = set()
    for top in sys._current_frames().values():
        calls = {f for f, _ in traceback.walk_stack(top) if f.f_code.co_qualname in _ONE_STEP}
        if calls & before:
            logger.warning(
                f"An environment has been in one step or reset for over {SECONDS:g} s, and may "
                f"hang. It is here:\n{''.join(traceback.format_stack(top, limit=6))}"
            )
        now |= calls
    return now
