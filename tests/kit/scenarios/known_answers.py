"""Trains an algorithm on a solved task, and reads what it has learned.

Each family of algorithms has its settings in a file of its own. They may shrink a network, a batch
or a run, and raise a learning rate. Any other setting needs its reason beside it.
"""

import importlib

import numpy as np
import tree
from ray.rllib.utils.framework import try_import_tf, try_import_torch
from ray.rllib.utils.numpy import convert_to_numpy
from training import built

from scenarios import offline_cells, policy_gradient_cells, replaying_cells
from scenarios.cells import Cell
from scenarios.default_configs import CONTINUOUS, OFFLINE, OLD_STACK
from scenarios.old_stack_driver import wait_for_the_learner
from scenarios.solved_tasks import GAMMA, TASKS

torch, _ = try_import_torch()
if torch:
    torch.set_num_threads(1)

FAMILIES = (policy_gradient_cells, replaying_cells, offline_cells)
ROUNDS = 24  # What was learned is the mean of the last third of them, as Adam never rests.


def config_for(cell: Cell):
    name, options = cell.algorithm, cell.options
    config = getattr(
        importlib.import_module(f"ray.rllib.algorithms.{name.lower()}"), f"{name}Config"
    )()
    config.environment(TASKS[cell.task], env_config=cell.env_config).training(gamma=GAMMA)
    config.debugging(seed=0, log_sys_usage=False).reporting(min_time_s_per_iteration=0)
    config.env_runners(num_env_runners=int("remote" in options))
    config.env_runners(num_envs_per_env_runner=3 if "envs" in options else 1)
    if cell.team:
        config.multi_agent(policies=["0", "1"], policy_mapping_fn=lambda i, *_, **__: str(i))
    if cell.mode == "new":
        heads = {"head_fcnet_hiddens": [], "fusionnet_hiddens": [16]}
        config.rl_module(model_config=cell.model | heads)
        config.learners(num_learners=0, num_gpus_per_learner=int("gpu" in options))
        config.learners(num_aggregator_actors_per_learner=int("aggregator" in options))
    else:
        config.framework(cell.mode).api_stack(**OLD_STACK)
        config.resources(num_gpus=int("gpu" in options))
        config.training(model=cell.model)
    next(family for family in FAMILIES if name in family.ALGORITHMS).configure(cell, config)
    return config


def _answers_of_module(cell, module, path):
    device = next(module.parameters()).device
    assert (device.type != "cpu") == ("gpu" in cell.options)
    batch = {"obs": torch.from_numpy(cell.env.shown[[step.seen for step in path]]).to(device)}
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
    for seen in cell.env.shown[[step.seen for step in path]]:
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
                found.append(_answers_of_module(cell, learner.module[name], path))
            else:
                found.append(_answers_of_policy(cell, algorithm.get_policy(name), path))
    return np.concatenate(found, axis=1)


def learned(cell, config, rounds=ROUNDS):
    """Each step of the best paths, with the value and the greedy action that were learned for it.

    They are in the task's own terms: for a reward scale of 1, and a Box from -1 to 1.
    """
    task, env = TASKS[cell.task], cell.env
    paths_of = (
        dict(zip("01", task.paths_of, strict=True)) if cell.team else {"default_policy": task.paths}
    )
    with built(config) as algorithm:
        answers = []
        for done in range(rounds):
            algorithm.train()
            if done >= rounds * 2 / 3:
                answers.append(_answers(cell, algorithm, paths_of))
        values, actions = np.mean(answers, axis=0)
        if not algorithm.config.normalize_actions:
            actions = env.within_one(actions)
    steps = [step for paths in paths_of.values() for path in paths for step in path]
    return steps, values / env.reward_scale, actions


def assert_best_actions(cell, steps, actions):
    for step, action in zip(steps, actions, strict=True):
        if step.best is None:
            continue
        if cell.box and cell.env.sign_decides:
            good = (action > 0) == step.best
        else:
            wanted, leeway = (step.best - 0.5, 0.25) if cell.box else (step.best, 0.2)
            good = abs(action - wanted) < leeway
        assert good, f"The action at {step} is {action}"


def check(cell, rounds=ROUNDS):
    env = cell.env
    steps, values, actions = learned(cell, config_for(cell), rounds)
    assert_best_actions(cell, steps, actions)
    has_choice = any(step.best is not None for step in steps)
    # A recording's values are those of the policy that made it.
    if not (cell.algorithm == "BC" or (has_choice and cell.algorithm in OFFLINE)):
        # Where there is a choice, some exploring is left, and costs some value.
        tolerance = env.tolerance or (0.12 if has_choice else 0.05)
        np.testing.assert_allclose(
            values, [s.value for s in steps], tolerance, err_msg="The values"
        )
