"""rllib_evaluate reads checkpoints for both commands. This name is for earlier programs."""

from rllib_evaluate.checkpoints import *  # noqa: F403
