"""Compares an exported file with the actions that an environment receives from RLlib."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import rllib_export
import tree
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from scenarios import robots
from training import built

COMMAND = Path(sys.executable).with_name("rllib-export")


def named(prefix, nested):
    return {".".join([prefix, *map(str, p)]): leaf for p, leaf in tree.flatten_with_path(nested)}


def drive(file, robot):
    """One episode of `robot`, steered by the file as the docs describe it."""
    session = onnxruntime.InferenceSession(file)
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    outputs = [tensor.name for tensor in session.get_outputs()]
    seen, parts = map(get_base_struct_from_space, (robot.observation_space, robot.action_space))
    (observation, _), reward, done, actions = robot.reset(), 0, False, []
    memory = (
        {"state": np.zeros((1, inputs["state"].shape[1]), "float32")} if "state" in inputs else {}
    )
    while not done:
        values = named("obs", observation)
        feed = {name: np.array([values[name]], s.dtype) for name, s in named("obs", seen).items()}
        feed |= {"prev_reward": np.float32([reward])} if "prev_reward" in inputs else {}
        given = dict(zip(outputs, session.run(outputs, feed | memory), strict=True))
        memory = {"state": given.pop("next_state")} if memory else {}
        leaves = named("action", parts)
        assert {n: a.dtype for n, a in given.items()} == {n: s.dtype for n, s in leaves.items()}
        actions.append(tree.unflatten_as(parts, [given[name][0] for name in leaves]))
        observation, reward, done, *_ = robot.step(actions[-1])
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


def exported_like_rllib(stack, case, folder, config=None):
    """Train, export each agent's policy, and compare an episode. Returns the last report."""
    with built(config or stack.config(case)) as algorithm:
        stack.train(algorithm)
        shake(algorithm)
        algorithm.save(str(folder / "checkpoint"))
        played = stack.play(algorithm, case)
    for agent in case.agents:
        policy = agent if case.team else None
        report = rllib_export.export(folder / "checkpoint", folder / "policy.onnx", policy=policy)
        assert report.algorithm == case.algorithm
        found = drive(report.file, robots.Robot(case.env_config, agent))
        assert_same_actions(found, played[agent][1])
    return report


def command(*arguments, **options):
    run = [COMMAND, *map(str, arguments)]
    return subprocess.run(run, capture_output=True, text=True, **options)
