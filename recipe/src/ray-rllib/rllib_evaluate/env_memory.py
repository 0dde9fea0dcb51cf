"""What an exported file remembers of its environment. People share it, so it holds no secret."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

_NAME = re.compile(r"([\w.]+:)?([\w-]+/)?\w[\w.-]*")
_FILE = re.compile(r".*\.(json|ya?ml|py)")
# Only a few plain words are surely no path, address or key.
_WORDS = re.compile(r"(\w[\w +-]{0,63})?")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{12}|[A-Za-z]{20}")
# Matched against a name's words. Under the first, even a number may be a secret.
_SECRET = re.compile(
    r"passw|passphrase|passcode|secret|credential|api ?key|licen[cs]e|"
    r"\b(pass|pwd?|pin|otp|auth|token|key|account|serial)$|\bauth\b"
)
_PRIVATE = re.compile(
    r"token|key|auth|bearer|cookie|session|signature|private|login|user|mail|account|"
    r"host|server|addr|endpoint|bucket|path|file|folder|director|"
    r"dirs?\b|\b(ur[il]s?|dsn|root|pass|pwd?|pin)\b"
)
# JSON has no tuples, and an environment may compare a value with one.
_TUPLE = "(tuple)"


@dataclass(frozen=True)
class Remembered:
    name: str | None = None
    # None if the file could not keep it.
    config: dict[str, Any] | None = None
    # RLlib gives a class its config whole, and spreads it over the arguments of a named one.
    is_class: bool = False
    is_batched: bool = False

    def as_metadata(self) -> dict[str, str]:
        fields = vars(self) | {"config": _plain_or_none(self.config)}
        if self.name and (not _NAME.fullmatch(self.name) or _FILE.fullmatch(self.name)):
            fields["name"] = None
        return {"environment": json.dumps(fields)}

    @classmethod
    def from_metadata(cls, metadata: dict[str, str]) -> Remembered | None:
        """None for a file of 2.61.0 build 30 or earlier."""
        if "environment" not in metadata:
            return None
        fields = json.loads(metadata["environment"], object_hook=_with_tuples)
        return cls(*(fields[name] for name in ("name", "config", "is_class", "is_batched")))


class _Unfit(Exception):
    pass


def _with_tuples(pairs: dict[str, Any]) -> Any:
    return tuple(pairs[_TUPLE]) if _TUPLE in pairs else pairs


def _plain_or_none(config: dict[str, Any] | None) -> Any:
    try:
        return None if config is None else _plain(dict(config), ())
    except _Unfit:
        return None


def _plain(value: Any, names: tuple[str, ...]) -> Any:
    """`names` are the keys that lead to `value`."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) is bool:
        return value
    if type(value) is dict and all(type(key) is str and _is_words(key) for key in value):
        return {key: _plain(part, (*names, _spelled(key))) for key, part in value.items()}
    if type(value) in (list, tuple):
        parts = [_plain(part, names) for part in value]
        return parts if type(value) is list else {_TUPLE: parts}
    if any(map(_SECRET.search, names)):
        raise _Unfit
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is str and _is_words(value):
        hints = (*names, _spelled(value))
        if not any(_SECRET.search(hint) or _PRIVATE.search(hint) for hint in hints):
            return value
    raise _Unfit


def _is_words(text: str) -> bool:
    return bool(_WORDS.fullmatch(text)) and not _RANDOM.search(text)


def _spelled(name: str) -> str:
    """apiKey and API_KEY both become "api key"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower()
