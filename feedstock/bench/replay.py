"""replay.py rllib|baselines SIDE STEPS...: the size and speed of SAC's default replay buffer.

It is filled directly, with episodes of 1,000 steps. SIDE is that of the image, or 0.
The full buffer is then saved, and restored over itself. Stock RLlib cannot save it.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from robot import EPISODE, MOTORS, Robot
from training_loops import cpu_seconds, rllib_config

BATCH = 256
# To add an episode, to sample, and to save to a folder and restore from it, by name.
Actions = tuple[Callable[[], object], Callable[[], object], dict[str, Callable[[str], object]]]
random = np.random.default_rng(0)


def resident() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def extra_at_peak(action: Callable[[str], object], folder: str) -> int:
    before = resident()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    action(folder)
    (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return max(0, int(peak) * 1024 - before)


def rllib(env: Robot, seen: Any, capacity: int) -> Callable[[], Actions]:
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    algorithm = rllib_config("dqn").training(store_buffer_in_checkpoints=True).build_algo()
    kind = type(algorithm.local_replay_buffer)
    storing = {}
    if importlib.util.find_spec("ray.rllib._distro"):
        storing = {"save": algorithm.save, "restore": algorithm.restore}
    with tempfile.TemporaryDirectory() as folder:
        for action in storing.values():
            action(folder)  # So that what they import is not counted.

    def episode() -> Any:
        outputs = random.standard_normal((EPISODE, 3 * MOTORS + 1), np.float32)
        return SingleAgentEpisode(
            observations=list(seen),
            actions=list(outputs[:, :MOTORS]),
            rewards=random.random(EPISODE).tolist(),
            extra_model_outputs={
                "action_dist_inputs": list(outputs[:, MOTORS:-1]),
                "action_logp": list(outputs[:, -1]),
                "weights_seq_no": list(range(EPISODE)),
            },
            truncated=True,
            len_lookback_buffer=0,
        ).to_numpy()

    def make() -> Actions:
        buffer = algorithm.local_replay_buffer = kind(capacity, alpha=0.6)

        def sample() -> None:
            if hasattr(buffer, "sample_columns"):
                list(map(np.array, buffer.sample_columns(BATCH, 1, 0.4, 0.99).values()))
            else:
                buffer.sample(BATCH, n_step=1, beta=0.4)
            buffer.update_priorities(random.random(BATCH))

        return lambda: buffer.add(episode()), sample, storing

    return make


def baselines(env: Robot, seen: Any, capacity: int) -> Callable[[], Actions]:
    from stable_baselines3.common.buffers import ReplayBuffer

    step: Any = seen[:1], seen[1:2], np.ones((1, MOTORS)), np.ones(1), np.zeros(1), [{}]

    def make() -> Actions:
        buffer = ReplayBuffer(capacity, env.observation_space, env.action_space, "cpu")

        def add_episode() -> None:
            for _ in range(EPISODE):
                buffer.add(*step)

        return add_episode, lambda: buffer.sample(BATCH), {}

    return make


def main(library: str, side: int, *sizes: int) -> dict[str, float]:
    env = Robot({"camera": side})
    seen = np.resize(env.frames, (EPISODE + 1, *env.frames.shape[1:]))
    make = globals()[library](env, seen, max(sizes))
    before = resident()
    add_episode, sample, storing = make()
    empty, stored = resident(), 0
    figures = {} if side else {"empty MB": (empty - before) / 2**20}
    for size in sizes:
        for _ in range((size - stored) // EPISODE):
            add_episode()
        stored, what = size, f"{size:,} {'images' if side else 'steps'}"
        figures[f"{what}: bytes a step"] = (resident() - empty) / size
        figures[f"{what}: ms a sample"] = 1e3 * min(cpu_seconds(sample) for _ in range(15))
    full = resident() - before
    with tempfile.TemporaryDirectory() as folder:
        for name, action in storing.items():
            figures[f"{what}: extra memory to {name}, %"] = (
                100 * extra_at_peak(action, folder) / full
            )
    return figures


if __name__ == "__main__":
    print("\nFIGURES", json.dumps(main(sys.argv[1], *map(int, sys.argv[2:]))), flush=True)
