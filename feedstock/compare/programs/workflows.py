"""What people do: evaluate, resume, warm-start, tune, and bring parts of their own."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import cluster
import new_stack
import old_stack
import ray
import torch
import worlds
from facts import Facts, running
from ray import tune
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.rl_module import RLModuleSpec


def scratch():
    return Path(tempfile.mkdtemp(dir=Path.home()))


def evaluation(facts, name):
    config = new_stack.config(name).evaluation(
        evaluation_interval=1, evaluation_duration=4, evaluation_config={"explore": False}
    )
    with running(config) as algorithm:
        algorithm.train()
        facts.weights("weights", algorithm)
        worlds.take()
        facts.metrics("metrics", algorithm.evaluate())
        facts.numbers("greedy-actions", worlds.take())


def resume(facts, stack, name, first_settings, second_settings):
    def config():
        return new_stack.config(name) if stack == "new" else old_stack.config(name, "torch")

    folder = scratch()
    with running(config().training(**first_settings)) as first:
        first.train()
        first.save(str(folder))
    with running(config().training(**first_settings | second_settings)) as second:
        second.restore(str(folder))
        new_stack.note_training(facts, second, iterations=1)


def warm_start(facts, name, component):
    folder = scratch()
    with running(new_stack.config(name)) as first:
        first.train()
        first.train()
        first.save_to_path(folder)
    with running(new_stack.config(name)) as second:
        second.restore_from_path(folder / component, component=component)
        new_stack.note_training(facts, second)


def going_back(facts):
    with running(new_stack.config("PPO")) as algorithm:
        algorithm.train()
        path = algorithm.save_to_path(scratch())
        algorithm.train()
        facts.weights("later-weights", algorithm)
        algorithm.restore_from_path(path)
        facts.numbers("acting-weights", algorithm.get_module().get_state())


def self_play(facts):
    """The learner's snapshot joins the league, and plays on."""
    config = new_stack.config("PPO", "team").multi_agent(policies_to_train=["p0"])
    with running(config) as algorithm:
        algorithm.train()
        spec = RLModuleSpec.from_module(algorithm.get_module("p0"))
        algorithm.add_module(
            "snapshot",
            spec,
            new_agent_to_module_mapping_fn=lambda agent, *_, **__: ["p0", "snapshot"][agent],
        )
        weights = {"snapshot": algorithm.get_module("p0").get_state()}
        algorithm.set_state({"learner_group": {"learner": {"rl_module": weights}}})
        algorithm.train()
        facts.weights("weights", algorithm)
        facts.numbers("snapshot", algorithm.get_module("snapshot").get_state())


class Noisy(DefaultPPOTorchRLModule):
    def setup(self):
        super().setup()
        self.pi = torch.nn.Sequential(torch.nn.Dropout(0.5), self.pi)


class Doubling(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in self.single_agent_episode_iterator(episodes):
            episode.set_observations(new_data=2 * episode.get_observations(-1), at_indices=-1)
        return batch


class Decaying(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, **others):
        size = sum(p.square().sum() for p in self.module[module_id].parameters())
        self.metrics.log_value((module_id, "size"), size, window=3)
        return super().compute_loss_for_module(module_id=module_id, **others) + 0.01 * size


def own_parts(facts):
    config = new_stack.config("PPO").env_runners(env_to_module_connector=lambda *_: Doubling())
    config.rl_module(rl_module_spec=RLModuleSpec(Noisy, model_config=new_stack.MODEL))
    with running(config.learners(learner_class=Decaying)) as algorithm:
        new_stack.note_training(facts, algorithm, iterations=3)


def population(facts):
    """The worse trial takes the better one's checkpoint, and another setting."""
    random.seed(0)
    scheduler = tune.schedulers.PopulationBasedTraining(
        time_attr="training_iteration",
        metric="learners/default_policy/vf_loss",
        mode="min",
        perturbation_interval=1,
        quantile_fraction=0.5,
        hyperparam_mutations={"clip_param": [0.05]},
        synch=True,
    )
    config = new_stack.config("PPO").training(use_kl_loss=False)
    config.training(vf_loss_coeff=tune.grid_search([1.0, 0.0]))
    run = tune.RunConfig(stop={"training_iteration": 2}, storage_path=str(scratch()), verbose=0)
    tuning = tune.TuneConfig(scheduler=scheduler)
    results = tune.Tuner("PPO", param_space=config, run_config=run, tune_config=tuning).fit()
    assert {result.config["clip_param"] for result in results} == {0.3, 0.05}
    for i, result in enumerate(results):
        facts.metrics(f"trial-{i}", result.metrics["learners"])


def behind_the_client(facts):
    """In a process of its own, which has never been connected in another way."""
    code = "import workflows; workflows.drive_through_the_client()"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    facts.update(json.loads(printed.partition("FACTS ")[2].splitlines()[0]))


def drive_through_the_client():
    cluster.use_a_token()
    facts, port = Facts(), cluster.free_port()
    with cluster.node(
        "--head", f"--port={cluster.free_port()}", f"--ray-client-server-port={port}"
    ):
        ray.init(f"ray://127.0.0.1:{port}")
        with running(new_stack.config("PPO").env_runners(num_env_runners=1)) as algorithm:
            new_stack.note_training(facts, algorithm, iterations=1)
        ray.shutdown()
    print("\nFACTS", json.dumps(facts))
