"""Drops the oldest steps from RLlib's own replay buffers, and keeps their books."""

from __future__ import annotations

from collections import Counter, deque
from typing import Any

from ray.rllib._distro.learning import trimming
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID

# RLlib's index has a row for each step, in order of arrival. A row holds the episode's number,
# in a module's index the agent, then the step, and in a prioritized buffer the node of its trees.
Row = tuple[Any, ...]


def drop(buffer: Any, count: int) -> None:
    """Episodes that are left without a step go, and the others are numbered anew."""
    lost = Counter(row[0] for row in buffer._indices[:count])
    before = dict(enumerate(buffer.episodes, buffer._num_episodes_evicted))
    left = [number for number, episode in before.items() if len(episode) > lost[number]]
    buffer._num_episodes_evicted += len(before) - len(left)
    numbers = {old: new for new, old in enumerate(left, buffer._num_episodes_evicted)}
    buffer.episodes = deque(before[number] for number in left)
    buffer.episode_id_to_index = {before[old].id_: new for old, new in numbers.items()}
    buffer._num_timesteps -= lost.total()

    gone, kept = buffer._indices[:count], buffer._indices[count:]
    buffer._indices = [
        (numbers[number], step - lost[number], *rest) for number, step, *rest in kept
    ]
    if hasattr(buffer, "_sum_segment"):
        _free(gone, buffer._free_nodes, buffer._sum_segment, buffer._min_segment)
        buffer._tree_idx_to_sample_idx = _places(buffer._indices)
    if hasattr(buffer, "_sample_idx_to_tree_idx"):
        buffer._sample_idx_to_tree_idx = nodes_by_place(buffer)

    if hasattr(buffer, "_module_to_indices"):
        by_agent, by_module = _drop_from_modules(buffer, before, lost, numbers)
    else:
        for number in lost.keys() & numbers.keys():
            trimming.trim(before[number], lost[number])
        by_agent, by_module = of_one_agent(lost.total())
    report(buffer, lost.total(), len(before) - len(left), by_agent, by_module)


def _drop_from_modules(
    buffer: Any, episodes: dict[int, Any], lost: Counter[int], numbers: dict[int, int]
) -> tuple[Counter[Any], Counter[Any]]:
    cuts: Counter[tuple[int, Any]] = Counter()
    by_agent: Counter[Any] = Counter()
    by_module: Counter[Any] = Counter()
    for number in sorted(lost.keys() | (episodes.keys() - numbers.keys())):
        episode = episodes[number]
        modules = {agent: own.module_id for agent, own in episode.agent_episodes.items()}
        for agent, steps in trimming.trim_team(episode, lost[number]).items():
            cuts[number, agent] = steps
            by_agent[agent] += steps
            by_module[modules[agent]] += steps
            if number not in numbers or agent not in episode.agent_episodes:
                buffer._num_module_episodes[modules[agent]] -= 1
                buffer._num_module_episodes_evicted[modules[agent]] += 1
    buffer._num_agent_timesteps -= by_agent.total()

    for module, rows in list(buffer._module_to_indices.items()):
        buffer._num_module_timesteps[module] -= by_module[module]
        buffer._module_to_indices[module] = [
            (numbers[number], agent, step - cuts[number, agent], *rest)
            for number, agent, step, *rest in rows
            if step >= cuts[number, agent]
        ]
        if hasattr(buffer, "_module_to_sum_segment"):
            gone = [row for row in rows if row[2] < cuts[row[:2]]]
            _free(gone, buffer._module_to_free_nodes[module], *_trees_of(buffer, module))
            places = _places(buffer._module_to_indices[module])
            buffer._module_to_tree_idx_to_sample_idx[module] = places
        if not buffer._module_to_indices[module]:
            del buffer._module_to_indices[module]  # RLlib would try to sample for it.
    return by_agent, by_module


def _trees_of(buffer: Any, module: Any) -> tuple[Any, Any]:
    return buffer._module_to_sum_segment[module], buffer._module_to_min_segment[module]


def _free(rows: list[Row], free_nodes: deque[int], *trees: Any) -> None:
    for *_, node in rows:
        free_nodes.appendleft(node)
        for tree in trees:
            tree[node] = tree.neutral_element


def _places(rows: list[Row]) -> dict[int, int]:
    return {row[-1]: place for place, row in enumerate(rows)}


def nodes_by_place(buffer: Any) -> dict[int, int]:
    return {place: node for node, place in buffer._tree_idx_to_sample_idx.items()}


def provide_nodes(buffer: Any, chunks: list[Any]) -> None:
    """A module's trees have room for two agents. Empty nodes at their end change no draw."""
    wanted: Counter[Any] = Counter()
    for chunk in chunks:
        for agent, own in chunk.agent_episodes.items():
            wanted[chunk.module_for(agent)] += len(own)
    for module, count in wanted.items():
        while count > len(free := buffer._module_to_free_nodes[module]):
            trees = _trees_of(buffer, module)
            size = trees[0].capacity
            buffer._module_to_free_nodes[module] = deque([*free, *range(size, 2 * size)])
            for tree in trees:
                _double(tree)


def _double(tree: Any) -> None:
    """The old tree becomes the left half of the new one."""
    values, width = tree.value[:2], 1
    while width <= tree.capacity:
        values += tree.value[width : 2 * width] + [tree.neutral_element] * width
        width *= 2
    tree.value, tree.capacity = values, 2 * tree.capacity


def drop_all_batches(buffer: Any) -> None:
    """For the old API stack, whose prioritized buffer has already entered the next priority."""
    if hasattr(buffer, "_it_sum"):
        for tree in (buffer._it_sum, buffer._it_min):
            priority = tree[buffer._next_idx]
            tree.value = [tree.neutral_element] * len(tree.value)
            tree[0] = priority
    buffer._storage = []
    buffer._next_idx = buffer._num_timesteps_added_wrap = buffer._est_size_bytes = 0


def of_one_agent(steps: int) -> tuple[Counter[Any], Counter[Any]]:
    return Counter({DEFAULT_AGENT_ID: steps}), Counter({DEFAULT_MODULE_ID: steps})


def report(
    buffer: Any, steps: int, episodes: int, by_agent: Any, by_module: Any, added: int = 0
) -> None:
    """Adds what was dropped to the buffer's metrics."""
    each = 0 if hasattr(buffer, "_module_to_indices") else episodes
    buffer._update_add_metrics(
        num_episodes_added=0,
        num_env_steps_added=added,
        num_episodes_evicted=episodes,
        num_env_steps_evicted=steps,
        agent_to_num_episodes_added={},
        agent_to_num_steps_added={},
        agent_to_num_episodes_evicted=dict.fromkeys(by_agent, each),
        agent_to_num_steps_evicted=by_agent,
        module_to_num_episodes_added={},
        module_to_num_steps_added={},
        module_to_num_episodes_evicted=dict.fromkeys(by_module, each),
        module_to_num_steps_evicted=by_module,
    )
