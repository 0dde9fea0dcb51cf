"""rllib_evaluate.load and rllib-evaluate, beside RLlib's own env runners and evaluation."""

import importlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rllib_evaluate
from acting import assert_same_actions, command, evaluate, refusal, returns, shake, steer
from PIL import Image
from ray import tune
from ray.rllib._distro import flavour
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from rllib_evaluate import PolicyError, new_stack, video
from scenarios import old_stack_driver, robots
from scenarios.case_table import Case
from scenarios.normalized_worlds import Sliders, tiny
from scenarios.processes import run_python
from scenarios.scored_worlds import Relay, Slider
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

TORCH = flavour.selected() == "torch"
only_torch = pytest.mark.skipif(not TORCH, reason="TensorFlow has no new API stack")
stack = importlib.import_module(f"scenarios.{'new' if TORCH else 'old'}_stack_driver")
MODE = stack.MODES[0]


@pytest.mark.parametrize(
    ("driver", "case"),
    [
        (stack, Case("PPO", MODE, "dict", "dict", lstm=True, filter=True, team=True)),
        (old_stack_driver, Case("SAC", stack.MODES[-1], "float64", "float32", filter=True)),
    ],
    ids=lambda value: getattr(value, "algorithm", ""),
)
def test_an_actor_sends_what_an_env_runner_sends(driver, case, tmp_path):
    with built(driver.config(case)) as algorithm:
        driver.train(algorithm)
        shake(algorithm)
        algorithm.save(str(tmp_path))
        played = driver.play(algorithm, case)
    for agent in case.agents:
        actor = rllib_evaluate.load(tmp_path.as_uri(), agent if case.team else None)
        for _ in range(2):  # The second episode begins as the first did.
            assert_same_actions(
                steer(actor, robots.Robot(case.env_config, agent)), played[agent][1]
            )
    with pytest.raises(PolicyError, match="does not fit"):
        actor.act([1, 2])


class Offset(ConnectorV2):
    """Has a state that it does not get from its constructor."""

    offset = 0

    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            episode.set_observations(
                at_indices=-1, new_data=episode.get_observations(-1) - self.offset
            )
        return batch

    def get_state(self, *_, **__):
        return {"offset": self.offset}

    def set_state(self, state):
        self.offset = state["offset"]


@only_torch
def test_a_users_connector_acts_with_its_state_in_a_long_episode(tmp_path, monkeypatch):
    monkeypatch.setattr(new_stack, "LOOKBACK", 3)
    case = Case("PPO", "torch", "float32", "float32", lstm=True)
    with built(stack.config(case).env_runners(env_to_module_connector=lambda *_: Offset())) as run:
        run.env_runner._env_to_module.connectors[0].offset = 5
        shake(run)
        run.save(str(tmp_path))
        _, actions = stack.play(run, case)[robots.SOLO]
    actor = rllib_evaluate.load(tmp_path)
    assert_same_actions(steer(actor, robots.Robot(case.env_config)), actions)
    assert len(actor._pipelines._episode) <= 3


@only_torch
@pytest.mark.slow
def test_dreamer_acts_although_it_cannot_be_exported(tmp_path):
    import torch

    case = Case("DreamerV3", "torch", "float32", "float32")
    with built(stack.config(case)) as algorithm:
        algorithm.save(str(tmp_path))
        _, actions = stack.play(algorithm, case)[robots.SOLO]
    actor = rllib_evaluate.load(tmp_path)
    act = actor.act
    actor.act = lambda *given: torch.manual_seed(0) and act(*given)
    assert_same_actions(steer(actor, robots.Robot(case.env_config)), actions)


