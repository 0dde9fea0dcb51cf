"""Checks that import, start and train, judged from what the probes found."""

from __future__ import annotations

import sys
from typing import Any

from . import Check
from .sandbox import probe

# Relative to the largest value. CUDA's TF32 arithmetic alone differs by about 1e-3.
TOLERANCE = 1e-2

REINSTALL = "Run `conda install --force-reinstall {}`, or make a fresh environment."
STAY_ON_CPU = "Ask for no GPU (num_gpus_per_learner=0, num_gpus=0), and report this output."
FIXES = {
    "ray_import": REINSTALL.format("ray-core"),
    "ray_start": "Close other heavy programs, and check that /tmp is writable and has room. "
    "On a slow machine, raise --timeout.",
    "train_cpu": "Run `pip check`, and reinstall with conda what pip has replaced. "
    "On a slow machine, raise --timeout.",
    "train_gpu": STAY_ON_CPU,
}


def checks(framework: str | None, timeout: float) -> list[Check]:
    imported = _framework(framework, timeout)
    usable = framework if framework and imported.status == "ok" else "none"
    found = probe(["ray", usable], timeout)
    framework_gpus = imported.data.get("gpus", 0)

    results, trouble = [imported], found.trouble
    for stage in FIXES:
        if stage in found.stages:
            results.append(_judge(stage, found.stages[stage]))
        elif stage == "train_gpu" and "train_cpu" in found.stages and not framework_gpus:
            results.append(Check(stage, "skipped", "the framework sees no GPU"))
        elif trouble:
            results.append(Check(stage, "failed", trouble, FIXES[stage]))
            trouble = None
        else:
            results.append(Check(stage, "skipped", "an earlier check failed"))
    if imported.status == "ok" and "ray_start" in found.stages:
        return [*results, _gpus(found.stages["ray_start"]["gpus"], imported.data)]
    return [*results, Check("gpus", "skipped", "an earlier check failed")]


def _framework(framework: str | None, timeout: float) -> Check:
    if framework is None:
        return Check("framework", "skipped", "none is installed")
    found = probe(["framework", framework], timeout)
    if found.trouble:
        package = "pytorch libtorch" if framework == "torch" else "tensorflow tf-keras"
        return Check("framework", "failed", found.trouble, REINSTALL.format(package))
    data = found.stages["framework"]
    return Check("framework", "ok", "{name} {version}".format(**data), data=data)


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
        fix = f"The GPU needs {needs}. Until then, use `ray.init(num_gpus={seen})`."
    return Check("gpus", "warning", summary, fix, data)
