"""The old API stack's squashed Gaussian for PyTorch, exact also where tanh is flat.

RLlib recovers a sample from its action. Once that has been rounded to a bound, the entropy seems
high and has no gradient, so nothing brings the policy back.
"""

from __future__ import annotations

import math
from typing import Any

from ray.rllib.models.torch.torch_action_dist import TorchSquashedGaussian
from ray.rllib.utils.framework import try_import_torch

torch, _ = try_import_torch()

FLAT_FROM = 5.0  # Up to here RLlib's result is within 0.01 of the exact one, and is kept.


class SaturatingGaussian(TorchSquashedGaussian):
    _raw = _squashed = None

    def _squash(self, raw_values: Any) -> Any:
        self._raw, self._squashed = raw_values, super()._squash(raw_values)
        return self._squashed

    def logp(self, x: Any) -> Any:
        inverted = super().logp(x)
        return self._exact_where_flat(inverted) if x is self._squashed else inverted

    def sample_logp(self) -> tuple[Any, Any]:
        actions, logp = super().sample_logp()
        return actions, self._exact_where_flat(logp)

    def _exact_where_flat(self, logp: Any) -> Any:
        raw: Any = self._raw
        log_slope = 2 * (math.log(2) - raw - torch.nn.functional.softplus(-2 * raw))
        exact = (self.dist.log_prob(raw) - log_slope).sum(-1)
        return torch.where((raw.abs() > FLAT_FROM).any(-1), exact, logp)
