"""Plays the same episodes through RLlib and through onnxruntime, and refuses any difference."""

from __future__ import annotations

import statistics
import timeit
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import tree
from gymnasium.spaces import Box, Discrete, MultiBinary
from rllib_evaluate.exported import input_types, session_for

from . import spaces
from .errors import ExportError, explained
from .policy import Episode, Policy, Step

EPISODES, STEPS = 4, 32
# Of a continuous action's range or, without bounds, of its size. A choice must be the same.
TOLERANCE = 1e-4
# Wider bounds, such as the largest float, stand for none.
WIDEST = 1e6
CANNOT_RUN = (
    "onnxruntime cannot run the traced model",
    "It must use operations that ONNX has, and take a batch of any size.",
)

Typical = dict[str, tuple[Any, Any]]


@dataclass(frozen=True)
class Comparison:
    steps: int
    largest_difference: float
    seconds_per_action: float


def draw_episodes(space: Any, typical: Typical, count: int, steps: int) -> list[Episode]:
    random, parts = np.random.default_rng(0), spaces.parts(space)

    def step(time: int) -> tuple[Any, float]:
        named = spaces.named("obs", parts).items()
        leaves = [_draw(random, part, typical.get(name)) for name, part in named]
        return tree.unflatten_as(parts, leaves), float(random.normal(0, 2)) if time else 0.0

    return [[step(time) for time in range(steps)] for _ in range(count)]


def _draw(random: Any, space: Any, typical: tuple[Any, Any] | None) -> Any:
    if isinstance(space, MultiBinary):
        return random.integers(2, size=space.shape, dtype=space.dtype)
    if not isinstance(space, Box):
        count = space.n if isinstance(space, Discrete) else space.nvec
        return np.asarray(space.start + random.integers(count), space.dtype)[()]
    low, high = np.float64(space.low), np.float64(space.high)
    if typical:
        middle, spread = (numbers.reshape(space.shape) for numbers in typical)
    else:
        bounded = (low > -WIDEST) & (high < WIDEST)
        near_low, near_high = np.where(bounded, low, -2), np.where(bounded, high, 2)
        middle, spread = (near_low + near_high) / 2, (near_high - near_low) / 4
    # Mostly ordinary values, and some far enough out to meet a filter's limit.
    numbers = middle + spread * random.choice([0.1, 1, 1, 1, 3, 15]) * random.normal(size=low.shape)
    numbers = np.clip(numbers, low, high)
    # Numbers that a float32 file is given unchanged.
    numbers = np.float32(numbers) if space.dtype.kind == "f" else np.round(numbers)
    return np.asarray(numbers, space.dtype)


def replay(policy: Policy, episode: Episode) -> list[Step]:
    with explained(
        "RLlib itself cannot act with this checkpoint",
        "Its connectors and model must work on an observation alone, without the environment.",
    ):
        return list(policy.replay(episode))


def compare(policy: Policy, model: onnx.ModelProto, typical: Typical) -> Comparison:
    episodes = draw_episodes(policy.observation_space, typical, EPISODES, STEPS)
    expected = [replay(policy, episode) for episode in episodes]
    parts = spaces.named("action", spaces.parts(policy.action_space))
    largest = 0.0
    with explained(*CANNOT_RUN):
        onnx.checker.check_model(model)
        session = session_for(model.SerializeToString())
        # All episodes in one batch, and then one alone, as on a robot.
        for batch in (EPISODES, 1):
            played, feed = _play(session, episodes[:batch])
            for time, found in enumerate(played):
                sent = [tree.flatten(steps[time].action) for steps in expected[:batch]]
                for (name, part), wanted in zip(
                    parts.items(), zip(*sent, strict=True), strict=True
                ):
                    largest = max(largest, difference(name, part, found[name], wanted))
    times = timeit.repeat(lambda: session.run(None, feed), repeat=101, number=1)
    return Comparison(EPISODES * STEPS, largest, statistics.median(times))


def _play(session: Any, episodes: list[Episode]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each step's outputs, and the last inputs."""
    shapes = {tensor.name: tensor.shape[1:] for tensor in session.get_inputs()}
    names = [tensor.name for tensor in session.get_outputs()]
    state = np.zeros((len(episodes), *shapes.get("state", [])), np.float32)
    played = []
    for steps in zip(*episodes, strict=True):
        observations, rewards = zip(*steps, strict=True)
        feed = spaces.named("obs", tree.map_structure(lambda *rows: np.stack(rows), *observations))
        feed |= {"state": state, "prev_reward": np.float32(rewards)}
        feed = {name: feed[name].astype(dtype) for name, dtype in input_types(session).items()}
        played.append(dict(zip(names, session.run(names, feed), strict=True)))
        state = played[-1].get("next_state", state)
    return played, feed


def difference(name: str, space: Any, found: Any, wanted: Any) -> float:
    wanted = np.reshape(np.float64(wanted), (-1, *space.shape))
    if not np.isfinite(wanted).all():
        raise ExportError(
            f"RLlib itself sends {name} = {wanted[~np.isfinite(wanted)][0]}, so this training has "
            "diverged. Export an earlier checkpoint."
        )
    allowed: Any = 0
    if space.dtype.kind == "f":
        width = np.float64(space.high) - space.low
        allowed = TOLERANCE * np.maximum(abs(wanted), np.where(width < WIDEST, width, 1))
    if found.shape != wanted.shape:
        raise ValueError(f"{name} has the shape {found.shape} for a batch of {len(wanted)}")
    distance = abs(found - wanted)
    if (wrong := ~(distance <= allowed)).any():
        raise ExportError(
            f"The export would send {name} = {found[wrong][0]:g} where RLlib sends "
            f"{wanted[wrong][0]:g}. A model may not draw random numbers when it does not explore, "
            "keep state of its own, or compute outside its framework. Change that, and try again."
        )
    return float(distance.max())
