"""How test_promise.py drives the PyTorch flavour, on RLlib's new API stack."""

import copy
from unittest import mock

import numpy as np
import ordinary
import torch
from gymnasium.spaces import Box
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.numpy import convert_to_numpy

PACKAGE = "ray-rllib-torch"
MODES = ("torch",)


def applies(case):
    return case.algorithm == "PPO" and not case.remote and case.observation != "image"


def refusal(case):
    return None


def needs_flattening(case):
    space = case.observation_space
    return not isinstance(space, Box) or not space.shape


def config(case):
    def connectors(*_, **__):
        flattening = [FlattenObservations(multi_agent=case.team)] * needs_flattening(case)
        return flattening + [MeanStdFilter(multi_agent=case.team)] * case.filter

    model = {"fcnet_hiddens": [8], "conv_filters": [[2, 8, 8]], "use_lstm": case.lstm}
    config = case.base_config().env_runners(env_to_module_connector=connectors)
    config.rl_module(model_config={**model, "lstm_cell_size": 4, "max_seq_len": 4})
    return config.training(train_batch_size_per_learner=32, minibatch_size=16, num_epochs=1)


def train(algorithm):
    algorithm.train()


def filters(algorithm):
    pieces = algorithm.env_runner._env_to_module.connectors
    found = [piece for piece in pieces if isinstance(piece, MeanStdFilter)]
    for piece in found:
        piece.get_state()  # Makes the statistics, if nothing was observed yet.
    return found


def state(algorithm):
    learner = algorithm.learner_group._learner
    optimizers = {name: o.state_dict()["state"] for name, o in learner._named_optimizers.items()}
    found = {
        "weights": learner.module.get_state(),
        "optimizer": convert_to_numpy(optimizers),
        "filter": [
            {
                str(agent): (f.running_stats.n, f.running_stats.mean)
                for agent, f in p._filters.items()
            }
            for p in filters(algorithm)
        ],
        "counters": {"iteration": algorithm.iteration},
    }
    return copy.deepcopy(found)


def statistics(algorithm, case, agent):
    found = filters(algorithm)[0]._filters[agent if case.team else None].running_stats
    return found.mean.ravel(), found.std.ravel()


def play(algorithm, case):
    runner = algorithm.env_runner
    played = {agent: ([], []) for agent in case.agents}
    forward, step = runner.module.forward_inference, ordinary.Robot.step

    def watched_forward(batch, **kwargs):
        for agent in case.agents:
            played[agent][0].append(np.ravel((batch[agent] if case.team else batch)["obs"]))
        return forward(batch, **kwargs)

    def watched_step(robot, action):
        played[robot.agent][1].append(action)
        return step(robot, action)

    for piece in filters(algorithm):
        piece._update_stats = False
    with (
        mock.patch.object(runner.module, "forward_inference", watched_forward),
        mock.patch.object(ordinary.Robot, "step", watched_step),
    ):
        runner.sample(num_episodes=1, explore=False)
    for piece in filters(algorithm):
        piece._update_stats = True
    return {a: tuple(rows[: ordinary.STEPS] for rows in both) for a, both in played.items()}


def batch(algorithm, case):
    return algorithm.env_runner.sample(num_episodes=2)


def update(algorithm, batch):
    torch.manual_seed(0)
    algorithm.learner_group.update(episodes=batch, timesteps={"num_env_steps_sampled_lifetime": 99})


def flatten(space, value):
    episode = SingleAgentEpisode(observations=[value])
    connector = FlattenObservations(space, ordinary.ACTIONS["discrete"])
    connector(rl_module=None, batch={}, episodes=[episode])
    assert episode.get_observations(-1).shape == connector.observation_space.shape
    return episode.get_observations(-1)
