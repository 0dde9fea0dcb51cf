"""The device of Ray Train's workers on a Mac."""

from __future__ import annotations

import ray
import torch
from ray.air._internal.device_manager.cpu import CPUTorchDeviceManager


class MPSTorchDeviceManager(CPUTorchDeviceManager):
    """The GPU of an Apple silicon Mac. Like the CPU, it has no streams."""

    def is_available(self) -> bool:
        return bool(torch.backends.mps.is_available())

    def get_devices(self) -> list[torch.device]:
        return [torch.device("mps", 0) if ray.get_gpu_ids() else torch.device("cpu")]

    def set_device(self, device: torch.device) -> None:
        """There is only one, so there is nothing to select."""


def usable_backend(backend: str, world_size: int) -> str:
    """Gloo in place of NCCL, which is Ray Train's choice for any GPU and which no Mac has."""
    if backend != "nccl" or not torch.backends.mps.is_available():
        return backend
    if world_size > 1:
        raise ValueError(
            f"{world_size} workers cannot train together on an Apple GPU, which has no "
            "collective operations. Set num_workers=1, or use_gpu=False."
        )
    return "gloo"
