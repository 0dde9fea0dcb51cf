"""An actor of RLlib's new API stack: an RLModule between two pipelines of connectors."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import unbatch

from . import checkpoints, new_stack_parts
from .actor import Actor
from .playing import Turn

# A robot's episode may never end, so only about this many of its steps are kept.
LOOKBACK = 1000


class Pipelines:
    """Does what an env runner does, for one episode. Without a mapping there is one agent, None."""

    def __init__(
        self, module: Any, before: Any, after: Any, mapping: Callable[..., Any] | None
    ) -> None:
        self._module, self._before, self._after, self._mapping = module, before, after, mapping
        self.reset()

    def reset(self) -> None:
        spaces = {
            "observation_space": self._before.input_observation_space,
            "action_space": self._before.input_action_space,
        }
        self._episode = (
            MultiAgentEpisode(agent_to_module_mapping_fn=self._mapping, **spaces)
            if self._mapping
            else SingleAgentEpisode(**spaces)
        )
        self._shared: dict[str, Any] = {}
        self._outputs: dict[Any, dict[str, Any]] = {}
        self._steps = 0

    def _record(self, turn: Turn) -> None:
        def own(by_agent: dict[Any, Any]) -> Any:
            return by_agent if self._mapping else by_agent[None]

        if not self._steps:
            observations = own(turn.observations)
            keyword = "observations" if self._mapping else "observation"
            self._episode.add_env_reset(**{keyword: observations}, infos=own(turn.infos))
            return
        actions = {agent: outputs.pop("actions") for agent, outputs in self._outputs.items()}
        given = map(own, (turn.observations, actions, turn.rewards, turn.infos))
        ends = {"terminateds": turn.terminateds, "truncateds": turn.truncateds}
        self._episode.add_env_step(
            *given, extra_model_outputs=own(self._outputs), **(ends if self._mapping else {})
        )
        if self._steps % LOOKBACK == 0:
            self._episode = self._episode.cut(len_lookback_buffer=LOOKBACK)

    def respond(self, turn: Turn) -> dict[Any, Any]:
        self._record(turn)
        self._steps += 1
        common = {"rl_module": self._module, "episodes": [self._episode], "explore": False}
        common["shared_data"], self._outputs = self._shared, {}
        self.model_input = self._before(batch={}, **common)
        if not self.model_input:  # It is nobody's turn.
            return {}
        columns = self._after(batch=self._module.forward_inference(self.model_input), **common)
        for name, column in columns.items():
            listed = self._mapping or name not in ("actions", "actions_for_env")
            row = (column if listed else unbatch(column))[0]
            for agent, value in row.items() if self._mapping else [(None, row)]:
                self._outputs.setdefault(agent, {})[name] = value
        return {
            agent: outputs.pop("actions_for_env", outputs["actions"])
            for agent, outputs in self._outputs.items()
        }


class NewStackActor(Actor):
    def __init__(self, checkpoint: Path, policy_id: str | None, agent: object) -> None:
        checkpoints.require_framework("torch")
        self.algorithm = checkpoints.algorithm_in(checkpoint / checkpoints.CONSTRUCTOR)
        self.id, self._modules = new_stack_parts.rl_modules(checkpoint, policy_id)
        self._before, self._after = new_stack_parts.connectors(checkpoint, self._modules[self.id])
        self._agent = new_stack_parts.agent_of(self.id, self._before, agent)
        spaces = self._before.input_observation_space, self._before.input_action_space
        self.observation_space, self.action_space = (
            space if self._agent is None else space[self._agent] for space in spaces
        )
        self.reads_rewards = new_stack_parts.reads_rewards(self._before)
        self.reset()

    def reset(self) -> None:
        alone = self._agent is None
        module = self._modules[self.id] if alone else self._modules
        mapping = None if alone else lambda *_, **__: self.id
        self._pipelines = Pipelines(module, self._before, self._after, mapping)

    def _act(self, observation: Any, reward: float, info: Any) -> Any:
        turn = Turn.of_one(self._agent, observation, reward, info)
        return self._pipelines.respond(turn)[self._agent]
