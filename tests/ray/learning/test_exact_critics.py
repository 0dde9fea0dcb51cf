"""With the exact critic set by hand, no step has an error. This needs no training."""

import numpy as np
import pytest
import tree
from ray.rllib.core.learner.learner import Learner
from ray.rllib.policy.sample_batch import concat_samples
from ray.rllib.utils.numpy import convert_to_numpy
from scenarios.known_answers import Cell, config_for, torch
from scenarios.solved_tasks import FOR_EVER, GAMMA, SEEN, TASKS
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

DEFAULT, OTHER = ("new", "torch") if torch else ("tf2", "tf")
LINEAR = {"fcnet_hiddens": [len(SEEN)], "fcnet_activation": "linear", "head_fcnet_hiddens": []}


def linear(cell):
    config = config_for(cell)
    if cell.algorithm == "DQN":
        config.training(dueling=False, tau=1.0, **({} if cell.mode == "new" else {"hiddens": []}))
    if cell.mode == "new":
        return config.training(lr=0.0).rl_module(model_config=LINEAR)
    model = {name: value for name, value in LINEAR.items() if name in config.model}
    return config.training(lr=0.0, model=model)


def exact(weights, paths):
    """Hidden layers pass the one-hot observation on, and every head gives its value."""
    values = np.zeros(len(SEEN), np.float32)
    for step in (step for path in paths for step in path):
        values[step.seen] = step.value

    def of(array):
        shape = np.shape(array)
        if shape == (len(SEEN),) * 2:
            return SEEN
        if len(shape) != 2:
            return np.zeros_like(array)
        return np.broadcast_to(values if shape[1] == len(SEEN) else values[:, None], shape).copy()

    return tree.map_structure(of, weights)


def update_with_exact_critic(cell):
    """Each policy's results of one update."""
    task = TASKS[cell.task]
    paths = dict(zip("01", task.paths_of, strict=True)) if cell.team else None
    paths = paths or {"default_policy": task.paths}
    with built(linear(cell)) as algorithm:
        runner = algorithm.env_runner
        if cell.mode != "new":
            for name, policy in runner.policy_map.items():
                policy.set_weights(exact(policy.get_weights(), paths[name]))
                getattr(policy, "update_target", bool)()
            return runner.learn_on_batch(concat_samples([runner.sample() for _ in range(6)]))
        learner = algorithm.learner_group._learner
        for name, module in learner.module.items():
            module.set_state(exact(module.get_state(), paths[name]))
        algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group
        )
        episodes = [episode for _ in range(12) for episode in runner.sample()]
        if (buffer := algorithm.local_replay_buffer) is not None:
            buffer.add(episodes)
            how = {"gamma": GAMMA, "beta": 0.4, "batch_length_T": 0, "sample_episodes": True}
            episodes = buffer.sample(num_items=200, n_step=cell.n_step, **how)
            lengths = {int(episode.get_extra_model_outputs("n_step", 0)) for episode in episodes}
            assert lengths >= {1, 2, 3}, f"Only steps with targets of {lengths} steps were drawn"
        results = Learner.update(learner, episodes=episodes)
        return {name: {k: v.peek() for k, v in results[name].items()} for name in paths}


def assert_v_trace_is_exact(mode):
    for cell in (
        Cell(mode, "IMPALA", "time-limit"),
        Cell(mode, "APPO", "time-limit", ("short-fragments",)),
        Cell(mode, "IMPALA", "one-leaves"),
    ):
        for results in update_with_exact_critic(cell).values():
            loss = results.get("learner_stats", results)["vf_loss"]
            assert abs(loss) < 1e-8, f"{cell} has a value loss of {loss}"


def assert_n_step_is_exact(mode):
    for task, *options in (("time-limit", "3-step"), ("true-end", "7-step", "uniform")):
        cell = Cell(mode, "DQN", task, tuple(options))
        (results,) = update_with_exact_critic(cell).values()
        errors = np.ravel(convert_to_numpy(results["td_error"]))
        assert len(errors) > 10 and abs(errors).max() < 1e-5, f"The targets of {cell} are off"


def test_v_trace_has_no_error_with_the_exact_critic():
    assert_v_trace_is_exact(DEFAULT)


def test_n_step_targets_are_exact_for_every_step():
    assert_n_step_is_exact(DEFAULT)


@pytest.mark.parametrize("check", [assert_v_trace_is_exact, assert_n_step_is_exact])
def test_the_flavours_other_mode(check):
    check(OTHER)


@pytest.mark.skipif(not torch, reason="TensorFlow has no DreamerV3")
def test_dreamer_goes_on_after_a_time_limit_and_its_targets_are_exact():
    """Its world model learns an end from `is_terminated`, and its critic from these targets."""
    from ray.rllib.algorithms.dreamerv3 import DreamerV3Config

    for task, ends in (("time-limit", False), ("true-end", True)):
        config = DreamerV3Config().environment(TASKS[task]).training(model_size="nano", gamma=GAMMA)
        with built(config) as algorithm:
            algorithm.replay_buffer.add(algorithm.env_runner.sample(num_episodes=3))
            batch = algorithm.replay_buffer.sample(batch_size_B=4, batch_length_T=12)
            last = batch["is_first"][:, 1:]  # The step before each new episode.
            assert last.any()
            np.testing.assert_equal(batch["is_terminated"][:, :-1], last & ends)
            targets = algorithm.learner_group._learner._compute_value_targets(
                config=config,
                rewards_t0_to_H_BxT=torch.ones(4, 1),
                intrinsic_rewards_t1_to_H_BxT=None,
                continues_t0_to_H_BxT=torch.tensor([[1.0], [1], [1], [not ends]]),
                value_predictions_t0_to_H_BxT=torch.tensor(
                    [[1 + GAMMA + GAMMA**2], [1 + GAMMA], [1], [9]] if ends else [[FOR_EVER]] * 4
                ),
            )
            wanted = [step.value if ends else FOR_EVER for step in TASKS[task].paths[0]]
            np.testing.assert_allclose(targets.ravel(), wanted, rtol=1e-6)
