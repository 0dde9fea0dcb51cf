"""Checks that import, start and train, judged from what the probes found."""

from __future__ import annotations

import sys
from typing import Any

from . import Check, installation, jetson, memory, worker_template
from .sandbox import TIMED_OUT, probe

# Relative to the largest value. CUDA's TF32 arithmetic alone differs by about 1e-3.
TOLERANCE = 1e-2

STAY_ON_CPU = "Ask for no GPU (num_gpus_per_learner=0, num_gpus=0), and report this output."
FIXES = {
    "ray_import": installation.reinstall_ray(),
    "ray_start": "Close other heavy programs, and check that /tmp is writable and has room.",
    "train_cpu": "Make a fresh environment. If it fails there too, report this output.",
    "train_gpu": STAY_ON_CPU,
}


def checks(framework: str | None, timeout: float) -> list[Check]:
    imported, gpu_trouble = _framework(framework, timeout)
    usable = framework if framework and imported.status == "ok" else "none"
    with_gpu = imported.data.get("gpus") and not gpu_trouble
    found = probe(["ray", usable, "gpu" if with_gpu else "cpu"], timeout)
    ray_gpus = found.stages.get("ray_start", {}).get("gpus", 0)

    results, trouble = [imported], found.trouble
    for stage in FIXES:
        if stage in found.stages:
            results.append(_judge(stage, found.stages[stage]))
        elif stage == "train_gpu" and "train_cpu" in found.stages and not with_gpu:
            results.append(_without_gpu(gpu_trouble, ray_gpus))
        elif trouble:
            results.append(_failed(stage, trouble, _fix_of(stage)))
            trouble = None
        else:
            results.append(Check(stage, "skipped", "an earlier check failed"))
    if gpu_trouble:
        data = {"ray": ray_gpus, "framework": imported.data["gpus"]}
        return [*results, Check("gpus", "skipped", "the GPU cannot compute", data=data)]
    if imported.status == "ok" and "ray_start" in found.stages:
        return [*results, _gpus(ray_gpus, imported.data)]
    return [*results, Check("gpus", "skipped", "an earlier check failed")]


def _fix_of(stage: str) -> str:
    if stage == "train_cpu" and installation.is_wheel():
        complete = installation.install_command(f"ray-rllib-{installation.framework_in_use()}")
        return f"Run {complete}, which adds what is missing, and mend what `pip check` lists."
    if stage == "train_cpu" and (added := installation.from_pip()):
        names = ", ".join(added[:5]) + (" and more" if added[5:] else "")
        return f"pip has installed {names}. Run `pip check`, and reinstall with conda what clashes."
    return FIXES[stage]


def _failed(name: str, trouble: str, otherwise: str) -> Check:
    """A lack of memory or time can stop any stage, and no reinstalling mends it."""
    if "RAY_WORKER_TEMPLATE is" in trouble:
        otherwise = worker_template.FIX
    slow = (
        "On a slow machine, raise --timeout. Otherwise: " if trouble.startswith(TIMED_OUT) else ""
    )
    return Check(name, "failed", trouble, memory.fix_for(trouble) or slow + otherwise)


def _framework(framework: str | None, timeout: float) -> tuple[Check, str | None]:
    """The check of its import, and why its GPU cannot compute, if it reports such a one."""
    if framework is None:
        return Check("framework", "skipped", "none is installed"), None
    found = probe(["framework", framework], timeout)
    if data := found.stages.get("framework"):
        gpu_trouble = found.trouble if data["gpus"] else None
        return Check("framework", "ok", "{name} {version}".format(**data), data=data), gpu_trouble
    fix = installation.repair(framework)
    return _failed("framework", found.trouble or "it ended its process", fix), None


def _without_gpu(trouble: str | None, counted_by_ray: int) -> Check:
    if not trouble:
        return Check("train_gpu", "skipped", "the framework sees no GPU")
    summary = f"the framework reports a GPU that cannot compute ({trouble})"
    cause = "Virtual Macs have such a GPU. " if sys.platform == "darwin" else ""
    fix = jetson.check().fix or cause + STAY_ON_CPU
    # A GPU that Ray does not count is given to no task.
    return Check("train_gpu", "failed" if counted_by_ray else "warning", summary, fix)


def _judge(stage: str, data: dict[str, Any]) -> Check:
    if stage == "train_gpu":
        return _compare(data)
    summary = {
        "ray_import": "Ray {version}",
        "ray_start": "a private cluster ran a task",
        "train_cpu": "one PPO iteration in {seconds:.1f} s",
    }[stage]
    return Check(stage, "ok", summary.format(**data), data=data)


def _compare(data: dict[str, Any]) -> Check:
    if data["difference"] is None or data["difference"] > TOLERANCE:
        summary = f"the GPU's numbers differ from the CPU's, by {data['difference'] or 'NaN'}"
        return Check("train_gpu", "failed", summary, STAY_ON_CPU, data)
    faster = "GPU" if data["gpu_seconds"] < data["cpu_seconds"] else "CPU"
    summary = (
        "matches the CPU to {difference:.0e}; the {faster} was faster on this small "
        "network (GPU {gpu_seconds:.2f} s, CPU {cpu_seconds:.2f} s)"
    ).format(faster=faster, **data)
    return Check("train_gpu", "ok", summary, data={**data, "faster": faster})


def _gpus(seen_by_ray: int, framework: dict[str, Any]) -> Check:
    seen = framework["gpus"]
    summary = f"Ray sees {seen_by_ray}, {framework['name']} sees {seen}"
    data = {"ray": seen_by_ray, "framework": seen}
    if seen == seen_by_ray:
        return Check("gpus", "ok", summary, data=data)
    if seen > seen_by_ray:
        fix = f"Tell Ray: `ray.init(num_gpus={seen})`, or `ray start --num-gpus={seen}`."
    else:
        needs = (
            "macOS 14 for PyTorch, or tensorflow-metal for TensorFlow"
            if sys.platform == "darwin"
            else "a CUDA build of the framework and a matching driver"
        )
        cure = jetson.check().fix or f"The GPU needs {needs}."
        fix = f"{cure} Until then, use `ray.init(num_gpus={seen})`."
    return Check("gpus", "warning", summary, fix, data)
