"""Stored data imports this path: a policy from `with_updates()` is pickled with its code."""

from ray.rllib._distro.tf.saved_model import save

__all__ = ["save"]
