"""Layers and modules of a user's own, for which no shortcut may change the result."""

import new_stack
import numpy as np
import torch
import worlds
from facts import running
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.torch_utils import update_target_network


def shared_with_the_target(facts):
    for tau in (1.0, 0.25):
        torch.manual_seed(0)
        frozen = torch.nn.Linear(3, 3).requires_grad_(False)
        main, target = (torch.nn.Sequential(frozen, torch.nn.Linear(3, 2)) for _ in range(2))
        update_target_network(main, target, tau=tau)
        facts.numbers(f"tau-{tau}", dict(target.state_dict()))


class Centre(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * (x.detach().mean(0) + 1)
        return x - self.mean


class Centring(PPOCatalog):
    def build_actor_critic_encoder(self, framework):
        encoder = super().build_actor_critic_encoder(framework)
        encoder.actor_encoder.net.mlp.insert(0, Centre())
        return encoder


class HalvingLSTM(torch.nn.LSTM):
    def forward(self, *given):
        output, state = super().forward(*given)
        return output / 2, state


class Halving(PPOCatalog):
    def build_actor_critic_encoder(self, framework):
        encoder = super().build_actor_critic_encoder(framework)
        encoder.encoder.lstm.__class__ = HalvingLSTM
        return encoder


def train(facts, catalog, *options):
    config = new_stack.config("PPO", *options)
    spec = RLModuleSpec(catalog_class=globals()[catalog], model_config=config.model_config)
    with running(config.rl_module(rl_module_spec=spec)) as algorithm:
        new_stack.note_training(facts, algorithm, iterations=3)
        facts.numbers("acting-weights", algorithm.env_runner.module.get_state())


class Damper(TorchRLModule):
    """It gives one number for each env, where the space has a vector of one."""

    def _forward(self, batch, **_):
        return {"actions": -0.1 * batch["obs"][:, 2]}


class NotingRank(worlds.Slope):
    def step(self, action):
        worlds.taken.append(np.ndim(action))
        return super().step(action)


def own_module(facts):
    config = new_stack.config("PPO", actions=Box(-2, 2, (1,))).environment(NotingRank)
    config.rl_module(rl_module_spec=RLModuleSpec(Damper))
    runner = SingleAgentEnvRunner(config=config, worker_index=0)
    worlds.take()
    episodes = runner.sample(num_timesteps=10)
    facts.numbers("ranks-and-actions", worlds.take())
    facts["shapes"] = [np.shape(action) for it in episodes for action in it.get_actions()]
