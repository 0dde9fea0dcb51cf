"""Makes every setting take effect, on either API stack, or refuses it.

A translation is written into the config, so that a checkpoint holds it and stock Ray follows it.
With `apply_all_settings=False`, which is what a checkpoint of stock Ray or of an earlier release
has, nothing is translated or refused, and each such setting gets a warning.
"""

from __future__ import annotations

import copy
from typing import Any

from ray.rllib._distro.settings import counterparts, ignored_settings, values
from ray.rllib._distro.settings.values import MISSING, Settings, spelled
from ray.rllib._distro.settings.wishes import IfSet, Impossible, Wish

# A row for each write: the source, the target, the value, and the previous value if there was one.
RECORD = "_translated"


def settle(config: Any, algorithm_class: type | None = None) -> None:
    """It may be called again after any change of the config."""
    _undo(config)
    # Earlier releases kept their translation of SAC's `q_model_config` there.
    for key, value in vars(config).pop("_critic", {}).items():
        if key not in values.keys_of(config, values.MODEL_CONFIG):
            values.write(config, f"{values.MODEL_CONFIG}.{key}", value)

    settings = Settings(config)
    translated, impossible = set(), {}
    for wish in counterparts.wishes(settings):
        if isinstance(wish, Impossible):
            impossible[wish.source] = wish.counterpart
        else:
            translated.add(wish.source.partition(".")[0])
            _grant(settings, wish)
    if not config.in_evaluation:
        ignored = ignored_settings.changed(settings)
        ignored = {name: other for name, other in ignored.items() if name not in translated}
        ignored_settings.report(settings, ignored | impossible, algorithm_class)


def sources(config: Any) -> set[str]:
    """The settings that take effect only because they were translated."""
    return {row[0] for row in vars(config).get(RECORD, ()) if row[0]}


def _grant(settings: Settings, wish: Wish) -> None:
    config = settings.config
    now, own = values.in_effect(config, wish.target), values.read(config, wish.target)
    if wish.if_set is not IfSet.REPLACE and values.same(now, wish.value):
        return
    if wish.if_set is not IfSet.REPLACE and settings.is_set(wish.target) and own is not None:
        if wish.if_set is IfSet.REFUSE and not config.in_evaluation:
            _contradiction(config, wish, own)
    elif config.apply_all_settings:
        values.write(config, wish.target, wish.value)
        if not wish.for_good:
            row = [wish.source, wish.target, wish.value, *([] if own is MISSING else [own])]
            vars(config)[RECORD] = [*vars(config).get(RECORD, ()), copy.deepcopy(row)]
    elif wish.source and not (wish.for_good or config.in_evaluation):
        ignored_settings.warn(
            wish.source,
            f"{spelled(wish.source)} has no effect, as in stock Ray, because this config has "
            "`apply_all_settings=False` or comes from an older checkpoint.",
        )


def _contradiction(config: Any, wish: Wish, own: Any) -> None:
    writers = [row[0] for row in vars(config).get(RECORD, ()) if row[1] == wish.target]
    other = writers[-1] if writers else wish.target
    message = (
        f"{spelled(wish.source)} and {spelled(other)} contradict each other: they ask for "
        f"{wish.value!r} and for {own!r}. Set only one of them."
    )
    if config.apply_all_settings:
        config._value_error(message)
    else:
        ignored_settings.warn(wish.source, message)


def _undo(config: Any) -> None:
    """A target that the program has changed since then is the program's own."""
    for _, target, value, *before in reversed(vars(config).pop(RECORD, ())):
        if values.same(values.in_effect(config, target), value):
            values.write(config, target, before[0] if before else MISSING)
