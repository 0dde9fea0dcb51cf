"""The tasks of the measures of time to learn, and when each counts as learned."""

from __future__ import annotations

from typing import NamedTuple

EPISODES = 20  # The mean return of this many, the latest, is what counts.
POINTS = 8


class Task(NamedTuple):
    env: str
    start: float  # About what chance earns.
    goal: float
    choices: int = 0  # For DQN, a Box of one value is cut into this many actions.

    def levels(self) -> list[int]:
        """The returns on the way to the goal, at which the chart takes the time."""
        way = self.goal - self.start
        return [round(self.start + way * point / POINTS) for point in range(1, POINTS + 1)]


TASKS = {
    "CartPole": Task("CartPole-v1", 20, 195),
    "Pendulum": Task("Pendulum-v1", -1200, -400),
    "Acrobot": Task("Acrobot-v1", -500, -150),
    "InvertedPendulum": Task("InvertedPendulum-v5", 5, 195),
    "InvertedPendulum/3": Task("InvertedPendulum-v5", 5, 195, choices=3),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", 50, 500),
}


class Race(NamedTuple):
    algorithm: str
    task: str
    limit: int  # CPU seconds, after which a run is given up.

    def __str__(self) -> str:
        return f"{self.algorithm} {self.task}"


MAIN = (Race("PPO", "CartPole", 150), Race("DQN", "CartPole", 150), Race("SAC", "Pendulum", 150))
OTHERS = (
    Race("PPO", "Pendulum", 30),
    # No algorithm's starting settings were tuned on its tasks below.
    Race("PPO", "Acrobot", 30),
    Race("PPO", "InvertedPendulum", 30),
    Race("DQN", "InvertedPendulum/3", 30),
    Race("SAC", "InvertedDoublePendulum", 60),
)
