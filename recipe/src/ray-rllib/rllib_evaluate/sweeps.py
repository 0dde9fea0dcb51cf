"""Ranks the trials of a sweep by the returns that Tune recorded."""

from __future__ import annotations

import contextlib
import json
import math
import sys
from pathlib import Path

from .errors import PolicyError

_TRAINING, _EVALUATION = ("env_runners",), ("evaluation", "env_runners")


def _last_return(trial: Path, keys: tuple[str, ...]) -> float | None:
    file = trial / "result.json"
    for line in reversed(file.read_bytes().splitlines() if file.is_file() else []):
        with contextlib.suppress(LookupError, TypeError, ValueError):  # A line may be cut short.
            found = json.loads(line)
            for key in (*keys, "episode_return_mean"):
                found = found[key]
            if math.isfinite(found):
                return float(found)
    return None


def _returns(trials: list[Path]) -> dict[Path, float]:
    """Those of training or, for algorithms that learn from recordings, those of evaluation."""
    for keys in (_TRAINING, _EVALUATION):
        found = {trial: it for trial in trials if (it := _last_return(trial, keys)) is not None}
        if found:
            return found
    return {}


def choose(sweep: Path, trials: list[Path], best: bool) -> Path:
    """Without `best` it raises, with the list from which the user can choose."""
    returns = _returns(trials)
    ranked = sorted(trials, key=lambda trial: -returns.get(trial, -math.inf))
    if best and returns:
        first = f"{ranked[0].name}, with a mean return of {returns[ranked[0]]:.6g}"
        print(f"The best of {len(trials)} trials is {first}", file=sys.stderr)
        return ranked[0]
    shown = {trial: f"{value:.6g}" for trial, value in returns.items()}
    rows = "".join(f"\n{shown.get(trial, 'none'):>12}  {trial}" for trial in ranked)
    advice = (
        "Name one of them, or add --best to take the first."
        if returns
        else "None has recorded a return, so name one of them."
    )
    raise PolicyError(f"{sweep} holds several trials. {advice}\n{'Mean return':>12}  Trial{rows}")
