"""What RLlib needs to know about the one GPU of an Apple silicon Mac."""

from __future__ import annotations

import os
from typing import Any

import ray
from ray._private.accelerators.apple_gpu import AppleGPUAcceleratorManager
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()


def mps_available() -> bool:
    return torch is not None and torch.backends.mps.is_available()


def torch_gpus() -> list[Any]:
    """The GPUs that PyTorch can use in this process."""
    if mps_available():
        return [torch.device("mps", 0)]
    return [torch.device("cuda", i) for i in range(torch.cuda.device_count())]


def is_mps(device: Any) -> bool:
    return getattr(device, "type", None) == "mps"


def to_device(data: Any, device: Any, dtype: Any = None) -> Any:
    """`torch.tensor(...)`, but float32 for float64 on MPS, which has no float64."""
    tensor = torch.tensor(data, dtype=dtype)
    if is_mps(device) and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device)


def lacks_operation(error: Exception) -> bool:
    """Whether `error` is PyTorch's advice on an operation that MPS does not have."""
    return isinstance(error, NotImplementedError) and "MPS" in str(error)


def validate(config: Any) -> None:
    """Refuses GPU requests that a Mac cannot meet, before they crash or stay pending."""
    if not AppleGPUAcceleratorManager._is_apple_silicon() or config._fake_gpus:
        return
    requests = _requests(config)
    available = gpus_of_this_mac() if requests else None
    if available is None:
        return
    asked = ", ".join(f"{name}={gpus} (x{count})" for name, gpus, count in requests)

    if config.framework_str == "torch" and not mps_available():
        cause = (
            "MPS is not available, as happens below macOS 14. Update macOS"
            if torch.backends.mps.is_built()
            else "this PyTorch was built without MPS. Install conda-forge's pytorch"
        )
        config._value_error(f"The config has {asked}, but {cause}, or ask for no GPU.")
    if config.enable_rl_module_and_learner and config.num_gpus_per_learner:
        _validate_learners(config)
    if config.evaluation_parallel_to_training and _trains_on_mps_here(config):
        config._value_error(
            "evaluation_parallel_to_training would use the Apple GPU from two threads. "
            "Set it to False, or on the new API stack set num_learners=1."
        )
    if not available:
        config._value_error(
            f"The config has {asked}, but Ray counts no GPU on this Mac. If it has one, "
            "start Ray with `ray.init(num_gpus=1)` or `ray start --num-gpus=1`. "
            "Otherwise ask for no GPU."
        )
    total = sum(gpus * count for _, gpus, count in requests)
    if total > available + 1e-6 or any(gpus > 1 for _, gpus, _ in requests):
        config._value_error(
            f"The config has {asked}. A Mac has one GPU, and Ray was given "
            f"{available:g}. Share it by fractions that add up to at most 1, such as "
            "0.5 for training and 0.25 for each of two env runners."
        )


def _validate_learners(config: Any) -> None:
    if config.num_learners > 1:
        config._value_error(
            f"num_learners={config.num_learners} cannot share an Apple GPU, which has "
            "no collective operations. Set num_learners to 0 or 1, or set "
            "num_gpus_per_learner=0."
        )
    if config.local_gpu_idx != 0:
        config._value_error("A Mac has one GPU. Set local_gpu_idx=0.")


def _trains_on_mps_here(config: Any) -> bool:
    if config.enable_rl_module_and_learner:
        return bool(config.num_gpus_per_learner > 0 and config.num_learners == 0)
    return bool(config.num_gpus > 0 and config.framework_str == "torch")


def _requests(config: Any) -> list[tuple[str, float, int]]:
    """The setting, the GPUs for each process and the processes, of each request."""
    if config.enable_rl_module_and_learner:
        learners = config.num_learners or 1
        requests = [("num_gpus_per_learner", config.num_gpus_per_learner, learners)]
    else:
        requests = [("num_gpus", config.num_gpus, 1)]
    per_runner = config.num_gpus_per_env_runner
    evaluation = config.evaluation_config or {}
    requests.append(("num_gpus_per_env_runner", per_runner, config.num_env_runners))
    if not config.in_evaluation:
        requests.append(
            (
                "evaluation's num_gpus_per_env_runner",
                evaluation.get("num_gpus_per_env_runner", per_runner),
                config.evaluation_num_env_runners,
            )
        )
    return [request for request in requests if request[1] and request[2]]


def gpus_of_this_mac() -> float | None:
    """The GPUs that Ray counts here, or None if other machines may supply some."""
    if not ray.is_initialized():
        return None if os.environ.get("RAY_ADDRESS", "local") != "local" else 1
    if ray.util.client.ray.is_connected():
        return None
    here = ray.get_runtime_context().get_node_id()
    gpus = {
        node["NodeID"]: node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"]
    }
    local = gpus.pop(here, 0)
    return None if any(gpus.values()) else local
