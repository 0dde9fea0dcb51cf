from ray.rllib._distro.speed.connectors import replayed_batch

__all__ = ["replayed_batch"]
