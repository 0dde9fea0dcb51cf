"""Tells which units a recording is in, and converts its actions to those of the policy.

A policy acts between -1 and 1, and counts its choices from 0. RLlib stretches that to the space.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import tree
from gymnasium import spaces
from ray.rllib.utils.spaces import space_utils

# These two columns are stored data. Only recordings in the environment's units have the first.
FORMAT, VERSION = "recording_format", 2
POLICY_ACTIONS = "policy_actions"  # As the policy chose them, before they were clipped.

SAY_ENV = '`config.update_from_dict({"input_units": "env"})`'
SAY_STOCK = '`config.update_from_dict({"input_units": "stock"})`'
_VALUES = {"input_units": ("auto", "env", "stock"), "output_units": ("env", "stock")}


def setting(config: Any, name: str) -> str:
    value: str = config.get(name, "stock")
    if value not in _VALUES[name]:
        raise ValueError(f"`{name}` is {value!r}. Set it to one of {_VALUES[name]}.")
    return value


def is_marked(columns: Any) -> bool:
    if FORMAT not in columns:
        return False
    if (version := np.max(columns[FORMAT])) > VERSION:
        raise ValueError(f"This recording has format {version}. Read it with a newer release.")
    return True


def is_rllibs_format_1(columns: Collection[str]) -> bool:
    """Stock Ray's format too. It holds what the policy saw and chose, with its outputs."""
    return FORMAT not in columns and bool({"action_dist_inputs", "weights_seq_no"} & set(columns))


def _each(function: Any, actions: Any, space: Any) -> Any:
    parts = space_utils.get_base_struct_from_space(space)
    return tree.map_structure(function, actions, parts, check_types=False)


def _parts(space: Any) -> list[Any]:
    return list(tree.flatten(space_utils.get_base_struct_from_space(space)))


def _bounds(part: Any) -> Any:
    if isinstance(part, spaces.Box):
        return np.array([part.low, part.high])
    count = part.n if isinstance(part, spaces.Discrete) else part.nvec
    return np.array([part.start, part.start + count - 1])


def _is_stretched(part: Any, config: Any) -> bool:
    if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
        return bool(np.any(part.start))
    if not (isinstance(part, spaces.Box) and part.is_bounded() and config["normalize_actions"]):
        return False
    is_float = part.dtype.kind == "f"
    return bool(np.any((part.low != -1) | (part.high != 1) if is_float else part.low))


def _scale(actions: Any, part: Any, config: Any) -> Any:
    if not _is_stretched(part, config):
        return actions
    low, high = _bounds(part)
    if part.dtype.kind != "f":
        return actions - low
    return (actions - low) * 2.0 / np.where(high > low, high - low, 1) - 1.0


def matter(space: Any, config: Any) -> bool:
    """Whether the policy's units differ from the environment's."""
    return any(_is_stretched(part, config) for part in _parts(space))


def scaled(actions: Any, columns: Any, space: Any, config: Any) -> Any:
    """The inverse of `ray.rllib.utils.spaces.space_utils.unsquash_action`, for many steps."""
    found = _each(lambda values, part: _scale(values, part, config), actions, space)
    # Imitating clipped actions would pull a policy away from the bounds. A critic needs them so.
    if POLICY_ACTIONS not in columns or config.get("twin_q") is not None:
        return found
    chosen = np.reshape(np.asarray(list(columns[POLICY_ACTIONS]), found.dtype), found.shape)
    clipped = np.clip(chosen, *_scale(_bounds(space), space, config))
    return np.where(np.isclose(clipped, found, atol=1e-4), chosen, found)


def are_scaled(actions: Any, columns: Any, space: Any, config: Any) -> bool:
    """Whether the new API stack finds them in the policy's units, as it once required."""
    if is_marked(columns):
        return False
    if config["actions_in_input_normalized"] or not matter(space, config):
        return True
    if setting(config, "input_units") == "env":
        return False
    if "action_dist_inputs" in columns:
        return True
    pairs = zip(tree.flatten(actions), _parts(space), strict=True)
    stretched = [(values, part) for values, part in pairs if _is_stretched(part, config)]
    in_env = min(_share_within(values, _bounds(part)) for values, part in stretched)
    in_policy = min(
        _share_within(values, _scale(_bounds(part), part, config)) for values, part in stretched
    )
    if in_policy == 1 > in_env:
        return True
    if in_policy < 1 and in_policy <= in_env:
        return False
    if in_env == 1 and any(_fill(values, _bounds(part)) for values, part in stretched):
        return False
    raise unknown_actions(
        f"The recorded actions could be those that the environment received, in {space}, or could "
        "have been scaled for the policy already."
    )


def _share_within(values: Any, bounds: Any) -> float:
    return float(np.mean((bounds[0] - 1e-5 <= values) & (values <= bounds[1] + 1e-5)))


def _fill(values: Any, bounds: Any) -> bool:
    """Scaled actions would not by chance come near both bounds of a narrow Box, and pass none."""
    width = bounds[1] - bounds[0]
    return bool(np.any((width < 2) & (np.ptp(values, axis=0) > 0.9 * width)))


def unknown_actions(why: str) -> ValueError:
    return ValueError(
        f"{why} If they are scaled (from -1 to 1, or choices counted from 0), set "
        f"`offline_data(actions_in_input_normalized=True)`. If they are not, set {SAY_ENV}."
    )


def unknown_observations() -> ValueError:
    return ValueError(
        "Stock Ray or an earlier release made this recording. It holds observations as its policy "
        "saw them, which may have been behind a filter whose statistics are not recorded. If that "
        f"policy had no filter, set {SAY_ENV}, and for scaled actions also "
        "`offline_data(actions_in_input_normalized=True)`. If it had one, record again. To learn "
        f"from the numbers as they are, as stock Ray does, set {SAY_STOCK}."
    )
