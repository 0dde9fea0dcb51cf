"""A valve to demonstrate on, and the ways in which users and RLlib record it."""

import contextlib
import importlib
import tempfile
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import tree
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from scenarios.default_configs import CONTINUOUS, OLD_STACK

# The flavour's usual mode comes first. "new" is the new API stack.
MODES = ("new", "torch") if find_spec("torch") else ("tf2", "tf")
OLD_MODE = "torch" if find_spec("torch") else "tf2"
PLACES = (9.0, 11.0)


class Valve(gym.Env):
    """It shows one of two places at random, and keeps a log of all that it gave and received."""

    observation_space, action_space = gym.spaces.Box(-20, 30, (1,)), gym.spaces.Box(0, 100, (1,))
    log = []  # noqa: RUF012

    def __init__(self, config=None):
        self.places = (config or {}).get("places", PLACES)

    def look(self):
        self.seen = np.float32([self.np_random.choice(self.places)])
        return self.seen.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        before, reward = self.seen, 5.0 - abs(float(action[0]) - 50) / 100
        self.log.append((before[0], action[0], reward, self.look()[0]))
        return self.seen.copy(), reward, self.time == 5, False, {}


def config_for(mode, name, hiddens=(16,), filtered=False, **model):
    module = importlib.import_module(f"ray.rllib.algorithms.{name.lower()}")
    config = getattr(module, f"{name}Config")().debugging(seed=0, log_sys_usage=False)
    config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=0)
    config.environment(
        Valve, observation_space=Valve.observation_space, action_space=Valve.action_space
    )
    model |= {"fcnet_hiddens": list(hiddens)}
    if mode == "new":
        from ray.rllib.connectors.env_to_module import MeanStdFilter

        if filtered:
            config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
        heads = {"head_fcnet_hiddens": [], "fusionnet_hiddens": [16]}
        return config.rl_module(model_config=model | heads)
    config.framework(mode).api_stack(**OLD_STACK).resources(num_gpus=0).training(model=model)
    if name in CONTINUOUS:
        config.training(policy_model_config=model, q_model_config=model)
    return config.env_runners(observation_filter="MeanStdFilter" if filtered else "NoFilter")


def pupil(mode, name, folder, updates=150, size=64, **options):
    config = config_for(mode, name, **options).offline_data(input_=str(folder))
    config.reporting(min_train_timesteps_per_iteration=updates * size)
    config.training(train_batch_size=size)
    if name not in CONTINUOUS:
        return config.training(lr=0.01)
    if mode != "new":
        rates = {f"{part}_learning_rate": 0.01 for part in ("actor", "critic", "entropy")}
        return config.training(optimization_config=rates)
    return config.training(actor_lr=0.01, critic_lr=0.01)


@contextlib.contextmanager
def running(config):
    """Unlike `training.built`, it starts no cluster."""
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def acts(algorithm, *episodes):
    """What a checkpoint sends, for each observation of each episode."""
    import rllib_evaluate

    with tempfile.TemporaryDirectory() as folder:
        algorithm.save(folder)
        actor, sent = rllib_evaluate.load(folder), []
    for episode in episodes:
        actor.reset()
        sent += [actor.act(seen) for seen in episode]
    return np.hstack(tree.flatten(sent))


def at_places(algorithm, places=PLACES):
    return acts(algorithm, [[place] for place in places])


def columns_of(episodes):
    """From lists of (observation, action, reward). The last observation repeats the one before."""
    rows = [
        {"obs": seen, "actions": action, "rewards": reward, "eps_id": number, "t": t}
        | {"new_obs": steps[min(t + 1, len(steps) - 1)][0], "terminateds": t == len(steps) - 1}
        for number, steps in enumerate(episodes)
        for t, (seen, action, reward) in enumerate(steps)
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}


def write(mode, folder, columns, steps_in_a_line=20):
    """As a user would: a Parquet table, or lines of JSON for the old API stack."""
    if mode == "new":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), f"{folder}/steps.parquet")
        return folder
    writer, batch = JsonWriter(str(folder)), SampleBatch(columns)
    for start in range(0, batch.count, steps_in_a_line):
        writer.write(batch[start : start + steps_in_a_line])
    return folder


def demonstrated(wanted=(30, 80), noise=3.0):
    """The demonstrator sends one action for each place."""
    random = np.random.default_rng(0)
    steps = [
        ([PLACES[i]], [wanted[i] + noise * random.normal()], 0.0)
        for i in random.integers(2, size=200)
    ]
    return columns_of([steps[start : start + 5] for start in range(0, 200, 5)])


def teacher(mode, folder, steps, **options):
    """A PPO that records, and learns nothing."""
    config = config_for(mode, "PPO", hiddens=[1], **options).offline_data(output=str(folder))
    config.training(train_batch_size=steps, minibatch_size=steps, num_epochs=1, lr=0.0)
    return config.env_runners(batch_mode="complete_episodes")


def record(config):
    """The policy's mean is 0.7 tanh(0.7 x), and its deviation about exp(-2). Gives its actions."""

    def by_hand(weights):
        if np.shape(weights) == (2,):
            return np.float32([0, -2])
        is_constant = not np.ndim(weights) or np.max(weights) > 19
        return weights if is_constant else np.full_like(weights, 0.7 * (np.ndim(weights) == 2))

    with running(config) as algorithm:
        algorithm.set_weights(tree.map_structure(by_hand, algorithm.get_weights()))
        Valve.log.clear()
        algorithm.train()
        return at_places(algorithm, config.env_config.get("places", PLACES))
