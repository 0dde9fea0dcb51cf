"""Trains an algorithm on a solved task, and reads what it has learned."""

import importlib
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tree
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.framework import try_import_tf, try_import_torch
from ray.rllib.utils.numpy import convert_to_numpy
from training import built

from scenarios.default_configs import CONTINUOUS, OFFLINE, OLD_STACK
from scenarios.old_stack_driver import wait_for_the_learner
from scenarios.solved_tasks import GAMMA, SEEN, TASKS, Pair, recording

torch, _ = try_import_torch()
if torch:
    torch.set_num_threads(1)

REPLAYING = ("DQN", "SAC", "TQC")
ROUNDS = 24  # What was learned is the mean of the last third of them, as Adam never rests.
RATE = 0.01


class Cell(NamedTuple):
    mode: str  # "new" for the new API stack, or else the old one's framework.
    algorithm: str
    task: str
    options: tuple[str, ...] = ()

    def __str__(self):
        return "-".join([*self[:3], *self.options])

    @property
    def box(self):
        return "box" in self.options or (
            self.algorithm in CONTINUOUS and "discrete" not in self.options
        )

    @property
    def lstm(self):
        return "lstm" in self.options or self.task == "memory"

    @property
    def team(self):
        return issubclass(TASKS[self.task], Pair)

    @property
    def n_step(self):
        return next((int(word[0]) for word in self.options if word.endswith("-step")), 1)


def config_for(cell):
    name, options = cell.algorithm, cell.options
    config = getattr(
        importlib.import_module(f"ray.rllib.algorithms.{name.lower()}"), f"{name}Config"
    )()
    config.environment(TASKS[cell.task], env_config={"box": cell.box}).training(gamma=GAMMA)
    config.debugging(seed=0, log_sys_usage=False).reporting(min_time_s_per_iteration=0)
    config.env_runners(num_env_runners=int("remote" in options))
    config.env_runners(num_envs_per_env_runner=3 if "envs" in options else 1)
    if cell.team:
        config.multi_agent(policies=["0", "1"], policy_mapping_fn=lambda i, *_, **__: str(i))
    if name == "PPO":
        config.training(train_batch_size=96, minibatch_size=48, num_epochs=5, lambda_=0.9)
        # RLlib's default gives no gradient to a value that is more than 3.2 off.
        config.training(vf_clip_param=100)
    if name in ("APPO", "IMPALA"):
        config.training(train_batch_size=24, entropy_coeff=0.0, vf_loss_coeff=1.0)
        config.reporting(min_sample_timesteps_per_iteration=240)
    if name in ("PPO", "APPO", "IMPALA"):
        # The time limit comes after 5 steps.
        config.env_runners(rollout_fragment_length=4 if "short-fragments" in options else 8)
    if name == "APPO":
        config.training(target_network_update_freq=1)
    if name in (*REPLAYING, "CQL"):
        config.training(n_step=cell.n_step, tau=0.3, target_network_update_freq=0)
        config.training(num_steps_sampled_before_learning_starts=0 if name == "CQL" else 60)
        config.reporting(min_sample_timesteps_per_iteration=0)
    if name in REPLAYING:
        config.env_runners(rollout_fragment_length=max(cell.n_step, 2))
        config.reporting(
            min_sample_timesteps_per_iteration=14
            * max(cell.n_step, 2)
            * config.num_envs_per_env_runner
        )
    if name in ("SAC", "TQC", "CQL"):
        config.training(initial_alpha=1e-3)  # So that the entropy is worth next to nothing.
    if name == "CQL":
        config.training(bc_iters=0, min_q_weight=0.0 if cell.task == "time-limit" else 0.05)
    if name == "MARWIL":
        config.training(moving_average_sqd_adv_norm_start=0.1)
    return (_for_new_stack if cell.mode == "new" else _for_old_stack)(cell, config)


def _model(cell):
    return {"fcnet_hiddens": [16], "use_lstm": cell.lstm, "lstm_cell_size": 16, "max_seq_len": 4}


def _episodes(cell):
    return recording(TASKS[cell.task], cell.box, expert=cell.algorithm == "BC")


