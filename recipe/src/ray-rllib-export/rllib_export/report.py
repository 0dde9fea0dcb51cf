"""What an export tells its user."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: list[int | str]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype} [{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Returns:
    env: str
    episodes: int
    file: float
    rllib: float

    def __str__(self) -> str:
        return (
            f"Mean return in {self.episodes} episodes of {self.env}: "
            f"{self.file:.6g} with the file, {self.rllib:.6g} with RLlib"
        )


@dataclass(frozen=True)
class Report:
    file: str
    checkpoint: str
    algorithm: str
    policy: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    steps_compared: int
    largest_difference: float
    seconds_per_action: float
    returns: Returns | None = None
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(
            [
                f"Wrote {self.file}: {self.algorithm}'s {self.policy}, from {self.checkpoint}",
                "Inputs",
                *(f"  {tensor}" for tensor in self.inputs),
                "Outputs",
                *(f"  {tensor}" for tensor in self.outputs),
                f"Largest difference from RLlib in {self.steps_compared} steps: "
                f"{self.largest_difference:.2g}",
                f"Time for one action on this machine: {self.seconds_per_action * 1000:.3f} ms",
                *([str(self.returns)] if self.returns else []),
            ]
        )
