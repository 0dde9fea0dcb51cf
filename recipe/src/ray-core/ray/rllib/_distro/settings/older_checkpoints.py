"""Restores a checkpoint that was trained while one of the program's settings had no effect.

The algorithm has been built with that setting by then, perhaps with other layers or a filter. So
it is set up again, as the checkpoint's own config would build it.
"""

from __future__ import annotations

import os
import types
from typing import Any

import pyarrow.fs
from ray.rllib._distro.checkpoints import numpy_pickles
from ray.rllib._distro.settings import grad_clip, translation, values


def follow_folder(algorithm: Any, path: Any, filesystem: Any = None) -> None:
    """For the new API stack."""
    if not translation.sources(algorithm.config):
        return
    path = os.fspath(path)
    if filesystem is None:
        uri = path if "://" in path else os.path.abspath(os.path.expanduser(path))
        filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
    try:
        with filesystem.open_input_stream(f"{path}/{algorithm.CLASS_AND_CTOR_ARGS_FILE_NAME}") as f:
            stored = numpy_pickles.load(f)
    except (FileNotFoundError, ImportError, AttributeError):
        return  # Restoring does without this file, and without the program's code that it names.
    if hasattr(stored["class"], "get_default_config"):  # Not the folder of one component.
        arguments, keywords = stored["ctor_args_and_kwargs"]
        follow(algorithm, arguments[0] if arguments else keywords.get("config"))


def follow(algorithm: Any, stored: Any) -> None:
    """`stored` is a config, or its state."""
    if not stored:
        return
    then = types.SimpleNamespace(**(stored if isinstance(stored, dict) else vars(stored)))
    config = algorithm.config
    if getattr(then, "apply_all_settings", False) or not config.apply_all_settings:
        return
    sources = translation.sources(config) | grad_clip.newly_applied(config)
    if not any(values.same(values.read(then, it), values.read(config, it)) for it in sources):
        return
    config = config.copy(copy_frozen=False)
    config.apply_all_settings = False
    config.validate()
    # SAC's critic was the one thing that earlier releases translated.
    critic = values.keys_of(then, "_critic") | values.keys_of(then, values.MODEL_CONFIG)
    for key in critic.keys() & {"critic_hiddens", "critic_activation"}:
        values.write(config, f"{values.MODEL_CONFIG}.{key}", critic[key])
    config.freeze()
    algorithm.cleanup()
    algorithm.config = config
    algorithm.setup(config)
