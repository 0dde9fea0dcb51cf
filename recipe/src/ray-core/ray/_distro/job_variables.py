"""Gives the driver's switch for the fast paths to workers on nodes that were started without it."""

from __future__ import annotations

import os
from typing import Any

SWITCH = "RLLIB_SHORTCUTS"


def pass_on(job_config: Any) -> None:
    if os.environ.get(SWITCH) == "0":
        runtime_env = job_config.runtime_env or {}
        variables = {SWITCH: "0", **runtime_env.get("env_vars", {})}
        job_config.set_runtime_env({**runtime_env, "env_vars": variables})
