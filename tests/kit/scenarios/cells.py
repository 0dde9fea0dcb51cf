"""One case of the known answers: an algorithm, a solved task, and the ways to vary them."""

from typing import NamedTuple

from scenarios.default_configs import CONTINUOUS
from scenarios.solved_tasks import TASKS, VIEWS, Pair, Task

RATE = 0.01
# The options that give a task what real ones have. The name of a view is one too.
ENV_OPTIONS = {
    "tiny-rewards": {"reward_scale": 0.01},
    "huge-rewards": {"reward_scale": 1000},
    "wide-box": {"box": True, "bounds": (0, 100)},
    **{view: {"view": view} for view in VIEWS},
}


class Cell(NamedTuple):
    mode: str  # "new" for the new API stack, or else the old one's framework.
    algorithm: str
    task: str
    options: tuple[str, ...] = ()

    def __str__(self):
        return "-".join([*self[:3], *self.options])

    @property
    def box(self):
        return bool({"box", "wide-box"} & set(self.options)) or (
            self.algorithm in CONTINUOUS and "discrete" not in self.options
        )

    @property
    def lstm(self):
        return "lstm" in self.options or self.task == "memory"

    @property
    def team(self):
        return issubclass(TASKS[self.task], Pair)

    @property
    def n_step(self):
        return next((int(word[0]) for word in self.options if word.endswith("-step")), 1)

    @property
    def env_config(self):
        config = {"box": self.box}
        for option in self.options:
            config |= ENV_OPTIONS.get(option, {})
        return config

    @property
    def env(self):
        """The task as one agent has it."""
        return (Task if self.team else TASKS[self.task])(self.env_config)

    @property
    def model(self):
        return {
            "fcnet_hiddens": [16],
            "use_lstm": self.lstm,
            "lstm_cell_size": 16,
            "max_seq_len": 4,
        }
