"""Finds a checkpoint from the folder that a user names, and reads its files."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ray.rllib._distro import flavour
from ray.rllib._distro.checkpoints import contents, numpy_pickles, other_python, staging
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.checkpoints import try_import_msgpack
from ray.rllib.utils.serialization import deserialize_type

from . import sweeps
from .errors import PolicyError, explained

DAMAGED = (
    "It is damaged, or from another release of Ray or Python. Copy it again, or name an earlier "
    "checkpoint."
)
CONSTRUCTOR = "class_and_ctor_args.pkl"
_MARKS = ("algorithm_state.*", "rllib_checkpoint.json")


def find(path: Path, best: bool = False) -> Path:
    """`path` itself, or the last checkpoint of the only or the best trial in it."""
    if not path.exists():
        raise PolicyError(f"There is no {path}. Name the folder that the algorithm was saved in.")
    if _is_checkpoint(settled := staging.settled(path)):
        return settled
    for whole in filter(_is_checkpoint, path.parents):
        raise PolicyError(f"{path} is only a part of a checkpoint. Name {whole}.")
    trials = [path] if _last_of(path) else sorted(filter(_last_of, path.glob("*/")))
    if len(trials) > 1:
        trials = [sweeps.choose(path, trials, best)]
    if trials and (last := _last_of(trials[0])) and _is_checkpoint(last := staging.settled(last)):
        return last
    raise PolicyError(
        f"{_last_of(trials[0]) if trials else path} is no checkpoint of an RLlib algorithm. Name a "
        "folder that algorithm.save() wrote, or a Tune trial's folder that holds checkpoint_000000."
    )


def _is_checkpoint(folder: Path) -> bool:
    is_policy = any(folder.glob("policy_state.*"))
    return not is_policy and any(any(folder.glob(mark)) for mark in _MARKS)


def _last_of(trial: Path) -> Path | None:
    """A trial that was stopped may have only the folder from which Tune would resume it."""
    for kind in ("checkpoint", "resume"):
        if saved := [p for p in trial.glob(f"{kind}_*/") if re.fullmatch(rf"{kind}_\d+", p.name)]:
            return max(saved, key=lambda p: int(p.name.partition("_")[2]))
    return None


def is_new_stack(checkpoint: Path) -> bool:
    return (checkpoint / CONSTRUCTOR).exists() or (checkpoint / "learner_group").exists()


def require_parts(folder: Path, policy_id: str | None = None) -> None:
    """Where acting would otherwise go on without a connector, or with another policy."""
    for part in contents.missing(folder, None if policy_id is None else [policy_id]):
        raise PolicyError(f"{part} is missing. Copy the whole checkpoint again.")


def read(folder: Path, name: str) -> Any:
    """The contents of NAME.pkl, or of its twin in msgpack."""
    twins = (folder / f"{name}.{suffix}" for suffix in ("pkl", "msgpack", "msgpck"))
    file = next((twin for twin in twins if twin.exists()), None)
    if not file:
        raise PolicyError(f"{folder / name}.pkl is missing. Copy the whole checkpoint again.")
    with explained(f"{file} cannot be read", DAMAGED), file.open("rb") as stream:
        if file.suffix == ".pkl":
            return numpy_pickles.load(stream)
        return try_import_msgpack(error=True).load(stream, strict_map_key=False)


def constructor(folder: Path) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The class that was saved in `folder`, and its arguments."""
    saved = read(folder, Path(CONSTRUCTOR).stem)
    return saved["class"], *saved["ctor_args_and_kwargs"]


def config_in(checkpoint: Path) -> Any:
    """It needs the module of the user's environment, which acting does without."""
    with explained(f"The config of {checkpoint} cannot be read", DAMAGED):
        if is_new_stack(checkpoint):
            algorithm, arguments, keywords = constructor(checkpoint)
            saved = arguments[0] if arguments else keywords["config"]
            return type(algorithm.get_default_config()).from_state(saved)
        state = read(checkpoint, "algorithm_state")
        saved = state["config"]
        if state.get("env_is_class"):  # In msgpack, which holds only its name.
            saved = saved | {"env": deserialize_type(saved["env"])}
        return AlgorithmConfig().update_from_dict(saved) if isinstance(saved, dict) else saved


def require_framework(framework: str) -> None:
    """`framework` is the argument of `config.framework()` that the checkpoint was trained with."""
    name, module = ("PyTorch", "torch") if framework == "torch" else ("TensorFlow", "tensorflow")
    if flavour.keeps_out(framework) or not find_spec(module):
        raise PolicyError(
            f"This checkpoint was trained with {name}, which this RLlib lacks. "
            + flavour.way_to(framework)
        )


class _Found(Exception):
    pass


class _UpToTheAlgorithm(other_python.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if isinstance(found, type) and issubclass(found, Algorithm):
            raise _Found(name)
        return found


def algorithm_in(file: Path) -> str:
    """Stops before the config, which would need the module of the user's environment."""
    with explained(f"{file} cannot be read", DAMAGED):
        try:
            _UpToTheAlgorithm(io.BytesIO(file.read_bytes())).load()
        except _Found as found:
            return str(found)
    raise PolicyError(f"{file} names no RLlib algorithm. {DAMAGED}")


def choose(option: str, wanted: object, available: Collection[Any]) -> Any:
    """The policy or agent that the user named, or the only one."""
    by_name = {str(one): one for one in available}
    if wanted is None and len(by_name) == 1:
        return next(iter(available))
    with contextlib.suppress(KeyError):
        return by_name[str(wanted)]
    problem = f"has no {option} '{wanted}'" if wanted is not None else "needs a choice"
    raise PolicyError(
        f"This checkpoint {problem}. Give --{option} one of: {', '.join(sorted(by_name))}."
    )
