"""TensorFlow's squashed Gaussian, exact also where tanh is flat. See learning/saturation.py."""

from __future__ import annotations

import math
from typing import Any

from ray.rllib.models.tf.tf_action_dist import SquashedGaussian
from ray.rllib.utils.framework import try_import_tf

_, tf, _ = try_import_tf()

FLAT_FROM = 5.0  # Up to here RLlib's result is within 0.01 of the exact one, and is kept.


class SaturatingGaussian(SquashedGaussian):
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
        log_slope = 2 * (math.log(2) - raw - tf.math.softplus(-2 * raw))
        exact = tf.reduce_sum(self.distr.log_prob(raw) - log_slope, -1)
        return tf.where(tf.reduce_any(tf.abs(raw) > FLAT_FROM, -1), exact, logp)