def trained(env, folder):
    """Returns what RLlib's own evaluation earns in episodes with the seeds 7, 8 and 9."""
    seeds = iter(())

    def reset(self, *, seed=None, options=None, reset=Slider.reset):
        return reset(self, seed=next(seeds, seed))

    config = PPOConfig().environment(env, env_config={"steps": 9}).env_runners(num_env_runners=0)
    config.evaluation(
        evaluation_interval=1, evaluation_duration=3, evaluation_config={"explore": False}
    )
    if env is Relay:
        config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    with built(config) as algorithm, pytest.MonkeyPatch.context() as patch:
        shake(algorithm)
        algorithm.save(str(folder))
        patch.setattr(Slider, "reset", reset)
        seeds = iter((7, 8, 9))
        found = algorithm.evaluate()["env_runners"]
    return [found[f"episode_return_{kind}"] for kind in ("min", "mean", "max")]


@pytest.fixture(scope="module")
def slider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slider")
    return folder, trained(Slider, folder)


def summary(printed):
    result = json.loads(printed)
    return pytest.approx(
        [min(result["returns"]), result["mean_return"], max(result["returns"])], 1e-4
    )


def test_the_command_scores_as_rllib_does_and_films(slider, tmp_path):
    folder, expected = slider
    options = ("--episodes", 3, "--seed", 7, "--json", "--video", "my film.gif")
    ran = evaluate(folder, *options, cwd=tmp_path)
    assert ran.returncode == 0 and "Ray instance" not in ran.stderr, ran.stderr
    assert summary(ran.stdout) == expected and json.loads(ran.stdout)["lengths"] == [9] * 3
    (file,) = tmp_path.iterdir()
    film = Image.open(file)
    film.seek(9)
    assert (film.n_frames, film.size, np.max(film.convert("RGB"))) == (10, (15, 9), 180)


def test_agents_who_act_in_turn_score_as_in_rllib(tmp_path):
    expected = trained(Relay, tmp_path)
    _, printed, errors = command(tmp_path, "--episodes", 3, "--seed", 7, "--json")
    assert printed and summary(printed) == expected, errors
    _, alone, _ = command(tmp_path, "--episodes", 3, "--seed", 7, "--json", "--policy", "b")
    assert summary(alone) != expected
    _, printed, _ = command(tmp_path, "--episodes", 2, "--policy", "a", "--env", "Slider-v0")
    assert "Episode 2: return -" in printed and "standard deviation" in printed


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_another_format_goes_through_ffmpeg(slider, tmp_path):
    assert command(slider[0], "--episodes", 1, "--video", tmp_path / "film.mp4")[0] == 0
    assert (tmp_path / "film.mp4").read_bytes()[4:8] == b"ftyp"


def test_bad_input_gets_one_message(slider, tmp_path):
    damaged = shutil.copytree(slider[0], tmp_path / "damaged")
    for file in (*damaged.rglob("module_state.pkl"), *damaged.rglob("policy_state.pkl")):
        file.write_bytes(file.read_bytes()[:50])
    for arguments, error in [
        ([slider[0], "--env", "Nowhere-v0"], "no environment 'Nowhere-v0'"),
        ([slider[0], "--env", "nowhere:Arm-v0"], "needs the module"),
        ([slider[0], "--env", "CartPole-v1"], "trained with the observation space Box(-inf"),
        ([slider[0], "--policy", "other"], "Give --policy one of: default_policy"),
        ([slider[0], "--video", tmp_path / "robot.py"], "must end in .gif"),
        ([damaged], "It is damaged"),
        ([tmp_path / "policy.onnx"], "There is no"),
        (["s3://bucket/checkpoint"], "Copy the files to this machine"),
    ]:
        status, printed, errors = command(*arguments)
        assert (status, printed) == (1, "") and error in errors, errors


def test_a_stopped_trial_acts_from_where_it_would_resume(slider, tmp_path):
    folder, _ = slider
    shutil.copytree(folder, tmp_path / "resume_000003")
    (tmp_path / "resume_000002").mkdir()
    seen = Slider().reset(seed=0)[0]
    expected = rllib_evaluate.load(folder).act(seen)
    np.testing.assert_array_equal(rllib_evaluate.load(tmp_path).act(seen), expected)


