"""SAC's critic as in its paper: one network on the observation and the action together."""

from __future__ import annotations

import logging
from typing import Any

import torch
from gymnasium.spaces import Box
from ray.rllib._distro.learning.scaling.modules import scaled
from ray.rllib.core.models.base import ENCODER_OUT
from ray.rllib.core.models.configs import MLPEncoderConfig
from ray.rllib.core.models.torch.encoder import TorchMLPEncoder
from ray.util.debug import log_once

logger = logging.getLogger(__name__)


class PlainCritic(TorchMLPEncoder):
    def _forward(self, inputs: dict[str, Any], **_: Any) -> dict[str, Any]:
        parts = [scaled(self, inputs["obs"]), *([inputs["actions"]] if self.takes_actions else [])]
        return {ENCODER_OUT: self.net(torch.cat([part.float() for part in parts], -1))}


def build(catalog: Any) -> PlainCritic | None:
    """If the model config has `critic_hiddens`. It also fits the catalog's head to it."""
    hiddens = catalog._model_config_dict.get("critic_hiddens")
    if not hiddens:
        return None
    if len(catalog.observation_space.shape) != 1:
        message = "`critic_hiddens`, `q_model_config` and `policy_model_config` cannot give "
        message += "layers to a network for images. Use `conv_filters` and `head_fcnet_hiddens`."
        if catalog._model_config_dict.get("critic_is_required"):
            raise ValueError(message)
        if log_once("plain_critic"):  # An older checkpoint must open.
            logger.warning(message)
        return None
    takes_actions = isinstance(catalog.action_space, Box)
    actions = catalog.action_space.shape[0] if takes_actions else 0
    activation = catalog._model_config_dict.get("critic_activation", "relu")
    critic = PlainCritic(
        MLPEncoderConfig(
            input_dims=[catalog.observation_space.shape[0] + actions],
            hidden_layer_dims=list(hiddens[:-1]),
            hidden_layer_activation=activation,
            output_layer_dim=hiddens[-1],
            output_layer_activation=activation,
        )
    )
    critic.takes_actions = takes_actions
    catalog.qf_head_config.input_dims = [hiddens[-1]]
    return critic
