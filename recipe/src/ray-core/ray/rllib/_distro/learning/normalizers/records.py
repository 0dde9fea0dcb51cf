"""Reads and writes the statistics of one environment's wrappers, and pools those of several.

A record has one entry for each wrapper, the outermost first. Checkpoints hold records, so an
entry is plain data, and these keys must keep their meaning:

    kind                       layers.OBSERVATIONS or layers.REWARDS
    mean, var, count, epsilon  as the wrapper has them
    low, high                  the bounds of the raw observations, in their dtype
    obstacle                   a layer that changes what the wrapper gave, or ""
    receivers                  see `Witness.receivers`

Outside a checkpoint, `learns` says whether the wrapper goes on updating its statistics.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from ray.rllib._distro.learning.normalizers import layers
from ray.rllib._distro.learning.normalizers.layers import OBSERVATIONS, REWARDS
from ray.rllib._distro.learning.normalizers.witness import ONLY_AGENT, Witness

Entry = dict[str, Any]
Record = list[Entry]


def read(env: Any) -> Record:
    return [entry_of(path, _witness(path)) for path in _normalizers(env)]


def _normalizers(env: Any) -> Iterator[tuple[Any, ...]]:
    return (path for path in layers.paths(env) if layers.kind_of(path[-1]))


def _witness(path: Sequence[Any]) -> Witness | None:
    normalizer = path[-1]
    if layers.kind_of(normalizer) == REWARDS or all(map(layers.is_gymnasiums, path)):
        return None
    if "_witness" not in vars(normalizer):
        normalizer._witness = Witness(path[0], normalizer)
    return normalizer._witness  # type: ignore[no-any-return]


def entry_of(path: Sequence[Any], witness: Witness | None = None) -> Entry:
    """For the wrapper at the end of `path`."""
    *outside, normalizer = path
    kind = layers.kind_of(normalizer)
    statistics = getattr(normalizer, kind)
    entry = {
        "kind": kind,
        "mean": np.array(statistics.mean),
        "var": np.array(statistics.var),
        "count": float(statistics.count),
        "epsilon": float(normalizer.epsilon),
        "learns": normalizer.update_running_mean,
        "obstacle": obstacle_among(outside, kind, is_witnessed=bool(witness)),
        "receivers": witness.receivers() if witness else {ONLY_AGENT: True},
    }
    methods = [layers.normalizing_method(normalizer)] if kind == OBSERVATIONS else ["step"]
    if not layers.is_gymnasiums(normalizer, methods):
        entry["obstacle"] = type(normalizer).__name__
    if kind == OBSERVATIONS:
        raw = getattr(normalizer.env, "single_observation_space", normalizer.env.observation_space)
        raw = raw if isinstance(raw, Box) else Box(-np.inf, np.inf, raw.shape)
        entry |= {"low": raw.low, "high": raw.high}
    return entry


def obstacle_among(outside: Iterable[Any], kind: str, is_witnessed: bool = False) -> str:
    for layer in outside:
        if layers.alters(layer, kind) or not (is_witnessed or layers.is_gymnasiums(layer)):
            return type(layer).__name__
    return ""


def write(record: Record, env: Any) -> None:
    """`record` is as long as the one that `read` gives."""
    for path, entry in zip(_normalizers(env), record, strict=True):
        put(entry, path[-1])
        if witness := _witness(path):
            witness.until_seen = entry["receivers"]


def put(entry: Entry, normalizer: Any) -> None:
    statistics = getattr(normalizer, entry["kind"])
    statistics.mean, statistics.var = np.array(entry["mean"])[()], np.array(entry["var"])[()]
    statistics.count, normalizer.epsilon = entry["count"], entry["epsilon"]
    normalizer.update_running_mean = entry.get("learns", normalizer.update_running_mean)


def of_kind(record: Record, kind: str) -> Record:
    return [entry for entry in record if entry["kind"] == kind]


def fitting(given: Record, found: Record) -> Record:
    """The entries of each kind for which an environment with `found` has the same wrappers."""

    def shapes(record: Record, kind: str) -> list[Any]:
        return [np.shape(entry["mean"]) for entry in of_kind(record, kind)]

    return [it for it in given if shapes(given, it["kind"]) == shapes(found, it["kind"])]


def merged(given: Record, found: Record) -> Record:
    """`found`, with its entries replaced by those of `given` that fit."""
    queues = {kind: iter(of_kind(fitting(given, found), kind)) for kind in (OBSERVATIONS, REWARDS)}
    return [next(queues[entry["kind"]], entry) for entry in found]


def frozen(record: Record) -> Record:
    return [entry | {"learns": False} for entry in record]


def stored(record: Record) -> Record:
    """Whether a wrapper learns is up to the program that makes the environment."""
    return [{key: value for key, value in entry.items() if key != "learns"} for entry in record]


def pooled(records: Sequence[Record]) -> Record:
    """The statistics of all that the environments have seen, if they have the same wrappers."""
    first = max(records, key=len, default=[])
    alike = [it for it in records if len(fitting(it, first)) == len(first)]
    return [_pooled_entry(entries) for entries in zip(*alike, strict=True)]


def _pooled_entry(entries: Sequence[Entry]) -> Entry:
    means, variances = (np.float64([entry[key] for entry in entries]) for key in ("mean", "var"))
    counts, dtype = [entry["count"] for entry in entries], entries[0]["mean"].dtype
    weights = counts if any(counts) else None
    mean = np.average(means, 0, weights)
    variance = np.average(variances + (means - mean) ** 2, 0, weights)
    dtype = np.promote_types(dtype, np.float32)
    agents = {agent for entry in entries for agent in entry["receivers"]}
    return entries[0] | {
        "mean": np.asarray(mean, dtype),
        "var": np.asarray(variance, dtype),
        # Not their sum, or a resumed wrapper would adapt more slowly than it did.
        "count": max(counts),
        "receivers": {a: all(it["receivers"].get(a, True) for it in entries) for a in agents},
    }