def test_the_config_can_be_changed_and_episodes_cut_short(slider):
    def lengths(*options):
        _, printed, errors = command(slider[0], "--episodes", 2, "--json", *options)
        return json.loads(printed)["lengths"], "--max-steps ended 2 of the 2" in errors

    assert lengths("--env-config", '{"steps": 4}') == ([4, 4], False)
    assert lengths("--env-config", '{"unused": 1}', "--max-steps", 9) == ([9, 9], False)
    assert lengths("--env-config", '{"steps": -1}', "--max-steps", 12) == ([12, 12], True)
    assert returns(slider[0], "--max-steps", 4) == returns(
        slider[0], "--env-config", '{"steps": 4}'
    )
    for option, text in [("--env-config", "g=2"), ("--env-config", "[]"), ("--max-steps", 0)]:
        with pytest.raises(SystemExit, match="2"):
            command(slider[0], option, text)
    assert "Check --env-config" in refusal(
        slider[0], "--env", "Pendulum-v1", "--env-config", '{"gravity": 2}'
    )


def test_a_batched_environment_scores_as_its_single_twin(slider, tmp_path):
    expected = returns(slider[0], "--env", "Slider-v0")
    tune.register_env("three sliders", lambda _: Sliders(3))
    for name in ("Sliders-v0", "three sliders"):
        found = returns(slider[0], "--env", name, "--video", tmp_path / "film.gif")
        assert found == pytest.approx(expected) and Image.open(tmp_path / "film.gif").n_frames == 6


@only_torch
@pytest.mark.parametrize("name", ["Sliders-v0", "sliders"])
def test_a_policy_scores_in_the_batched_environment_that_it_trained_in(name, tmp_path):
    tune.register_env("sliders", lambda config: Sliders(**config))
    config = tiny(name, num_envs_per_env_runner=4, gym_env_vectorize_mode="vector_entry_point")
    with built(config.environment(env_config={"steps": 7})) as algorithm:
        shake(algorithm)
        algorithm.save(str(tmp_path))
    twin = returns(tmp_path, "--env", "Slider-v0", "--env-config", '{"steps": 7}')
    assert returns(tmp_path) == pytest.approx(twin)


@only_torch
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_must_be_unpacked(kind, slider, tmp_path):
    assert "Unpack it" in refusal(shutil.make_archive(tmp_path / "run", kind, slider[0]))


@only_torch
def test_a_gif_shows_every_frame_as_it_was(tmp_path):
    random = np.random.default_rng(0)
    frames = [np.zeros((8, 12, 3), np.uint8)]
    for step in range(6):  # A patch of new colours, and once no change at all.
        frames.append(frames[-1].copy())
        frames[-1][step : step + 2, 3:9] = random.integers(256, size=3) if step else 0
    screen = type("Screen", (), {"render": iter(frames).__next__})
    camera = video.Camera(screen, tmp_path)
    for step in range(len(frames)):
        camera.shoot(step)
    camera.write(tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as film:
        assert (film.n_frames, film.info["loop"], film.info["duration"]) == (7, 0, 30)
        for number, frame in enumerate(frames):
            film.seek(number)
            np.testing.assert_array_equal(film.convert("RGB"), frame)


FILMING = """
import sys, numpy as np, psutil
from pathlib import Path
from PIL import Image
from rllib_evaluate.video import Camera

class Screen:
    def render(self):
        return np.full((500, 500, 3), step, np.uint8)

def open_and_measure(file, opened=Image.open):
    sizes.append(psutil.Process().memory_info().rss)
    return opened(file)

camera, sizes, Image.open = Camera(Screen(), Path(sys.argv[1])), [], open_and_measure
for step in range(70):
    camera.shoot(step)
camera.write(Path(sys.argv[1], "film.gif"))
print((sizes[69] - sizes[9]) / 500**2)
"""


@only_torch
def test_a_gif_is_written_without_holding_its_frames(tmp_path):
    assert float(run_python(FILMING, str(tmp_path))) < 20  # Of 60 frames.


def test_python_runs_the_package_as_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "rllib_evaluate", "--help"], text=True)
    assert printed.startswith("usage: rllib-evaluate")
