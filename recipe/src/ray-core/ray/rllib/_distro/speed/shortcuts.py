from ray.rllib._distro.speed.episodes import copy_episode, discounted_sums, map_structure

__all__ = ["copy_episode", "discounted_sums", "map_structure"]
