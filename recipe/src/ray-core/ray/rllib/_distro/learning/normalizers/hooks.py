"""Decorates the methods of Algorithm at which the statistics are read or handed on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ray.rllib._distro.learning.normalizers.keeper import KEY, Keeper

Method = Callable[..., Any]


def keep_statistics(cls: Any) -> None:
    cls.setup, cls.step = _then_collects(cls.setup), _step(cls.step)
    cls.restore_env_runners = _restore_env_runners(cls.restore_env_runners)
    cls.evaluate = _evaluate(cls.evaluate)
    cls.get_state, cls.__getstate__ = _get_state(cls.get_state), _get_state(cls.__getstate__)
    cls.set_state, cls.__setstate__ = _set_state(cls.set_state), _set_state(cls.__setstate__)


def _keeper(algorithm: Any) -> Keeper | None:
    """Made at the first need, because a callback may restore or evaluate during `setup`."""
    if not (group := getattr(algorithm, "env_runner_group", None)):
        return None
    keeper: Keeper | None = getattr(algorithm, "_wrapper_keeper", None)
    if keeper is None or keeper.group is not group:
        keeper = algorithm._wrapper_keeper = Keeper(group)
    return keeper


def _then_collects(method: Method) -> Method:
    @functools.wraps(method)
    def then_collects(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        if keeper := _keeper(self):
            keeper.collect()
        return result

    return then_collects


def _step(method: Method) -> Method:
    @functools.wraps(method)
    def step(self: Any) -> Any:
        if keeper := _keeper(self):
            keeper.collect()  # Ray restarts an idle runner without RLlib noticing.
        return method(self)

    return _then_collects(step)


def _restore_env_runners(method: Method) -> Method:
    @functools.wraps(method)
    def restore_env_runners(self: Any, env_runner_group: Any) -> Any:
        restored = method(self, env_runner_group)
        if restored and (keeper := _keeper(self)):
            if env_runner_group is self.env_runner_group:
                keeper.collect()
            else:
                keeper.lend_to(env_runner_group)
        return restored

    return restore_env_runners


def _evaluate(method: Method) -> Method:
    @functools.wraps(method)
    def evaluate(self: Any, parallel_train_future: Any = None) -> Any:
        if not (keeper := _keeper(self)):
            return method(self, parallel_train_future)
        if parallel_train_future is None:  # Or else another thread is using the runners.
            keeper.collect(wait=True)
        if self.eval_env_runner_group:
            keeper.lend_to(self.eval_env_runner_group)
            return method(self, parallel_train_future)
        with keeper.lent_to_the_local_runner():
            return method(self, parallel_train_future)

    return evaluate


def _get_state(method: Method) -> Method:
    @functools.wraps(method)
    def get_state(self: Any, *components: Any, **keywords: Any) -> Any:
        state, keeper = method(self, *components, **keywords), _keeper(self)
        wanted = components[0] if components else keywords.get("components")
        if keeper and not self._check_component(KEY, wanted, keywords.get("not_components")):
            if keeper.has_wrappers():
                state[KEY] = None  # Left out, which is not the same as lost.
        elif keeper and (statistics := keeper.state()):
            state[KEY] = statistics
        return state

    return get_state


def _set_state(method: Method) -> Method:
    @functools.wraps(method)
    def set_state(self: Any, state: Any) -> None:
        method(self, state)
        is_lost = KEY not in state and "training_iteration" in state
        if (state.get(KEY) or is_lost) and (keeper := _keeper(self)):
            keeper.restore(state.get(KEY))

    return set_state
