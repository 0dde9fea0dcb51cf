"""Reads a recording whole, for the offline algorithms of the new API stack.

Ray Data hands over rows in blocks, to actors with a copy of the untrained module. That can give
neither a return, nor a memory, nor a filter's statistics.
"""

from __future__ import annotations

import functools
from typing import Any

import ray
from ray.rllib._distro.learning.recordings import batches, files, steps, units
from ray.rllib._distro.learning.recordings.preprocessing import Preprocessing, filters_in
from ray.rllib.core import (
    COMPONENT_ENV_TO_MODULE_CONNECTOR,
    COMPONENT_MODULE_TO_ENV_CONNECTOR,
    DEFAULT_MODULE_ID,
)
from ray.rllib.offline.offline_data import OfflineData


def applies(config: Any) -> bool:
    """A user's own classes for Ray Data need Ray Data, and so does a request for streaming."""
    if (
        units.setting(config, "input_units") == "stock"
        or config.offline_data_class
        or config.prelearner_class
        or config.prelearner_buffer_class
        or config.prelearner_use_recorded_module_states
        or config.input_read_sample_batches
        or config.is_multi_agent
        or not {"MARWILConfig", "CQLConfig"} & {base.__name__ for base in type(config).__mro__}
    ):
        return False
    needs_returns = config.get("beta") and config.get("twin_q") is None
    needs_order = config._env_to_module_connector or config.model_config.get("use_lstm")
    return bool(
        config.materialize_data or config.materialize_mapped_data or needs_returns or needs_order
    )


class WholeRecording(OfflineData):
    def __init__(self, config: Any) -> None:
        self.config, self.iter_batches_kwargs = config, dict[str, Any]()
        self.batch_iterators: Any = None
        self._dataset: Any = None
        self._drawn_for: Any = None

    @property
    def data(self) -> Any:
        """As a Dataset, which a program may replace."""
        if self._dataset is None:
            self._dataset = OfflineData(self.config).data
        return self._dataset

    @data.setter
    def data(self, dataset: Any) -> None:
        self._dataset, self._drawn_for = dataset, None
        self._load(files.read_dataset(dataset))

    def open(self, spaces: Any) -> None:
        config, self._action_space = self.config, spaces[1]
        self.preprocessing = Preprocessing(config, spaces)
        is_remote = files.need_ray_data(config)
        self._load(files.read_dataset(self.data) if is_remote else files.read_local(config))
        self.preprocessing.learn_statistics(self._recorded)
        first = self.preprocessing.applied(self._recorded[0])
        self.episode_spaces = self.preprocessing.space_of(first), self._action_space

    def _load(self, tables: list[files.Table]) -> None:
        how = self.config, self.preprocessing.fit, self._action_space
        self._recorded = [run for table in tables for run in steps.from_table(table, *how)]
        if not self._recorded:
            raise ValueError(f"The recording at {self.config.input_} holds no steps.")

    def sample(
        self,
        num_samples: int,
        return_iterator: bool = False,
        num_shards: int = 1,
        module_state: Any = None,
    ) -> Any:
        # Restoring a checkpoint may have replaced the statistics.
        wanted = num_samples, return_iterator, self.preprocessing.statistics()
        if wanted != self._drawn_for:
            self._start_drawing(num_samples, return_iterator)
            self._drawn_for = wanted
        # Each learner has its iterator already, and asks for no other.
        return [None] * max(1, num_shards) if return_iterator else next(self.batch_iterators)

    def _start_drawing(self, size: int, in_learners: bool) -> None:
        config, spaces, learners = self.config, self.episode_spaces, self.learner_handles
        recorded = [self.preprocessing.applied(run) for run in self._recorded]
        draw = functools.partial(batches.Endless, config, recorded, spaces, size=size)

        def drawn_by(learner: Any) -> Any:
            place = learner._learner_index or 0, learner._weights_seq_no
            seed = None if config.seed is None else (config.seed, *place)
            return draw(learner.module, device=learner.device, seed=seed)

        def hand_over(learner: Any) -> None:
            learner.iterator = batches.Updates(learner, drawn_by(learner))

        if config.num_learners and in_learners:
            ray.get([learner.apply.remote(hand_over) for learner in learners])
        elif config.num_learners:
            self.batch_iterators = draw(self.module_spec.build(), device=None, seed=config.seed)
        elif in_learners:
            hand_over(learners[0])
        else:
            self.batch_iterators = drawn_by(learners[0])


def open_for(algorithm: Any, spaces: dict[str, Any]) -> None:
    """Once the environment's spaces are known, and before the module is built for `spaces`."""
    config, reader = algorithm.config, algorithm.offline_data
    if not isinstance(reader, WholeRecording):
        return
    single = spaces.get("__env_single__", spaces["__env__"])
    reader.open(single)
    groups = list(filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)))
    if not groups:
        pipeline = config.build_learner_connector(*reader.episode_spaces)
        spaces[DEFAULT_MODULE_ID] = pipeline.observation_space, pipeline.action_space
    if filters := reader.preprocessing.filters:
        for group in groups:
            group.foreach_env_runner(
                functools.partial(_act_behind, filters),
                local_env_runner=group.local_env_runner is not None,
            )
        if algorithm.env_runner is None:
            algorithm.env_to_module_connector = reader.preprocessing.pipeline
            algorithm.module_to_env_connector = config.build_module_to_env_connector(
                spaces={"__env_single__": single}
            )


def _act_behind(filters: list[Any], runner: Any) -> None:
    """A runner in this process shares the statistics. RLlib sends them again to the others."""
    for own, learned in zip(filters_in(runner._env_to_module), filters, strict=False):
        own._filters, own._update_stats = learned._filters, False


def parts(algorithm: Any) -> list[tuple[str, Any]]:
    """For a checkpoint: a filter's statistics, where no env runner for training holds them."""
    reader = algorithm.offline_data
    has_filter = isinstance(reader, WholeRecording) and reader.preprocessing.filters
    if algorithm.env_runner_group or not has_filter:
        return []
    return [
        (COMPONENT_ENV_TO_MODULE_CONNECTOR, algorithm.env_to_module_connector),
        (COMPONENT_MODULE_TO_ENV_CONNECTOR, algorithm.module_to_env_connector),
    ]
