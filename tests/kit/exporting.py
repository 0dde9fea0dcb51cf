"""Compares an exported file with the actions that an environment receives from RLlib."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import rllib_evaluate
import rllib_export
import tree
from acting import assert_same_actions, shake, steer
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from rllib_evaluate.exported import session_for
from scenarios import robots
from training import built

COMMAND = Path(sys.executable).with_name("rllib-export")
EARLIER = onnx.helper.make_model(onnx.GraphProto(name="earlier")).SerializeToString()
NEEDLESS = {"Constant", "Expand", "Identity", "If", "IsInf", "Shape", "Tile"}

__all__ = ["assert_same_actions", "shake"]


def named(prefix, nested):
    return {".".join([prefix, *map(str, p)]): leaf for p, leaf in tree.flatten_with_path(nested)}


def drive(file, robot):
    """One episode of `robot`, steered by the file as the docs describe it."""
    session = session_for(file)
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
        observation, reward, terminated, truncated, _ = robot.step(actions[-1])
        done = terminated or truncated
    return actions


def types_inside(file):
    graph = onnx.shape_inference.infer_shapes(onnx.load(file)).graph
    inner = {value.type.tensor_type.elem_type for value in graph.value_info}
    return inner | {tensor.data_type for tensor in graph.initializer}


def assert_plain(file):
    left = NEEDLESS & {node.op_type for node in onnx.load(file).graph.node}
    assert not left, left
    assert onnx.TensorProto.UINT8 not in types_inside(file)


def exported_like_rllib(stack, case, folder, config=None, plain=True):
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
        steered = steer(rllib_evaluate.load(report.file), robots.Robot(case.env_config, agent))
        assert_same_actions(steered, found)
        if plain:
            assert_plain(report.file)
    return report


def command(*arguments, **options):
    run = [COMMAND, *map(str, arguments)]
    return subprocess.run(run, capture_output=True, text=True, **options)
