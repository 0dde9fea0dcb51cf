"""An exported policy on a robot: an emulated Cortex-A53 with onnxruntime, and no RLlib."""

import json

import pytest
from support import ARM, ISOLATED, run

from feedstock import ROOT, emulation

# Leaves the file, each step's observation, and the actions that RLlib sent for them.
TRAIN = """
import json, pathlib
import numpy as np, rllib_export
from scenarios import new_stack_driver as new_stack, robots
from scenarios.case_table import Case
from exporting import named, shake
from training import built

case = Case("PPO", "torch", "dict", "float32", lstm=True, filter=True)
with built(new_stack.config(case)) as algorithm:
    algorithm.train()
    shake(algorithm)
    algorithm.save(str(pathlib.Path("checkpoint").resolve()))
    actions = new_stack.play(algorithm, case)[robots.SOLO][1]
rllib_export.export("checkpoint", "policy.onnx")
for step, observation in enumerate(robots.observations(case.observation)[:-1]):
    np.savez(f"step{step}.npz", **{k: v[None] for k, v in named("obs", observation).items()})
pathlib.Path("sent.json").write_text(json.dumps(np.ravel(actions).tolist()))
"""
ROBOT = """
import glob, json, platform, sys
sys.modules["ray"] = None
import numpy as np, onnxruntime

policy = onnxruntime.InferenceSession("policy.onnx")
state, actions = np.zeros((1, policy.get_inputs()[-1].shape[1]), "float32"), []
for step in sorted(glob.glob("step*.npz")):
    action, state = policy.run(["action", "next_state"], {**np.load(step), "state": state})
    actions += action[0].tolist()
print("RESULT", json.dumps([platform.machine(), actions]))
"""


def test_an_emulated_board_sends_rllibs_actions(workshop, setting_of, tmp_path):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    prefix, variables = setting_of("torch_export")
    run(*ISOLATED, prefix / "bin/python", "-c", TRAIN, cwd=tmp_path, env=variables)

    # PyPI's onnxruntime, where conda-forge's cannot be had.
    core, family = workshop.package(ARM, "ray-core"), workshop.packages(ARM)
    board = workshop.once(
        "board",
        lambda to: workshop.installer(ARM).create_with_pypi(to, core, family, ["onnxruntime"]),
    )
    printed = run(*emulation.emulated([board / "bin/python", "-c", ROBOT]), cwd=tmp_path).stdout
    machine, actions = json.loads(printed.partition("RESULT ")[2])
    assert machine == "aarch64"
    sent = json.loads((tmp_path / "sent.json").read_text())
    assert actions == pytest.approx(sent, abs=1e-4) and len(set(sent)) > 8


@pytest.mark.slow
def test_the_examples_first_command_lines_still_work(setting_of, tmp_path):
    prefix, variables = setting_of("torch_export")

    def python(*arguments):
        command = [*ISOLATED, prefix / "bin/python", *arguments]
        return run(*command, cwd=tmp_path, env=variables).stdout

    runner = ROOT / "examples/run_exported_policy.py"
    python(ROOT / "examples/small_board.py", "policy.pt2")
    assert float(python(runner, "policy.pt2").split()[-1]) > 100

    # As the first release saved it: CartPole, pushed toward the side that the pole falls to.
    save = """
import torch
class Policy(torch.nn.Module):
    def forward(self, seen):
        return (seen[:, 2] + seen[:, 3] > 0).long()
torch.export.save(torch.export.export(Policy(), (torch.zeros(1, 4),)), "earlier.pt2")
"""
    python("-c", save)
    assert float(python(runner, "earlier.pt2").split()[-1]) > 100