def _for_new_stack(cell, config):
    import pyarrow.parquet

    from scenarios.new_stack_driver import ReadInTheDriver

    name, options = cell.algorithm, cell.options
    config.rl_module(
        model_config=_model(cell) | {"head_fcnet_hiddens": [], "fusionnet_hiddens": [16]}
    )
    config.learners(num_learners=0, num_gpus_per_learner=int("gpu" in options))
    config.learners(num_aggregator_actors_per_learner=int("aggregator" in options))
    if name == "IQL":
        config.training(actor_lr=RATE, critic_lr=RATE, value_lr=RATE, tau=0.3, beta=10.0)
        config.training(target_network_update_freq=0, expectile=0.9)
        config.experimental(_validate_config=False)  # It inherits MARWIL's limit of 1 on beta.
    elif name in CONTINUOUS:
        config.training(lr=None, actor_lr=RATE, critic_lr=RATE, alpha_lr=0.0)
    else:
        config.training(lr=RATE)
    if name == "APPO":  # A queue of batches, each of which is used once.
        config.training(use_circular_buffer=False)
    if "minibatches" in options:
        config.training(minibatch_size=8)
    if name in REPLAYING:
        kind = (
            "EpisodeReplayBuffer"
            if "uniform" in options or cell.lstm
            else "PrioritizedEpisodeReplayBuffer"
        )
        buffer = {"type": f"MultiAgent{kind}" if cell.team else kind, "capacity": 500}
        config.training(replay_buffer_config=buffer | {"alpha": 0.6, "beta": 0.4})
        config.training(train_batch_size_per_learner=24)
    if name == "DQN":
        config.training(epsilon=0.5)
    if name in OFFLINE:
        rows = [
            tree.map_structure(lambda x: np.asarray(x).tolist(), s)
            for e in _episodes(cell)
            for s in e
        ]
        folder = tempfile.mkdtemp(dir=Path.home())
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[:60]), f"{folder}/steps.parquet")
        config.offline_data(input_=folder, offline_data_class=ReadInTheDriver)
        config.offline_data(dataset_num_iters_per_learner=1).training(
            train_batch_size_per_learner=60
        )
        config.reporting(min_train_timesteps_per_iteration=60 * 12)
        env = TASKS[cell.task](config.env_config)
        config.environment(observation_space=env.observation_space, action_space=env.action_space)
    return config


def _for_old_stack(cell, config):
    name = cell.algorithm
    config.framework(cell.mode).api_stack(**OLD_STACK).resources(num_gpus=0).training(
        model=_model(cell)
    )
    if name in ("SAC", "CQL"):
        rates = {"actor_learning_rate": RATE, "critic_learning_rate": RATE}
        config.training(optimization_config=rates | {"entropy_learning_rate": 0.0})
        # So few of their default ReLUs would not fit the reward's curve.
        smooth = _model(cell) | {"fcnet_activation": "tanh"}
        config.training(policy_model_config=smooth, q_model_config=smooth)
    else:
        config.training(lr=RATE)
    if name in ("APPO", "IMPALA"):
        config.training(timeout_s_sampler_manager=60)
        config.reporting(min_train_timesteps_per_iteration=240)
    if name in ("DQN", "SAC", "CQL"):
        kind = "MultiAgent" + ("" if "uniform" in cell.options else "Prioritized") + "ReplayBuffer"
        buffer = {"type": kind, "capacity": 500, "prioritized_replay_eps": 1e-6}
        config.training(replay_buffer_config=buffer, train_batch_size=24)
    if "no-gae" in cell.options:
        config.training(use_gae=False).env_runners(batch_mode="complete_episodes")
    if name == "DQN":
        config.training(hiddens=[16])
        config.env_runners(exploration_config={"initial_epsilon": 0.5, "final_epsilon": 0.5})
    if name in OFFLINE:
        folder = tempfile.mkdtemp(dir=Path.home())
        writer = JsonWriter(folder)
        for episode in _episodes(cell):
            writer.write(
                SampleBatch({key: np.array([s[key] for s in episode]) for key in episode[0]})
            )
        config.offline_data(input_=folder).training(train_batch_size=60)
        config.reporting(min_train_timesteps_per_iteration=60 * 12)
    return config


