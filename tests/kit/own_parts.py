"""Modules and connectors such as users write."""

import numpy as np
import torch
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule


class Plain(TorchRLModule, ValueFunctionAPI):
    """For three numbers in, and a Box of two out."""

    def setup(self):
        self.layer = torch.nn.Linear(3, 5)

    def features(self, observation):
        assert torch.isfinite(observation).all()
        return observation / 9

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.layer(self.features(batch["obs"]))[..., :4]}

    def compute_values(self, batch, embeddings=None):
        return self.layer(self.features(batch["obs"]))[..., 4]


class ReadsADict(Plain):
    def features(self, observation):
        mode = observation["arm"]["mode"].float()[..., None]
        return torch.cat([observation["q"] - 2.5, mode], -1)


class Remembers(Plain):
    """Its state does not start as zeros."""

    def get_initial_state(self):
        return {"sum": np.float32([1, -2, 3])}

    def _forward(self, batch, **_):
        total = batch["state_in"]["sum"][:, None] + (batch["obs"] - 5).cumsum(1)
        return {**super()._forward({"obs": total}), "state_out": {"sum": total[:, -1]}}


class Branches(Plain):
    """No observation of a comparison takes the branch."""

    def features(self, observation):
        if observation.max() > 1000:
            return 0 * observation
        return observation / 9


class UsesNumPy(Plain):
    def features(self, observation):
        return torch.from_numpy(np.sin(observation.detach().numpy()))


class Dithers(Plain):
    def features(self, observation):
        return observation / 9 + torch.randn_like(observation)


class Counts(Plain):
    calls = 0

    def features(self, observation):
        self.calls += 1
        return observation / 9 + self.calls % 7 / 7


class Diverged(Plain):
    def _forward_inference(self, batch, **_):
        return {"actions": self.layer(batch["obs"])[..., :2] * torch.nan}


class BeyondOnnx(Plain):
    def features(self, observation):
        return torch.lgamma(observation) / 9


class Bystander(ConnectorV2):
    def __call__(self, *, batch, **_):
        return batch


class OwnFlattening(FlattenObservations):
    pass
