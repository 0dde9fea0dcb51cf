"""How test_promise.py drives the TensorFlow flavour, on RLlib's old API stack."""

import contextlib
import copy
import functools
import itertools
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.models.modelv2 import restore_original_dimensions
from ray.rllib.models.preprocessors import get_preprocessor
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.framework import try_import_tf
from ray.rllib.utils.spaces import space_utils

from scenarios import case_table, robots
from scenarios.default_configs import OLD_STACK

_, tf, _ = try_import_tf()  # None with PyTorch, whose old API stack the export tests drive too.

PACKAGE = "ray-rllib-tf"
MODES = ("tf2", "tf")
OFFLINE = ("BC", "MARWIL", "CQL")
ACTIONS_OF = {"DQN": Discrete, "SAC": Discrete | Box, "CQL": Box}


# Algorithms that share the code between observation and model, and between action and loss.
MODEL_OF = {"DQN": "DQN", "SAC": "SAC", "CQL": "SAC"}
LOSS_OF = {"APPO": "IMPALA", "BC": "MARWIL", "CQL": "SAC"}
# Optimizing the graphs of such tiny networks takes longer than all their training.
UNOPTIMIZED = {"graph_options": {"rewrite_options": {"disable_meta_optimizer": True}}}
ATTENTION = {
    "use_attention": True,
    **{f"attention_{size}": 4 for size in ("dim", "head_dim", "position_wise_mlp_dim")},
    **{f"attention_memory_{window}": 3 for window in ("inference", "training")},
}


def applies(case):
    """TensorFlow is slow to build a policy, so the table keeps only the pairs that meet in code."""
    return bool(refusal(case)) or case in chosen_cases()


def meetings(case):
    model, loss = MODEL_OF.get(case.algorithm), LOSS_OF.get(case.algorithm, case.algorithm)
    options = [name for name in case_table.OPTIONS if getattr(case, name)]
    observation, action = ("observation", case.observation), ("action", case.action)
    return {
        (model, observation),
        (loss, action),
        *((case.mode, other) for other in (case.algorithm, observation, action, *options)),
        *((loss, option, option in options) for option in case_table.OPTIONS),
        *((option, observation) for option in options if option in ("lstm", "filter")),
        *itertools.combinations(options, 2),
    }


@functools.cache
def chosen_cases():
    every = case_table.every_case(SimpleNamespace(PACKAGE=PACKAGE, MODES=MODES, applies=candidate))
    return set(case_table.covering(every, meetings))


def candidate(case):
    costly = case.team or case.remote
    return not refusal(case) and (not costly or case.observation in ("float32", "dict"))


def refusal(case):
    if case.lstm and case.algorithm in ACTIONS_OF:
        return "no recurrent model.*stack observations"
    if case.team and case.algorithm in OFFLINE:
        return "trains one policy.*in a run of its own"
    if not isinstance(case.action_space, ACTIONS_OF.get(case.algorithm, object)):
        return f"not supported for {case.algorithm}. Wrap the environment"
    return None


def config(case):
    model = {"fcnet_hiddens": [8], "use_lstm": case.lstm, "lstm_cell_size": 4, "max_seq_len": 4}
    # The last filter must cover what is left of the image.
    side = 8 if case.observation == "image" else 6
    model["conv_filters"] = [[2, [8, 8], 8], [8, [side, side], 1]]
    config = case.base_config()
    if tf:
        config.framework(tf_session_args={**config.tf_session_args, **UNOPTIMIZED})
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    else:
        config.api_stack(**OLD_STACK).resources(num_gpus=0)
    config.training(model=model, train_batch_size=16)
    config.env_runners(rollout_fragment_length=robots.STEPS)
    config.env_runners(observation_filter="MeanStdFilter" if case.filter else "NoFilter")
    config.reporting(min_sample_timesteps_per_iteration=32, min_train_timesteps_per_iteration=0)
    # Tracing an LSTM is slow, and is the same whatever the network before it observes.
    config.framework(eager_tracing=not case.lstm or isinstance(case.observation_space, Box))
    if case.algorithm == "PPO":
        config.training(minibatch_size=16, num_epochs=1)
    if case.algorithm in ACTIONS_OF:
        config.training(num_steps_sampled_before_learning_starts=0)
        buffer = {} if tf else {"type": "MultiAgentPrioritizedReplayBuffer"}
        config.training(replay_buffer_config={"capacity": 100, **buffer})
    if case.algorithm == "DQN":
        config.training(hiddens=[8], target_network_update_freq=24)
    if case.algorithm in ("SAC", "CQL"):
        config.training(
            policy_model_config=model, q_model_config=model, twin_q=case.action == "float32"
        )
    if case.algorithm in OFFLINE:
        config.offline_data(input_=recording(case))
    return config


def recording(case):
    steps = list(robots.recorded_steps(case.env_config))
    for step in steps:
        for column in ("obs", "new_obs"):
            step[column] = flatten(case.observation_space, step[column])
        if isinstance(case.action_space, Dict | Tuple):
            step["actions"] = space_utils.flatten_to_single_ndarray(step["actions"])
    folder = tempfile.mkdtemp(dir=Path.home())
    writer = JsonWriter(folder)
    for start in range(0, len(steps), robots.STEPS):
        episode = steps[start : start + robots.STEPS]
        writer.write(SampleBatch({key: np.array([s[key] for s in episode]) for key in steps[0]}))
    return [str(file) for file in Path(folder).iterdir()]


