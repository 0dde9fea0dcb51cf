"""Compares an actor with the actions that an environment receives from RLlib."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tree


def steer(actor, robot):
    """One episode, as the docs describe it."""
    actor.reset()
    (observation, _), reward, done, actions = robot.reset(), 0.0, False, []
    while not done:
        actions.append(actor.act(observation, reward))
        observation, reward, terminated, truncated, _ = robot.step(actions[-1])
        done = terminated or truncated
    return actions


def assert_same_actions(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4)


def shake(algorithm):
    """Fresh weights give nearly the same action for every observation, which would hide faults."""
    random = np.random.default_rng(0)

    def shaken(array):
        if np.ndim(array) == 0 or array.dtype.kind != "f":
            return array
        scale = 0.05 if array.ndim == 1 else 1 / np.sqrt(max(array.size / min(array.shape), 1))
        return (array + random.normal(0, scale, array.shape)).astype(array.dtype)

    if not algorithm.config.enable_rl_module_and_learner:
        algorithm.set_weights(tree.map_structure(shaken, algorithm.get_weights()))
        algorithm.env_runner_group.sync_weights()
        return
    learner = algorithm.learner_group._learner
    for parameter in (p for module in learner.module.values() for p in module.parameters()):
        parameter.data = parameter.new_tensor(shaken(parameter.detach().numpy()))
    learner._weights_seq_no += 1  # An env runner takes only newer weights.
    if group := algorithm.env_runner_group:
        group.sync_weights(from_worker_or_learner_group=algorithm.learner_group, timeout_seconds=60)


def evaluate(*arguments, **options):
    command = [Path(sys.executable).with_name("rllib-evaluate"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def command(*arguments):
    """The same in this process, which has imported RLlib already: status, output and errors."""
    from rllib_evaluate import cli

    printed, errors = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(printed):
        patch.setattr(sys, "argv", ["rllib-evaluate", *map(str, arguments)])
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(sys, "stderr", errors)
        patch.setenv("RAY_ENABLE_AUTO_CONNECT", "1")
        return cli.main(), printed.getvalue(), errors.getvalue()


def returns(*arguments):
    """Of two episodes."""
    status, printed, errors = command(*arguments, "--episodes", 2, "--json")
    assert status == 0, errors
    return json.loads(printed)["returns"]


def refusal(*arguments):
    status, printed, errors = command(*arguments)
    assert (status, printed) == (1, ""), errors
    return errors
