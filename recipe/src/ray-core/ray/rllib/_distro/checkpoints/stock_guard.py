"""Makes stock Ray refuse a checkpoint with which it would act otherwise, without a word.

Such a state names a connector, or a kind of metric, that only we know. The name is a
sentence, which stock Ray prints. Unlike an object of ours, it also fits into msgpack.
A module's own checkpoint holds nothing but weights, so there the pickle asks for that name.
"""

from __future__ import annotations

import operator
from typing import Any

import tree
from gymnasium import spaces
from ray.rllib._distro.checkpoints.refusal import NAME
from ray.rllib._distro.learning import discrete_start, flat_layout
from ray.rllib._distro.learning.scaling import modules, policies
from ray.rllib.connectors.connector import Connector
from ray.rllib.connectors.registry import get_connector, register_connector
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

# Stock Ray does not squash their greedy actions.
_SQUASHING = {"SAC", "TQC", "IQL"}


def _parts(space: Any) -> list[Any]:
    return list(tree.flatten(get_base_struct_from_space(space)))


def _actions_differ(space: Any, normalized: bool) -> bool:
    boxes = (p for p in _parts(space) if isinstance(p, spaces.Box) and p.dtype.kind == "f")
    partly = (not b.is_bounded() and (b.bounded_below | b.bounded_above).any() for b in boxes)
    return discrete_start.matters(space) or (normalized and any(partly))


def protect_policy(policy: Any, connector_configs: dict[str, Any]) -> None:
    if getattr(policy, "model", None) is None or "action" not in connector_configs:
        return
    normalized = policy.config.get("normalize_actions", False)
    if (
        flat_layout.differs_from_stock(policy.observation_space)
        or policies.entry(policy)
        or _actions_differ(policy.action_space, normalized)
    ):
        connector_configs["action"] = NAME, connector_configs["action"]


def protect_algorithm(algorithm: Any, metrics_state: dict[str, Any]) -> None:
    config, known = algorithm.config, algorithm.spaces or {}
    single = [space for name, (_, space) in known.items() if name != "__env__"]
    actions = single or [config.action_space]
    pipeline = getattr(algorithm.env_runner, "_env_to_module", algorithm.env_to_module_connector)
    filters = [
        c for c in getattr(pipeline, "connectors", ()) if type(c).__name__ == "MeanStdFilter"
    ]
    filtered = [part for piece in filters for part in _parts(piece.input_observation_space)]
    rounded = any(isinstance(part, spaces.Box) and part.dtype.kind != "f" for part in filtered)
    squashed = _SQUASHING & {base.__name__ for base in type(algorithm).__mro__} and any(
        isinstance(part, spaces.Box) for space in actions for part in _parts(space)
    )
    learner = getattr(algorithm.learner_group, "_learner", None)
    if (
        rounded
        or modules.has_table(getattr(learner or algorithm.env_runner, "module", None))
        or squashed
        or any(_actions_differ(space, config.normalize_actions) for space in actions)
    ):
        metrics_state["stats"][NAME] = {"stats_cls_identifier": repr(NAME), "only_for_stock_ray": 1}


def protect_module(module: Any, state: Any) -> Any:
    """What to save of a TorchRLModule, in place of `state`, which may be None."""
    if not modules.has_table(module):
        return state
    return _NotForStock(state or module.get_state())


class _NotForStock(dict[str, Any]):
    """Unpickles as the weights that it holds, wherever our encoders are."""

    def __reduce__(self) -> tuple[Any, ...]:
        from ray.rllib.core.models.torch.encoder import TorchMLPEncoder

        return operator.methodcaller(NAME, dict(self)), (TorchMLPEncoder,)


class _Unwrap(Connector):
    @staticmethod
    def from_state(ctx: Any, params: Any) -> Any:
        return get_connector(params[0], ctx, params[1])


register_connector(NAME, _Unwrap)
