"""Sees whether a user's own layers hand a normalised observation on to an agent as it is.

Their code cannot tell that. So what leaves the environment is compared with what left each wrapper.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ray.rllib._distro.learning.normalizers import layers
from ray.rllib.env.multi_agent_env import MultiAgentEnv

ONLY_AGENT = ""


class Witness:
    def __init__(self, env: Any, normalizer: Any) -> None:
        self._has_agents = isinstance(getattr(env, "unwrapped", env), MultiAgentEnv)
        self._made = self._copy = None
        self._seen: dict[str, bool] = {}
        self.until_seen = {} if self._has_agents else {ONLY_AGENT: True}
        method = layers.normalizing_method(normalizer)
        setattr(normalizer, method, partial(self._note, getattr(normalizer, method)))
        env.reset, env.step = partial(self._compare, env.reset), partial(self._compare, env.step)

    def receivers(self) -> dict[str, bool]:
        """For each agent, whether all of its observations came straight from the wrapper."""
        return dict(self._seen or self.until_seen)

    def _note(self, normalize: Callable[[Any], Any], raw: Any) -> Any:
        self._made = normalize(raw)
        self._copy = np.copy(self._made)
        return self._made

    def _compare(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        result = method(*arguments, **keywords)
        by_agent = result[0] if self._has_agents else {ONLY_AGENT: result[0]}
        for agent, seen in by_agent.items():
            # Equal numbers would not do: a clip changes nothing until a value is large.
            is_untouched = seen is self._made and np.array_equal(seen, self._copy, equal_nan=True)
            self._seen[str(agent)] = is_untouched and self._seen.get(str(agent), True)
        return result