def train(algorithm):
    algorithm.train()
    wait_for_the_learner(algorithm)


def wait_for_the_learner(algorithm):
    thread = getattr(algorithm, "_learner_thread", None)
    if thread and thread.ident:
        queues = [thread.inqueue, getattr(thread, "ready_tower_stacks", thread.inqueue)]
        while not all(queue.empty() and queue.not_empty._waiters for queue in queues):
            assert thread.is_alive(), "The learner thread died"
            time.sleep(0.01)
        algorithm.env_runner_group.sync_weights()


def policies(algorithm):
    return dict(sorted(algorithm.env_runner.policy_map.items()))


def filters(policy):
    return [piece for piece in policy.agent_connectors.connectors if hasattr(piece, "filter")]


def training_variables(policy):
    """Found by search, so that whatever a checkpoint forgets shows as a difference."""
    if policy.framework == "tf":
        variables = policy.get_session().graph.get_collection("variables")
        names = {variable.name for variable in policy.variables()}
        return policy.get_session().run({v.name: v for v in variables if v.name not in names})
    found = {}
    for name, value in vars(policy).items():
        for i, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, tf.keras.optimizers.Optimizer) or name == "target_model":
                found[name, i] = [variable.numpy() for variable in item.variables()]
            elif isinstance(item, tf.Variable) and not item.trainable and "func_vars" not in name:
                found[name, i] = item.numpy()
    return found


def state(algorithm):
    counted = ("num_env_steps", "num_agent_steps", "num_target_updates", "last_target_update")
    counters = {
        name: n for name, n in algorithm._counters.items() if name.startswith(counted) and n
    }
    found = {"weights": {}, "optimizer": {}, "filter": {}}
    for name, policy in policies(algorithm).items():
        found["weights"][name] = policy.get_weights()
        found["optimizer"][name] = training_variables(policy)
        stats = [piece.filter.running_stats for piece in filters(policy)]
        found["filter"][name] = [(s.n, s.mean, s.std) for s in stats]
        counters[f"updates of {name}"] = policy.num_grad_updates
    return copy.deepcopy({**found, "counters": {**counters, "iteration": algorithm.iteration}})


def by_key(policy, flat):
    """What a model finds under each key of one observation, laid out as robots.flat()."""
    parts = restore_original_dimensions(np.asarray(flat)[None], policy.observation_space, "numpy")
    return np.concatenate([np.ravel(part) for part in tree.flatten(parts)])


def statistics(algorithm, case, agent):
    policy = algorithm.get_policy(case.policy_of(agent))
    found = filters(policy)[0].filter.running_stats
    return by_key(policy, found.mean), by_key(policy, found.std)


def on_env_runner(algorithm, case, function):
    group = algorithm.env_runner_group
    (result,) = group.foreach_env_runner(function, local_env_runner=not case.remote)
    return result


def play(algorithm, case):
    return on_env_runner(algorithm, case, functools.partial(play_on, case))


def play_on(case, runner):
    inputs, steps = ({agent: [] for agent in case.agents} for _ in range(2))

    def watched_compute(agent, policy, compute, batch, **kwargs):
        inputs[agent].append(by_key(policy, batch["obs"][0]))
        return compute(batch, **{**kwargs, "explore": False})

    def watched_step(robot, action, step=robots.Robot.step):
        steps[robot.agent].append((robot.time, action))
        return step(robot, action)

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(robots.Robot, "step", watched_step))
        for agent in case.agents:
            policy, method = (
                runner.policy_map[case.policy_of(agent)],
                "compute_actions_from_input_dict",
            )
            watched = functools.partial(watched_compute, agent, policy, getattr(policy, method))
            patches.enter_context(mock.patch.object(policy, method, watched))
            for piece in filters(policy):
                patches.enter_context(mock.patch.object(piece, "_is_training", False))
        # An episode may be under way, so take the first one that starts here.
        for _ in range(2):
            runner.sampler.next()
    played = {}
    for agent in case.agents:
        times, actions = zip(*steps[agent], strict=True)
        episode = slice(times.index(0), times.index(0) + robots.STEPS)
        played[agent] = inputs[agent][episode], list(actions[episode])
    return played


def batch(algorithm, case):
    return on_env_runner(algorithm, case, lambda runner: runner.sample()).as_multi_agent()


def update(algorithm, batch):
    for name, policy in policies(algorithm).items():
        with random_numbers_from_the_start(policy):
            policy.learn_on_batch(batch[name])


@contextlib.contextmanager
def random_numbers_from_the_start(policy):
    """The losses of SAC and CQL draw some. In graph mode only a new session starts them anew."""
    if policy.framework == "tf2":
        tf.random.set_seed(policy.config["seed"])  # A traced update has kept that one.
        yield
        return

    def copy_variables(source, target):
        variables = source.graph.get_collection("variables")
        feed = zip((v.initializer.inputs[1] for v in variables), source.run(variables), strict=True)
        target.run([v.initializer for v in variables], dict(feed))

    old = policy.get_session()
    with contextlib.closing(
        tf.compat.v1.Session(graph=old.graph, config=tf.compat.v1.ConfigProto(**UNOPTIMIZED))
    ) as new:
        copy_variables(old, new)
        with mock.patch.object(policy, "_sess", new):
            yield
        copy_variables(new, old)


def flatten(space, value):
    return get_preprocessor(space)(space).transform(value)
