"""Makes the environment in which a policy is scored, as RLlib would."""

from __future__ import annotations

import contextlib
import dataclasses
import pkgutil
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
from ray.rllib._distro.learning.normalizers import layers
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_context import EnvContext
from ray.rllib.utils.error import EnvError
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.tune.utils import merge_dicts

from . import checkpoints
from .batched import FirstOfBatch
from .env_memory import Remembered
from .errors import PolicyError, explained
from .exported import ExportedActor

_NAME_ONE = "Mend it, or name another with --env."


@dataclasses.dataclass(frozen=True)
class Choice:
    env: Any  # A name or a class.
    config: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_batched: bool = False


def _own(checkpoint: Path) -> Choice:
    config = checkpoints.config_in(checkpoint)
    with explained(f"The config of {checkpoint} cannot be read", checkpoints.DAMAGED):
        config = config.get_evaluation_config_object() or config
    mode = getattr(config.gym_env_vectorize_mode, "value", config.gym_env_vectorize_mode)
    is_batched = str(mode).lower() == "vector_entry_point" and checkpoints.is_new_stack(checkpoint)
    return Choice(config.env, config.env_config, is_batched)


def to_remember(checkpoint: Path) -> Remembered:
    """Nothing if the config needs a module that is not here, which an export does without."""
    try:
        own = _own(checkpoint)
    except PolicyError:
        return Remembered()
    is_class = isinstance(own.env, type)
    name = f"{own.env.__module__}.{own.env.__qualname__}" if is_class else own.env
    is_findable = isinstance(name, str) and "__main__" not in name
    return Remembered(name if is_findable else None, own.config, is_class, own.is_batched)


def _is_same(name: str, own: Any) -> bool:
    """A name may or may not begin with the module that registers it."""
    return isinstance(own, str) and name.rpartition(":")[2] == own.rpartition(":")[2]


def _no_env(source: Path) -> PolicyError:
    return PolicyError(f"{source} names no environment. Give one, as in --env CartPole-v1.")


def _note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _other(name: str, own_config: Any, has_config: bool) -> Choice:
    if own_config != {} and not has_config:
        _note(f"{name} is made without the env_config of training. --env-config gives it one.")
    return Choice(name)


def _for_checkpoint(checkpoint: Path, name: str | None, has_config: bool) -> Choice:
    own = None
    with contextlib.suppress(*([PolicyError] if name else [])):
        own = _own(checkpoint)
    if own and own.env is not None and (name is None or _is_same(name, own.env)):
        return dataclasses.replace(own, env=name or own.env)
    if name is None:
        raise _no_env(checkpoint)
    return _other(name, own and own.config, has_config)


def _for_file(file: Path, name: str | None, has_config: bool) -> Choice:
    own = ExportedActor(file).environment
    if name is None and not (own and own.name):
        raise _no_env(file)
    if name and not (own and _is_same(name, own.name)):
        # Where the file could not name its own, the user most likely has.
        if own and not own.name and own.config != {} and not has_config:
            raise _no_config(file, own)
        return _other(name, own and own.config, has_config)
    assert own and own.name
    if own.config is None and not has_config:
        raise _no_config(file, own)
    env = _checked(name or own.name, own.is_class, file)
    return Choice(env, own.config or {}, own.is_batched)


def _no_config(file: Path, own: Remembered) -> PolicyError:
    problem = (
        "does not hold its environment's env_config, which was unreadable at the export, is no "
        "plain data, or may hold a secret or a path"
        if own.config is None
        else f"was trained with the env_config {own.config}, in an environment that it cannot name"
    )
    return PolicyError(f"{file} {problem}. Give it with --env-config JSON, or '{{}}' for none.")


def _checked(name: str, is_class: bool, file: Path) -> Any:
    """RLlib would call whatever a dotted name stands for, and a file is not trusted with that."""
    refusal = PolicyError(f"{file} names {name}, which is no environment. Give one with --env.")
    if "__main__" in name:
        raise refusal
    if ":" in name or "." not in name or _global_registry.contains(ENV_CREATOR, name):
        return name
    with explained(f"The environment {name} cannot be found", "Name another with --env."):
        found = pkgutil.resolve_name(name)
    if not (isinstance(found, type) and issubclass(found, gym.Env | gym.vector.VectorEnv)):
        raise refusal
    return found if is_class else name


def _made(choice: Choice, changes: dict[str, Any]) -> Any:
    config = merge_dicts(dict(choice.config), changes) if changes else dict(choice.config)
    if choice.is_batched:
        config["num_envs"] = changes.get("num_envs", 1)
        if isinstance(choice.env, str) and not _global_registry.contains(ENV_CREATOR, choice.env):
            return gym.make_vec(choice.env, vectorization_mode="vector_entry_point", **config)
    spec = gym.registry.get(choice.env) if isinstance(choice.env, str) else None
    if spec and not spec.entry_point and not _global_registry.contains(ENV_CREATOR, choice.env):
        return gym.make_vec(spec, **config)
    _, creator = Algorithm._get_env_id_and_creator(choice.env, {"remote_worker_envs": False})
    return creator(EnvContext(config, worker_index=0, vector_index=0))


def make(
    source: Path, name: str | None, changes: dict[str, Any] | None = None, to_film: bool = False
) -> Any:
    """The source's own environment, also when it is named, has its `env_config` and `changes`."""
    choice = (_for_file if source.is_file() else _for_checkpoint)(source, name, changes is not None)
    label = getattr(choice.env, "__name__", choice.env)
    advice = f"Check --env-config. {_NAME_ONE}" if changes else _NAME_ONE
    with explained(f"The environment {label} cannot be made", advice):
        try:
            env = _made(choice, changes or {})
        except (EnvError, gym.error.UnregisteredEnv) as error:
            cause = error.__context__ if isinstance(error, EnvError) else error
            first_line = str(cause or "").strip().partition("\n")[0]
            raise PolicyError(
                f"There is no environment '{label}' here. {first_line} Install its package, name "
                "the file that registers it with --import, or name another with --env."
            ) from error
        env = FirstOfBatch(env) if isinstance(env, gym.vector.VectorEnv) else env
    if not hasattr(env, "unwrapped"):
        raise PolicyError(f"{label} is no environment of Gymnasium. Name another with --env.")
    for layer in layers.of(env) if to_film else ():
        with contextlib.suppress(AttributeError):  # A wrapper reads it from what it wraps.
            layer.render_mode = "rgb_array"
    return env
