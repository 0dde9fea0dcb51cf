"""Turns a recording's table, of episodes or of single steps, into runs of consecutive steps."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning.recordings import arrays, units
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.offline.offline_prelearner import SCHEMA
from ray.rllib.utils.compression import unpack_if_needed
from ray.rllib.utils.spaces import space_utils


@dataclasses.dataclass
class Steps:
    observations: Any  # One more than there are steps, as with the infos.
    actions: Any
    rewards: Any
    terminated: bool
    truncated: bool
    infos: list[Any]
    extras: dict[str, Any]  # The other columns.
    seen_space: Any = None  # That of the observations, if the recording says.

    def episode(self, extras: Any) -> Any:
        """A new one each time, because a learner's connectors change it."""
        return SingleAgentEpisode(
            observations=InfiniteLookbackBuffer(self._copy(self.observations)),
            actions=InfiniteLookbackBuffer(self._copy(self.actions)),
            rewards=InfiniteLookbackBuffer(self.rewards.copy()),
            infos=list(self.infos),
            terminated=self.terminated,
            truncated=self.truncated,
            extra_model_outputs={key: InfiniteLookbackBuffer(self.extras[key]) for key in extras},
            len_lookback_buffer=0,
        )

    @staticmethod
    def _copy(struct: Any) -> Any:
        return tree.map_structure(np.copy, struct)


def decode(item: bytes) -> Any:
    import msgpack
    import msgpack_numpy

    return SingleAgentEpisode.from_state(msgpack.unpackb(item, object_hook=msgpack_numpy.decode))


def listed(buffer: Any) -> list[Any]:
    values = buffer.get()
    return list(space_utils.unbatch(values) if buffer.finalized else values)


def fit_actions(values: Any, space: Any) -> Any:
    if (found := arrays.fitted(values, space)) is None:
        raise arrays.misfit("actions", values, space, "Give the `action_space` that they are of.")
    return found


def from_table(table: Any, config: Any, fit_observations: Any, action_space: Any) -> list[Steps]:
    """With their actions in the policy's units."""
    holds_episodes = config.input_read_episodes or list(table) == ["item"]
    read = _from_episodes if holds_episodes else _from_rows
    kinds: dict[frozenset[str], list[Steps]] = {}
    for steps in read(table, config, fit_observations, action_space):
        kinds.setdefault(frozenset(steps.extras), []).append(steps)
    for kind in kinds.values():
        actions = arrays.joined([steps.actions for steps in kind])
        if not units.are_scaled(actions, kind[0].extras, action_space, config):
            for steps in kind:
                steps.actions = units.scaled(steps.actions, steps.extras, action_space, config)
    return list(itertools.chain(*kinds.values()))


def _numbers(columns: dict[str, Any]) -> dict[str, Any]:
    """A user's loss may read these. The recorded policy's memory means nothing to another."""
    found = {}
    for name, values in columns.items():
        if name not in ("state_in", "state_out"):
            try:
                found[name] = arrays.stacked([unpack_if_needed(value) for value in values])
            except arrays.UNREADABLE:
                continue
    return {name: values for name, values in found.items() if values.dtype.kind in "biuf"}


def _require(table: Any, name: str) -> Any:
    if name not in table:
        raise ValueError(
            f"The recording has no column {name!r}, only {sorted(table)}. If it has another name, "
            "give that in `offline_data(input_read_schema=...)`."
        )
    return table[name]


def _from_episodes(table: Any, _: Any, fit_observations: Any, action_space: Any) -> Iterator[Steps]:
    # Stock Ray repeats the episodes of earlier files in each later one.
    for episode in filter(len, map(decode, dict.fromkeys(_require(table, "item")))):
        yield Steps(
            fit_observations(listed(episode.observations)),
            fit_actions(listed(episode.actions), action_space),
            np.float32(episode.get_rewards()),
            bool(episode.is_terminated),
            bool(episode.is_truncated),
            list(episode.get_infos()),
            _numbers({name: listed(it) for name, it in episode.extra_model_outputs.items()}),
            episode.observation_space,
        )


def _from_rows(table: Any, config: Any, fit_observations: Any, space: Any) -> Iterator[Steps]:
    schema = SCHEMA | config.input_read_schema
    given = {key: table[name] for key, name in schema.items() if name in table}
    count = len(_require(table, schema["obs"]))
    observations = fit_observations(given["obs"])
    actions = fit_actions(_require(table, schema["actions"]), space)
    imitates = config.get("beta") == 0  # That reads no reward and no next observation.
    if not imitates:
        _require(table, schema["rewards"])
        _require(table, schema["dones" if "dones" in given else "terminateds"])
    if not (imitates or config.ignore_final_observation):
        _require(table, schema["new_obs"])
    never = np.zeros(count, bool)
    rewards = np.float32(given.get("rewards", never))
    terminated = np.asarray(given.get("terminateds", given.get("dones", never)), bool)
    truncated = np.asarray(given.get("truncateds", never), bool)
    has_next = "new_obs" in given and not config.ignore_final_observation
    following = fit_observations(given["new_obs"]) if has_next else None
    known = {*schema, *schema.values(), "type"}
    extras = _numbers({name: values for name, values in table.items() if name not in known})
    infos = given.get("infos", [{}] * count)

    ids = np.unique(list(map(str, given.get("eps_id", never))), return_inverse=True)[1]
    times = np.asarray(given.get("t", np.arange(count)))
    # Where two sessions have numbered their episodes alike, only the rows' own order parts them.
    is_unique = len(set(zip(ids.tolist(), times.tolist(), strict=True))) == count
    order = np.lexsort((times, ids) if is_unique and "eps_id" in given else (ids,))
    this, then = order[:-1], order[1:]
    goes_on = (ids[this] == ids[then]) & ~(terminated | truncated)[this]
    if "t" in given:
        goes_on &= times[then] == times[this] + 1
    # Rows may be shuffled or missing. Without `t` only the observations show it, and a critic of
    # actions must in any case get the next observation that was recorded.
    if has_next and ("t" not in given or config.get("twin_q") is not None):
        for after, before in zip(*map(tree.flatten, (following, observations)), strict=True):
            goes_on &= np.all(after[this] == before[then], axis=tuple(range(1, after.ndim)))
    for run in np.split(order, np.flatnonzero(~goes_on) + 1):
        last = arrays.rows(following if has_next else observations, run[-1:])
        yield Steps(
            arrays.joined([arrays.rows(observations, run), last]),
            arrays.rows(actions, run),
            rewards[run],
            bool(terminated[run[-1]]),
            bool(truncated[run[-1]]),
            [{}, *(infos[row] or {} for row in run)],
            arrays.rows(extras, run),
        )
