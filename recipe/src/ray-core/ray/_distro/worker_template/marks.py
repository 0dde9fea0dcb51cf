"""Marks the actors that are to be forked, with a variable in their runtime_env.

Whatever an actor submits inherits its runtime_env, and can override a variable but not
remove it. So a marked worker gives an empty mark to tasks and to other people's actors.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from dataclasses import dataclass, field
from typing import Any

import ray
from ray._distro.worker_template import switch
from ray._distro.worker_template.launcher import MARK, folder_of

_TRIAL = "ray.rllib.algorithms.algorithm.Algorithm"
_LEARNER = "ray.rllib.core.learner.learner.Learner"
_HELPERS = {
    _LEARNER,
    "ray.rllib.algorithms.utils.AggregatorActor",
    "ray.rllib.env.env_runner.EnvRunner",
    "ray.rllib.env.env_runner_state_server.EnvRunnerStateServer",
    "ray.rllib.utils.runners.runner.Runner",
}
# Any other field brings another Python, or code that must run before RLlib is imported.
_HARMLESS_FIELDS = {"config", "env_vars", "excludes", "py_modules", "working_dir"}


@dataclass
class _Plan:
    """Which of the actors that this process creates next have company.

    A template costs some memory of its own, so it pays from the second worker on.
    """

    trials: bool = False
    helpers: bool = False
    seeded: bool = False
    idle_workers: dict[str, Any] = field(default_factory=dict)


_plan = _Plan()


def plan_trial(trial: Any, total_trials: int) -> None:
    bundles = trial.placement_group_factory.bundles
    _plan.trials = total_trials > 1 or len(bundles) > 1


def plan_algorithm(config: Any) -> None:
    actors = config.num_env_runners + config.evaluation_num_env_runners
    if config.enable_rl_module_and_learner:
        aggregators = config.num_aggregator_actors_per_learner * (config.num_learners or 1)
        actors += config.num_learners + aggregators
        actors += bool(config.num_env_runners and config.use_env_runner_state_server)
    _plan.helpers = actors > 1 or _is_marked()
    _plan.seeded = config.seed is not None


def for_task(info: str | None) -> str | None:
    """Takes and returns a serialized RuntimeEnvInfo."""
    return _with_variable(info, MARK, "") if _is_marked() else info


def for_actor(info: str | None, cls: type | None, options: dict[str, Any]) -> str | None:
    """An actor in Java or C++ has no class."""
    classes = {f"{base.__module__}.{base.__name__}": base for base in (cls or object).__mro__}
    bases = set(classes)
    own = options["runtime_env"] or {}
    # Tune gives this variable to every trial.
    is_trial = _TRIAL in bases and "PL_DISABLE_FORK" in own.get("env_vars", {})
    if not (is_trial or bases & _HELPERS):
        return for_task(info)

    wanted = switch.override()
    if wanted is None:
        wanted = _plan.trials if is_trial else _plan.helpers
    elif is_trial and not wanted:
        # The trial's node may have been started without the variable.
        info = _with_variable(info, switch.VARIABLE, "0")
    worker = ray._private.worker.global_worker
    fields = {*own, *json.loads(worker.runtime_env or "{}")}
    has_gpu = bool(options["num_gpus"])
    if not wanted or has_gpu or fields - _HARMLESS_FIELDS or not _some_node_forks(worker):
        return for_task(info)
    if any(_is_imported_first(base) for name, base in classes.items() if name not in _HELPERS):
        return for_task(info)

    _end_an_idle_worker(worker)
    job = worker.core_worker.get_job_config()
    mark = {
        "modules": _modules(is_trial, learns=is_trial or _LEARNER in bases),
        "search_path": [*job.py_driver_sys_path, *job.code_search_path],
        # Ray sets OMP_NUM_THREADS to this, and libraries read it when they are imported.
        "threads": max(int(options["num_cpus"] or 1), 1),
        "register_seconds": ray._config.worker_register_timeout_seconds(),
    }
    return _with_variable(info, MARK, json.dumps(mark))


def _is_imported_first(cls: type) -> bool:
    """A worker begins with the module of its class, which may count on coming before PyTorch.

    A class of the script itself, or of a function, travels as a value, after its bases.
    """
    package = cls.__module__.partition(".")[0]
    if package in ("ray", "__main__") or package in sys.stdlib_module_names:
        return False
    return "<locals>" not in cls.__qualname__ and not hasattr(cls, "__ray_actor_class__")


def _end_an_idle_worker(worker: Any) -> None:
    """Ray starts one for each CPU. An ordinary actor would take one over, and a fork does not."""
    import psutil

    raylets = worker.node.all_processes.get(ray._private.ray_constants.PROCESS_TYPE_RAYLET)
    if not raylets:
        return
    if _plan.idle_workers.get("node") != worker.node.node_id:
        count = 0
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(raylets[0].process.pid).children():
                command = " ".join(child.cmdline())
                count += command.startswith("ray::IDLE") or "default_worker.py" in command
        _plan.idle_workers = {"node": worker.node.node_id, "count": count}
    if _plan.idle_workers["count"]:
        _plan.idle_workers["count"] -= 1
        ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_leave).remote()


def _leave() -> None:
    pass


def hidden(runtime_env: str) -> str:
    """A serialized runtime_env as it would be without any mark."""
    if MARK not in runtime_env:
        return runtime_env
    fields = json.loads(runtime_env)
    fields["env_vars"].pop(MARK, None)
    if not fields["env_vars"]:
        del fields["env_vars"]
    return json.dumps(fields, sort_keys=True)


def _modules(is_trial: bool, learns: bool) -> list[str]:
    """What such an actor would import anyway. The user's own code is never among it."""
    from ray.rllib._distro import flavour

    modules = ["ray.rllib.algorithms"]
    if is_trial:
        modules += ["pyarrow.fs"]
    if flavour.selected() == "torch" and (learns or _plan.seeded):
        # PyTorch imports these on making an optimizer, and on becoming deterministic.
        modules += ["torch._dynamo" if learns else "torch._inductor.config"]
    return modules


def _some_node_forks(worker: Any) -> bool:
    """A mark where nothing forks would only keep the actor from an idle worker."""
    if os.path.isdir(folder_of(worker.node.raylet_socket_name)):
        return True
    return any(node["Alive"] and node["NodeID"] != worker.node.node_id for node in ray.nodes())


def _is_marked() -> bool:
    worker = ray._private.worker.global_worker
    return worker.mode == ray.WORKER_MODE and MARK in worker.core_worker.get_current_runtime_env()


def _with_variable(serialized_info: str | None, name: str, value: str) -> str:
    info = json.loads(serialized_info or "{}")
    fields = json.loads(info.get("serializedRuntimeEnv") or "{}")
    fields.setdefault("env_vars", {})[name] = value
    return json.dumps({**info, "serializedRuntimeEnv": json.dumps(fields, sort_keys=True)})
