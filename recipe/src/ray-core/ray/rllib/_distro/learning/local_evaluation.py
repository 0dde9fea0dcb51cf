"""Lets `Algorithm.evaluate` play in the driver, with the observation filter that training has."""

from __future__ import annotations

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner


def lacks_an_env(algorithm: Any) -> bool:
    """As it does by default, when all envs are in remote runners and none is for evaluation."""
    config, runner = algorithm.config, algorithm.env_runner
    if algorithm.eval_env_runner_group or config.custom_evaluation_function:
        return False
    if config.enable_env_runner_and_connector_v2:
        needs_one = isinstance(runner, SingleAgentEnvRunner | MultiAgentEnvRunner)
        return runner is None or (needs_one and runner.env is None)
    return algorithm.evaluation_dataset is None and runner.input_reader is None


@contextlib.contextmanager
def own_runner(algorithm: Any) -> Iterator[None]:
    """It is gone afterwards, so that training and checkpoints do not depend on an evaluation."""
    config = algorithm.config.get_evaluation_config_object()
    if config.env is None or not algorithm.env_runner_group:
        raise ValueError(
            "This algorithm has no environment to evaluate in. Build it from a config with "
            "`environment(ENV)` and `evaluation(evaluation_interval=1)`."
        )
    with _keeping_the_random_streams(config.framework_str):
        group = EnvRunnerGroup(
            env_creator=algorithm._get_env_id_and_creator(config.env, config)[1],
            default_policy_class=algorithm.get_default_policy_class(algorithm.config),
            config=config,
            logdir=algorithm.logdir,
            tune_trial_id=algorithm.trial_id,
        )
    try:
        if config.enable_env_runner_and_connector_v2:
            state = copy.deepcopy(_training_pipeline(algorithm).get_state())
            group.local_env_runner._env_to_module.set_state(state)
        algorithm.eval_env_runner_group = group
        yield
    finally:
        algorithm.eval_env_runner_group = None
        group.stop()


@contextlib.contextmanager
def _keeping_the_random_streams(framework: str) -> Iterator[None]:
    """A new runner seeds them, after which training would draw its first numbers again."""
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        if framework == "torch":
            import torch

            restoring.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _training_pipeline(algorithm: Any) -> Any:
    return getattr(algorithm.env_runner, "_env_to_module", algorithm.env_to_module_connector)


def share_filters(algorithm: Any) -> None:
    """RLlib sends the filters' statistics only to remote evaluation runners."""
    group, config = algorithm.eval_env_runner_group, algorithm.evaluation_config
    if not (group and algorithm.env_runner_group) or group.num_remote_env_runners():
        return
    runner = group.local_env_runner
    if not config.enable_env_runner_and_connector_v2:
        if config.update_worker_filter_stats and algorithm.config.observation_filter != "NoFilter":
            runner.sync_filters(runner.filters | algorithm.env_runner.get_filters())
    elif config.broadcast_env_runner_states:
        pipelines = _training_pipeline(algorithm), getattr(runner, "_env_to_module", None)
        for trained, own in zip(*map(_filters_in, pipelines), strict=False):
            agents, state = own.get_state(), copy.deepcopy(trained.get_state())
            own.set_state({agent: state[agent] for agent in agents if agent in state})


def _filters_in(pipeline: Any) -> list[Any]:
    return [it for it in getattr(pipeline, "connectors", ()) if isinstance(it, MeanStdFilter)]
