"""How test_promise.py drives the PyTorch flavour, on RLlib's new API stack."""

import copy
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet
import torch
import tree
from gymnasium.spaces import Box, Discrete, Space
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.compression import pack
from ray.rllib.utils.numpy import convert_to_numpy

from scenarios import robots
from scenarios.default_configs import CONTINUOUS, OFFLINE

PACKAGE = "ray-rllib-torch"
MODES = ("torch",)
REPLAYING = {"DQN", "SAC", "TQC"}
ASYNCHRONOUS = {"APPO", "IMPALA"}
ACTIONS = {"DQN": Discrete, "SAC": (Box, Discrete), "DreamerV3": (Box, Discrete)}
ACTIONS |= dict.fromkeys(("TQC", "CQL", "IQL"), Box)
LIFETIME = "num_env_steps_sampled_lifetime"

torch.set_num_threads(1)  # For networks this small, more threads only wait for each other.


def applies(case):
    if case.algorithm == "DreamerV3" and case.lstm:  # It is always recurrent.
        return False
    # Offline there are no env runners that sample for training.
    return not (case.algorithm in OFFLINE and case.remote)


def refusal(case):
    name, actions = case.algorithm, case.action_space
    if case.team and name == "DreamerV3":
        return "does NOT support multi-agent"
    if case.team and name in OFFLINE:
        return "Train one policy at a time"
    if case.team and case.lstm and name == "DQN":
        return "Set use_lstm=False, or use PPO"
    if not isinstance(actions, ACTIONS.get(name, Space)):
        return f"{name} needs a (Box|Discrete).* action space.*ActionWrapper"
    if case.lstm and name in CONTINUOUS:
        return "Set use_lstm=False.*FrameStackObservation"
    return None


def recording(case):
    packed = ("obs", "new_obs", "actions")
    steps = robots.recorded_steps(case.env_config)
    rows = [{**step, **{name: pack(step[name]) for name in packed}} for step in steps]
    folder = tempfile.mkdtemp(dir=Path.home())
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), f"{folder}/steps.parquet")
    return {"input_": folder, "input_compress_columns": list(packed)}


def config(case):
    space = case.observation_space
    flattened = not isinstance(space, Box) or not space.shape

    def connectors(*_, **__):
        flattening = [FlattenObservations(multi_agent=case.team)] * flattened
        return flattening + [MeanStdFilter(multi_agent=case.team)] * case.filter

    config = case.base_config().env_runners(env_to_module_connector=connectors)
    config.learners(num_learners=0).reporting(min_sample_timesteps_per_iteration=0)
    if case.algorithm == "DreamerV3":
        config.training(model_size="nano", batch_size_B=2, batch_length_T=8, horizon_H=2)
        config.env_runners(rollout_fragment_length=16).training(training_ratio=1)
        return config

    model = {"fcnet_hiddens": [8], "head_fcnet_hiddens": [8], "fusionnet_hiddens": [8]}
    model |= {"conv_filters": [[2, 8, 8]], "lstm_cell_size": 4, "max_seq_len": 4}
    config.rl_module(model_config={**model, "use_lstm": case.lstm})
    config.training(train_batch_size_per_learner=16)
    if case.algorithm in OFFLINE:
        config.offline_data(**recording(case))
        config.reporting(min_train_timesteps_per_iteration=0)
        config.evaluation(evaluation_interval=1000, evaluation_num_env_runners=0)
    else:
        config.env_runners(rollout_fragment_length=16)
    if case.algorithm == "PPO":
        config.training(minibatch_size=8, num_epochs=1, entropy_coeff=[[0, 0.5], [32, 0.0]])
    if case.algorithm == "APPO":
        config.training(use_circular_buffer=False)  # Only a plain queue can be waited for.
    if case.algorithm in REPLAYING:
        config.training(num_steps_sampled_before_learning_starts=0)
        if case.team:
            several = {"type": "MultiAgentPrioritizedEpisodeReplayBuffer"}
            config.training(replay_buffer_config=config.replay_buffer_config | several)
        elif case.lstm:
            config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})
    return config


def learner_of(algorithm):
    return algorithm.learner_group._learner


def train(algorithm):
    """Also keeps the last batch that the learner was given."""
    learner = learner_of(algorithm)
    make = learner._make_batch_if_necessary

    def make_and_keep(training_data):
        made = make(training_data=training_data)
        algorithm.last_batch = copy.deepcopy(made)
        return made

    with mock.patch.object(learner, "_make_batch_if_necessary", make_and_keep):
        algorithm.train()
        if type(algorithm).__name__ in ASYNCHRONOUS:
            # These merge their env runners' filters only after several updates.
            while any(not count for count, *_ in filter_statistics(algorithm.env_runner).values()):
                algorithm.train()
            learner._learner_thread_in_queue.join()


def on_the_runner(algorithm, function):
    """On the env runner that steps an environment."""
    if algorithm.config.is_offline:
        algorithm.eval_env_runner.set_state({"rl_module": algorithm.get_module().get_state()})
        return function(algorithm.eval_env_runner)
    local = not algorithm.config.num_env_runners
    (result,) = algorithm.env_runner_group.foreach_env_runner(function, local_env_runner=local)
    return result


