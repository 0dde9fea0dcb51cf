"""Makes the environment in which a policy is scored, as RLlib would."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ray.rllib._distro.learning import learning_wrappers
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_context import EnvContext
from ray.rllib.utils.error import EnvError

from . import checkpoints
from .errors import PolicyError, explained


def _config(source: Path, name: str | None) -> Any:
    """The checkpoint's own environment, also when it is named, has its `env_config`."""
    if source.is_dir():
        with contextlib.suppress(*([PolicyError] if name else [])):
            config = checkpoints.config_in(source)
            config = config.get_evaluation_config_object() or config
            if config.env is not None and name in (None, config.env):
                return config
    if name is None:
        raise PolicyError(f"{source} names no environment. Give one, as in --env CartPole-v1.")
    return AlgorithmConfig().environment(name)


def make(source: Path, name: str | None, to_film: bool = False) -> Any:
    config = _config(source, name)
    label = getattr(config.env, "__name__", config.env)
    with explained(
        f"The environment {label} cannot be made", "Mend it, or name another with --env."
    ):
        _, creator = Algorithm._get_env_id_and_creator(config.env, {"remote_worker_envs": False})
        try:
            env = creator(EnvContext(config.env_config, worker_index=0, vector_index=0))
        except EnvError as error:
            cause = str(error.__context__ or "").strip().partition("\n")[0]
            raise PolicyError(
                f"There is no environment '{label}' here. {cause} Install its package, name the "
                "file that registers it with --import, or name another with --env."
            ) from error
    if not hasattr(env, "unwrapped"):
        raise PolicyError(f"{label} is no environment of Gymnasium. Name another with --env.")
    for layer in learning_wrappers.layers(env) if to_film else ():
        with contextlib.suppress(AttributeError):  # A wrapper reads it from what it wraps.
            layer.render_mode = "rgb_array"
    return env


def lost_statistics(checkpoint: Path) -> list[str]:
    """The warning that training gave. It is read as bytes, which needs no module of the user's."""
    warning = learning_wrappers.OBSERVATIONS
    files = [*checkpoint.glob(checkpoints.CONSTRUCTOR), *checkpoint.glob("algorithm_state.*")]
    return [warning] if any(warning[:40].encode() in file.read_bytes() for file in files) else []
