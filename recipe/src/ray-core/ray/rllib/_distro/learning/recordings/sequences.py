"""Lets a recurrent model on the old API stack learn from recorded steps."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import tree
from ray.rllib._distro.learning.recordings import arrays, units
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.framework import try_import_tf, try_import_torch
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.torch_utils import convert_to_torch_tensor


def drop_recorded_states(columns: dict[str, Any], policy: Any) -> None:
    """They are another network's. Attention has no initial state, and cannot do without them."""
    if policy.get_initial_state() or "state_in_0" not in policy.view_requirements:
        for name in list(columns):
            if name.startswith(("state_in_", "state_out_", "seq_lens")):
                del columns[name]


def add_initial_states(columns: dict[str, Any], policy: Any) -> None:
    """Cuts the steps into sequences, each of which starts from the model's initial state."""
    if policy.get_initial_state() and "state_in_0" not in columns:
        ids = columns.get("eps_id", [0] * len(columns["rewards"]))
        _cut(columns, policy, [len(list(run)) for _, run in itertools.groupby(ids)])


def _cut(columns: dict[str, Any], policy: Any, runs: Any) -> None:
    longest = policy.config["model"]["max_seq_len"]
    lengths = [min(longest, n - start) for n in runs for start in range(0, n, longest)]
    columns["seq_lens"] = np.array(lengths, np.int32)
    for i, state in enumerate(policy.get_initial_state()):
        columns[f"state_in_{i}"] = np.stack([state] * len(lengths))
        columns[f"state_out_{i}"] = np.stack([state] * sum(runs))


def with_memory(worker: Any, batch: Any) -> Any:
    """Joins the lines of an episode, and starts each sequence where the one before it ends."""
    config = worker.config
    is_file = isinstance(config.input_, str | list) and config.input_ != "sampler"
    if not (is_file and isinstance(batch, SampleBatch) and len(worker.policy_map) == 1):
        return batch
    (policy,) = worker.policy_map.values()
    if units.setting(config, "input_units") == "stock" or not policy.get_initial_state():
        return batch
    columns, runs = dict(batch), _runs(batch)
    _cut(columns, policy, runs)
    inputs, starts = {"obs": columns["obs"]}, np.cumsum(runs) - runs
    for name in ("action", "reward"):
        if policy.config["model"].get(f"lstm_use_prev_{name}"):
            previous = _previous(columns[f"{name}s"], starts)
            inputs[f"prev_{name}s"] = columns[f"prev_{name}s"] = previous
    longest = policy.config["model"]["max_seq_len"]
    counts = -(-runs // longest)
    states = [columns[f"state_in_{i}"] for i in range(len(policy.get_initial_state()))]
    for later in range(1, counts.max()):
        rows = (np.cumsum(counts) - counts)[counts > later] + later
        steps = starts[counts > later, None] + (later - 1) * longest + np.arange(longest)
        given = arrays.rows(inputs, steps.ravel()), arrays.rows(states, rows - 1)
        lengths = np.full(len(rows), longest, np.int32)
        for column, state in zip(states, _states_after(policy, *given, lengths), strict=True):
            column[rows] = state
    return SampleBatch(columns)


def _runs(batch: Any) -> Any:
    ends = np.zeros(batch.count, bool)
    for name in {"terminateds", "truncateds"} & batch.keys():
        ends |= batch[name].astype(bool)
    if "eps_id" in batch:
        ends[:-1] |= batch["eps_id"][1:] != batch["eps_id"][:-1]
    if "t" in batch:
        ends[:-1] |= batch["t"][1:] <= batch["t"][:-1]
    ends[-1] = True
    return np.diff(np.flatnonzero(ends), prepend=-1)


def _previous(column: Any, starts: Any) -> Any:
    def shifted(values: Any) -> Any:
        found = np.roll(values, 1, axis=0)
        found[starts] = 0
        return found

    return tree.map_structure(shifted, column)


def _states_after(policy: Any, inputs: Any, states: Any, lengths: Any) -> Any:
    if policy.framework == "tf":
        places = [{name: policy._input_dict[name] for name in inputs}, policy._state_inputs]
        feed = zip(tree.flatten(places), tree.flatten([inputs, states]), strict=True)
        run = policy.get_session().run
        return run(policy._state_outputs, {**dict(feed), policy._seq_lens: lengths})

    def forward(inputs: Any, states: Any, lengths: Any) -> Any:
        return policy.model(inputs, states, lengths)[1]

    if policy.framework == "torch":
        with try_import_torch()[0].no_grad():
            given = convert_to_torch_tensor((inputs, states, lengths), policy.device)
            return convert_to_numpy(forward(*given))
    tf = try_import_tf()[1]
    if policy.config["eager_tracing"] and not hasattr(policy, "_traced_states_after"):
        policy._traced_states_after = tf.function(forward, reduce_retracing=True)
    given = convert_to_numpy((inputs, states, lengths))  # It makes float64 into float32.
    traced = getattr(policy, "_traced_states_after", forward)
    return convert_to_numpy(traced(*tree.map_structure(tf.convert_to_tensor, given)))
