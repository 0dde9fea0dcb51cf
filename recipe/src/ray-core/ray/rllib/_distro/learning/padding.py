"""Leaves out the steps that only pad a batch, where they would enter a loss or a metric."""

from __future__ import annotations

from typing import Any

import tree
from ray.rllib.utils.framework import try_import_tf, try_import_torch

_, tf, _ = try_import_tf()
torch, _ = try_import_torch()


def count(batch: Any) -> int:
    """The real steps of one module's batch, on the new API stack."""
    return int(batch["loss_mask"].sum()) if "loss_mask" in batch else len(batch)


def masked(batch: Any, *columns: Any) -> Any:
    """The new API stack's columns, with their real steps alone. A constant stays as it is."""
    if "loss_mask" not in batch:
        return columns
    return [column[batch["loss_mask"]] if column.ndim else column for column in columns]


def dropped(policy: Any, batch: Any, *columns: Any) -> Any:
    """The old API stack's columns, with their real steps alone."""
    if not policy.is_recurrent() or batch.get("seq_lens") is None:
        return columns
    lengths = batch["seq_lens"]

    def real(column: Any) -> Any:
        if column.shape == ():  # The value of a policy that has no critic.
            return column
        if policy.framework == "torch":
            mask = (
                torch.arange(len(column) // len(lengths), device=column.device) < lengths[:, None]
            )
            return column[mask.ravel()]
        mask = tf.sequence_mask(lengths, tf.shape(column)[0] // tf.shape(lengths)[0])
        return tf.boolean_mask(column, tf.reshape(mask, [-1]))

    return tree.map_structure(real, columns)


def dropped_by_time(policy: Any, batch: Any, *columns: Any) -> Any:
    """The same for time-major columns, which come back flat."""
    ops = torch if policy.framework == "torch" else tf
    if policy.is_recurrent():
        columns = tuple(c.T if ops is torch else tf.transpose(c) for c in columns)
    return dropped(policy, batch, *(ops.reshape(column, [-1]) for column in columns))


def for_imitation(policy: Any, batch: Any, outputs: Any, model: Any) -> tuple[Any, Any, Any]:
    """The outputs, values and columns that the loss of BC and MARWIL reads."""
    weighs = policy.config["beta"] != 0
    # BC's own models need have no value function, unless they are TensorFlow's.
    values = model.value_function() if weighs or policy.framework != "torch" else None
    if not policy.is_recurrent():
        return outputs, values, batch
    names = ["actions", "advantages"] if weighs else ["actions"]
    outputs, columns = dropped(policy, batch, outputs, {name: batch[name] for name in names})
    return outputs, dropped(policy, batch, values)[0] if weighs else None, columns
