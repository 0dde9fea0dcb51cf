"""An exported policy on a robot with onnxruntime and no RLlib, under emulation."""

import json
import re

import pytest
import virtual_board
from bundling import bundle
from support import ARM, ISOLATED, run

from feedstock.artifacts.environments import Installer
from feedstock.bootstrap import toolchain
from feedstock.bootstrap.process import remove
from feedstock.build import emulation

pytestmark = pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")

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


@pytest.fixture
def exported(workshop):
    """The folder that TRAIN leaves, with the robot's program."""

    def make(folder):
        folder.mkdir()
        prefix, variables = workshop.setting("torch_export")
        run(*ISOLATED, prefix / "bin/python", "-c", TRAIN, cwd=folder, env=variables)
        (folder / "robot.py").write_text(ROBOT)

    return workshop.once("exported", make)


def assert_rllibs_actions(printed, exported):
    machine, actions = json.loads(re.search("RESULT (.*)", printed)[1])
    assert machine == "aarch64"
    sent = json.loads((exported / "sent.json").read_text())
    assert actions == pytest.approx(sent, abs=1e-4) and len(set(sent)) > 8


@pytest.fixture
def arm_wheels(workshop):
    """PyPI's onnxruntime, because not every copy of conda-forge has one for ARM."""

    def make(folder):
        workshop.installer(ARM).add_wheels(folder, ["onnxruntime"])
        python = toolchain.environment("python", [f"python={ARM.python}"]) / "bin/python"
        compile_all = [python, "-m", "compileall", "-q", "--invalidation-mode=checked-hash"]
        for unused in [
            p for name in ("tests", "tools", "transformers") for p in folder.rglob(name)
        ]:
            remove(unused)
        run(*compile_all, folder)

    return workshop.once("arm-wheels", make)


@pytest.mark.slow
def test_a_cortex_a53_sends_rllibs_actions(workshop, exported, arm_wheels):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    specs = [f"python={ARM.python}", "libstdcxx"]
    board = workshop.once("board", lambda to: Installer(ARM, None, workshop.log).create(to, specs))
    robot = ["env", f"PYTHONPATH={arm_wheels}", board / "bin/python", "robot.py"]
    assert_rllibs_actions(run(*emulation.emulated(robot), cwd=exported).stdout, exported)


@pytest.mark.parametrize("pages", ["16k", pytest.param("64k", marks=pytest.mark.slow)])
def test_a_whole_board_installs_a_bundle_and_sends_rllibs_actions(
    exported, arm_wheels, tmp_path, pages
):
    if obstacle := virtual_board.obstacle(pages):
        pytest.skip(obstacle)
    added = ["--add", exported, "--add", arm_wheels]
    specs = [f"python={ARM.python}", "libstdcxx"]
    bundle("linux_aarch64", *specs, *added, "--output", tmp_path / "robot.sh")
    script = """
        echo "pages of $(getconf PAGESIZE), user $(id -u), network $(ls /sys/class/net)"
        sh robot.sh -p robot
        cd robot/files/exported
        PYTHONPATH=../arm-wheels ../../bin/python robot.py
    """
    printed = virtual_board.boot(tmp_path, script, pages)
    assert f"pages of {int(pages[:-1]) << 10}, user 1000, network lo\n" in printed
    assert_rllibs_actions(printed, exported)
