"""A quicker way for a learner's weights to an env runner in the same process."""

from __future__ import annotations

from typing import Any

from ray.rllib._distro.speed import fast_paths
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()


def _paired(source: Any, target: Any, unsent: Any, path: str, pairs: list[Any]) -> bool:
    """Whether every tensor of the target is sent, with the same shape. Adds them to `pairs`."""
    ours, theirs = vars(target), vars(source)
    if ours["_buffers"].keys() != theirs["_buffers"].keys():  # Loading adds or drops a table.
        return False
    for store in ("_parameters", "_buffers"):
        for name, tensor in ours[store].items():
            if tensor is not None:
                new = theirs[store].get(name)
                if new is None or new.shape != tensor.shape or (path + name).startswith(unsent):
                    return False
                pairs.append((tensor, new))
    for name, layer in ours["_modules"].items():
        other = theirs["_modules"].get(name)
        if other is None or not _paired(other, layer, unsent, f"{path}{name}.", pairs):
            return False
    return True


def copied_to_only_runner(runners: Any, learners: Any, modules: Any) -> bool:
    """`EnvRunnerGroup.sync_weights` within one process, without the way through NumPy."""
    runner, learner = runners.local_env_runner, getattr(learners, "_learner", None)
    if learner is None or modules != {DEFAULT_MODULE_ID} or runners.num_remote_workers():
        return False
    if type(runner).__name__ != "SingleAgentEnvRunner":
        return False
    source, target = learner.module.get(DEFAULT_MODULE_ID), runner.module
    skipped = learners, learner, learner.module, runner
    if not fast_paths.applies(skipped, networks=(source, target)):
        return False
    if 0 < learner._weights_seq_no <= runner._weights_seq_no:
        return False
    pairs: list[Any] = []
    unsent = tuple(getattr(source, "get_non_inference_attributes", tuple)())
    if not _paired(source, target, unsent, "", pairs):
        return False
    with torch.no_grad():
        for tensor, new in pairs:
            tensor.copy_(new)
    runner._weights_seq_no = learner._weights_seq_no or runner._weights_seq_no
    return True
