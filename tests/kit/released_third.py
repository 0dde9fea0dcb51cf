"""What the packages of 2.61.0 build 29 (commit 3d6b5be) stored, in tests/data/checkpoints/.

To write an archive, run this file under recipe/tests/isolated.py with the Python of an
environment that holds a flavour and ray-rllib-export from that release.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from training import built

FOLDER = Path(__file__).parents[1] / "data" / "checkpoints"
PICTURES = np.random.RandomState(0).randint(256, size=(4, 10, 10, 3)).astype(np.uint8)
POLES = np.random.RandomState(0).normal(size=(8, 4)).astype(np.float32)


class Camera(gym.Env):
    observation_space = gym.spaces.Box(0, 255, PICTURES.shape[1:], np.uint8)
    action_space = gym.spaces.Box(2, 5, (2,))

    def __init__(self, config=None):
        self.time = 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return PICTURES[0], {}

    def step(self, action):
        self.time += 1
        return PICTURES[self.time], float(np.sum(action)), self.time == 3, False, {}


def never_left(*arguments, **options):
    from ray.rllib.algorithms.dqn.dqn_tf_policy import get_distribution_inputs_and_class

    values, *rest = get_distribution_inputs_and_class(*arguments, **options)
    return values + np.float32([[-100, 0]]), *rest


def camera_actions(source):
    import rllib_evaluate

    actor = rllib_evaluate.load(source)
    return [actor.act(picture).tolist() for picture in PICTURES]


def replayed(algorithm):
    """Every stored step, and the first draw."""
    buffer = algorithm.local_replay_buffer
    buffer.rng = np.random.default_rng(0)
    drawn = buffer.sample(8, n_step=1, beta=0.4, gamma=0.9)
    return {
        "steps": buffer.get_num_timesteps(),
        "drawn": [np.ravel(step.get_observations()).tolist() for step in drawn],
        "weights": [float(step.get_extra_model_outputs("weights", -1)) for step in drawn],
        "episodes": [np.ravel(episode.get_observations()).tolist() for episode in buffer.episodes],
    }


def q_values(policy):
    return policy.compute_actions(POLES, explore=False)[2]["action_dist_inputs"].tolist()


def camera_config():
    camera = PPOConfig().environment(Camera).env_runners(num_env_runners=0).debugging(seed=0)
    camera.rl_module(model_config={"conv_filters": [[2, 4, 3]], "head_fcnet_hiddens": [2]})
    return camera.training(train_batch_size=16, minibatch_size=16, num_epochs=1)


def write_torch(folder):
    import rllib_export

    with built(camera_config()) as algorithm:
        algorithm.train()
        algorithm.save(str(folder / "camera"))
    rllib_export.export(folder / "camera", folder / "camera.onnx")

    replay = DQNConfig().environment("CartPole-v1").debugging(seed=0)
    replay.rl_module(model_config={"fcnet_hiddens": [2], "head_fcnet_hiddens": [2]})
    replay.training(store_buffer_in_checkpoints=True, num_steps_sampled_before_learning_starts=20)
    replay.training(replay_buffer_config={"capacity": 64}, train_batch_size_per_learner=4)
    replay.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=100)
    with built(replay) as algorithm:
        algorithm.train()
        algorithm.save(str(folder / "replay"))
        return {"camera": camera_actions(folder / "camera"), "replay": replayed(algorithm)}


def write_tf(folder):
    from ray.rllib.algorithms.dqn.dqn_tf_policy import DQNTFPolicy
    from ray.rllib.evaluation.rollout_worker import RolloutWorker

    config = DQNConfig().training(model={"fcnet_hiddens": [3]}, hiddens=[3]).debugging(seed=0)
    policy = RolloutWorker(
        env_creator=lambda _: gym.make("CartPole-v1"),
        config=config,
        default_policy_class=DQNTFPolicy.with_updates(action_distribution_fn=never_left),
    ).get_policy()
    policy.export_checkpoint(str(folder / "with-updates"))
    return {"with-updates": q_values(policy)}


def unpack(flavour, folder):
    """Returns what that release computed from the files."""
    with tarfile.open(FOLDER / f"{flavour}-3d6b5be.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def write(flavour):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        expected = {"torch": write_torch, "tf": write_tf}[flavour](folder)
        (folder / "expected.json").write_text(json.dumps(expected))
        # Leave no path of the writing machine. Pickled code names its file, and a length.
        for file in (*folder.rglob("*.pkl"), *folder.rglob("*.json")):
            content = file.read_bytes()
            for path in map(os.fsencode, (sys.prefix, scratch, Path.home())):
                content = content.replace(path, b"_" * len(path))
            file.write_bytes(content)
        with tarfile.open(FOLDER / f"{flavour}-3d6b5be.tar.xz", "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    import released_third  # So that the checkpoints name what is here, rather than hold its code.

    released_third.write(sys.argv[1])