def _answers_of_module(cell, module, path):
    device = next(module.parameters()).device
    assert (device.type != "cpu") == ("gpu" in cell.options)
    batch = {"obs": torch.from_numpy(SEEN[[step.seen for step in path]]).to(device)}
    if cell.lstm:
        state = tree.map_structure(
            lambda s: torch.as_tensor(s)[None].to(device), module.get_initial_state()
        )
        batch = {"obs": batch["obs"][None], "state_in": state}
    if cell.algorithm == "DQN":
        values, actions = module.compute_q_values(batch)["qf_preds"].max(-1)
    else:
        scores = module.forward_inference(batch)
        kind = module.get_inference_action_dist_cls()
        actions = scores.get("actions")
        if actions is None:
            actions = kind.from_logits(scores["action_dist_inputs"]).to_deterministic().sample()
        if cell.algorithm == "BC":
            values = torch.zeros(len(path))
        elif cell.algorithm == "TQC":
            values = (
                module.compute_q_values(batch | {"actions": actions}).reshape(len(path), -1).mean(1)
            )
        elif cell.algorithm in CONTINUOUS:
            values = module.compute_q_values(batch | {"actions": actions})
            values = values if cell.box else values.max(-1)[0]
        else:
            values = module.compute_values(batch)
    return [np.ravel(part.detach().cpu().numpy()) for part in (values, actions)]


def _q_in_tensorflow(policy, seen, action):
    if not (session := policy.get_session()):
        return policy.model.get_q_values(seen[None], action[None])[0].numpy().item()
    with session.graph.as_default():
        tf1 = try_import_tf()[0]
        q, _ = policy.model.get_q_values(tf1.constant(seen[None]), tf1.constant(action[None]))
        return session.run(q).item()


def _answers_of_policy(cell, policy, path):
    state, values, actions = policy.get_initial_state(), [], []
    for seen in SEEN[[step.seen for step in path]]:
        action, state, extra = policy.compute_single_action(seen, state, explore=False)
        if cell.algorithm == "CQL" and cell.mode != "torch":
            values.append(_q_in_tensorflow(policy, seen, action))
        elif cell.algorithm in ("DQN", "SAC", "CQL"):
            # With no reward and no future, the error is Q.
            zero, one = np.float32([0]), np.float32([1])
            step = seen[None], np.array([action]), zero, seen[None], np.array([True]), one
            before = dict(vars(policy))
            values.append(abs(convert_to_numpy(policy.compute_td_error(*step))).item())
            vars(policy).update(before)  # In graph mode, it replaces what training fetches.
        else:
            values.append(
                extra["vf_preds"] if "vf_preds" in extra else policy._value(obs=seen[None])
            )
        actions.append(np.ravel(action)[0])
    return [np.ravel(values), actions]


def _answers(cell, algorithm, paths_of):
    """The values and the greedy actions along every best path, in one row each."""
    found = []
    if cell.mode != "new":
        wait_for_the_learner(algorithm)
    for name, paths in paths_of.items():
        for path in paths:
            if cell.mode == "new":
                learner = algorithm.learner_group._learner
                if cell.algorithm in ("APPO", "IMPALA") and "gpu" not in cell.options:
                    learner._learner_thread_in_queue.join()
                found.append(_answers_of_module(cell, learner.module[name], path))
            else:
                found.append(_answers_of_policy(cell, algorithm.get_policy(name), path))
    return np.concatenate(found, axis=1)


def check(cell):
    task = TASKS[cell.task]
    paths_of = (
        dict(zip("01", task.paths_of, strict=True)) if cell.team else {"default_policy": task.paths}
    )
    with built(config_for(cell)) as algorithm:
        learned = []
        for done in range(ROUNDS):
            algorithm.train()
            if done >= ROUNDS * 2 / 3:
                learned.append(_answers(cell, algorithm, paths_of))
    values, actions = np.mean(learned, axis=0)
    steps = [step for paths in paths_of.values() for path in paths for step in path]
    for step, action in zip(steps, actions, strict=True):
        if step.best is not None:
            wanted, leeway = (step.best - 0.5, 0.25) if cell.box else (step.best, 0.2)
            good = (
                action > 0 if cell.box and cell.task == "delayed" else abs(action - wanted) < leeway
            )
            assert good, f"The action at {step} is {action}"
    has_choice = any(step.best is not None for step in steps)
    # A recording's values are those of the policy that made it.
    if not (cell.algorithm == "BC" or (has_choice and cell.algorithm in OFFLINE)):
        # Where there is a choice, some exploring is left, and costs some value.
        tolerance = 0.12 if has_choice else 0.05
        np.testing.assert_allclose(
            values, [s.value for s in steps], tolerance, err_msg="The values"
        )
