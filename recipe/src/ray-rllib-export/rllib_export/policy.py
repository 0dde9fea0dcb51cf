"""What an export needs of a policy, on either of RLlib's API stacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rllib_evaluate.scaling import Scaling

from .graph import Graph

# Each step's observation, and the reward that came with it.
Episode = Sequence[tuple[Any, float]]


@dataclass(frozen=True)
class Step:
    # NumPy arrays with a batch of one, by column.
    model_input: dict[str, Any]
    # What the environment would receive.
    action: Any


class Policy(Protocol):
    id: str
    algorithm: str
    observation_space: Any
    action_space: Any
    scaling: Scaling

    def weights(self) -> Any:
        """Nested arrays."""

    def replay(self, episode: Episode) -> Iterator[Step]:
        """Act through RLlib's own connectors and model, without exploring or learning."""

    def translate(self, graph: Graph, observation: Any, examples: list[dict[str, Any]]) -> Any:
        """Add the same to `graph`, and return the action. `examples` are inputs of the model."""