def filter_of(runner):
    found = [p for p in runner._env_to_module.connectors if isinstance(p, MeanStdFilter)]
    return found[0] if found else None


def filter_statistics(runner):
    if not (piece := filter_of(runner)):
        return {}
    piece.get_state()  # Makes the statistics, if nothing was observed yet.
    stats = {agent or robots.SOLO: f.running_stats for agent, f in piece._filters.items()}
    return {agent: (s.n, s.mean.ravel(), s.std.ravel()) for agent, s in stats.items()}


def state(algorithm):
    learner = learner_of(algorithm)
    optimizers = {name: o.state_dict()["state"] for name, o in learner._named_optimizers.items()}
    # Whatever else a learner keeps for each module, whether or not a checkpoint knows of it.
    adapted = {
        name: {module: values[module] for module in learner.module.keys()}  # noqa: SIM118
        for name, values in vars(learner).items()
        if getattr(values, "default_factory", None) and name.startswith(("curr", "mov", "last"))
    }
    peek, runner = algorithm.metrics.peek, algorithm.env_runner or algorithm.eval_env_runner
    found = {
        "weights": learner.module.get_state(),
        "optimizer": convert_to_numpy([optimizers, adapted]),
        "filter": filter_statistics(runner) if runner else {},
        "counters": {
            "iteration": algorithm.iteration,
            "sampled": peek(("env_runners", LIFETIME), default=0),
            "trained": peek(
                ("learners", "__all_modules__", "num_env_steps_trained_lifetime"), default=0
            ),
            "updates": learner._weights_seq_no,
        },
    }
    return copy.deepcopy(found)


def statistics(algorithm, case, agent):
    return on_the_runner(algorithm, filter_statistics)[agent][1:]


def play(algorithm, case):
    # An asynchronous algorithm's runners lag behind its learner.
    if case.algorithm in ASYNCHRONOUS and hasattr(algorithm, "last_batch"):
        group = algorithm.env_runner_group
        group.foreach_env_runner(lambda _: None)
        group.sync_weights(from_worker_or_learner_group=algorithm.learner_group)
        central = algorithm.env_runner._env_to_module.get_state()
        group.foreach_env_runner(lambda runner: runner._env_to_module.set_state(central))
    learned = learner_of(algorithm).module.get_state()
    learned = dict(tree.flatten_with_path(learned if case.team else learned["default_policy"]))
    acting = on_the_runner(algorithm, lambda runner: runner.module.get_state())
    for path, weights in tree.flatten_with_path(acting):
        if not path[-1].startswith(("vf.", "encoder.critic")):  # These are never sent.
            np.testing.assert_array_equal(weights, learned[path], f"The env runner's {path}")
    return on_the_runner(algorithm, lambda runner: watched_episode(runner, case))


def watched_episode(runner, case):
    played = {agent: ([], []) for agent in case.agents}
    forward, step = runner.module.forward_inference, robots.Robot.step

    def watched_forward(batch, **kwargs):
        for agent in case.agents:
            played[agent][0].append(np.ravel((batch[agent] if case.team else batch)["obs"]))
        torch.manual_seed(0)  # DreamerV3 samples its latent state even when it does not explore.
        return forward(batch, **kwargs)

    def watched_step(robot, action):
        played[robot.agent][1].append(action)
        return step(robot, action)

    with (
        mock.patch.object(runner.module, "forward_inference", watched_forward),
        mock.patch.object(robots.Robot, "step", watched_step),
        mock.patch.object(filter_of(runner) or mock.Mock(), "_update_stats", False),
    ):
        runner.sample(num_episodes=1, explore=False)
    return {a: tuple(rows[: robots.STEPS] for rows in both) for a, both in played.items()}


def batch(algorithm, case):
    """The last one of training, whose observations are checked on the way."""
    for agent in case.agents if not case.filter else ():
        columns = algorithm.last_batch[case.policy_of(agent)]
        script = robots.observations(case.observation, agent)
        given = np.array([robots.flat(case.observation_space, seen) for seen in script])
        for name in {"obs", "new_obs"} & set(columns):
            rows = convert_to_numpy(columns[name]).reshape(-1, given.shape[1])
            if case.lstm:
                rows = rows[rows.any(axis=1)]  # The others pad a sequence.
            assert all(np.isclose(row, given).all(axis=1).any() for row in rows), (name, rows)
    return algorithm.last_batch


def update(algorithm, batch):
    for module in learner_of(algorithm).module.values():
        module.is_stateful()  # DreamerV3's first answer takes random numbers.
    torch.manual_seed(0)
    np.random.seed(0)
    steps = algorithm.metrics.peek(("env_runners", LIFETIME), default=0)
    # The base class's method, which is what the thread of IMPALA and APPO calls too.
    Learner.update(learner_of(algorithm), batch=batch, timesteps={LIFETIME: steps + 1})


def flatten(space, value):
    episode = SingleAgentEpisode(observations=[value])
    connector = FlattenObservations(space, robots.ACTIONS["discrete"])
    connector(rl_module=None, batch={}, episodes=[episode])
    assert episode.get_observations(-1).shape == connector.observation_space.shape
    return episode.get_observations(-1)
