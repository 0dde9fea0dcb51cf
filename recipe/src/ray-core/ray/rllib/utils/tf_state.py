"""Stored data imports this path: a policy from `with_updates()` is pickled with its code."""

from ray.rllib._distro.tf.state import variables_for

__all__ = ["variables_for"]
