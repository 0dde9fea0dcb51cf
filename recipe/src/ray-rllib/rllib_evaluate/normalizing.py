"""Applies the statistics that a checkpoint keeps of Gymnasium's normalising wrappers.

An environment that has those wrappers gets the statistics, frozen. Otherwise the actor does.
"""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Box
from ray.rllib._distro.learning.normalizers import keeper, records
from ray.rllib._distro.learning.normalizers.copies import Copies
from ray.rllib._distro.learning.normalizers.layers import OBSERVATIONS, REWARDS
from ray.rllib._distro.learning.normalizers.records import Record
from ray.rllib._distro.learning.normalizers.witness import ONLY_AGENT

from . import checkpoints
from .actor import Actor
from .batched import FirstOfBatch
from .errors import PolicyError, explained
from .scaling import Scaling

AnyActor = TypeVar("AnyActor", bound=Actor)

_ACT_IN_THE_ENV = (
    "Score or act in the wrapped environment, with rllib-evaluate or "
    "rllib_evaluate.load(CHECKPOINT, env=env)."
)
# 2.61.0 build 30 and earlier left these words in the config.
_MARK_OF_LOSS = b"NormalizeObservation learns statistics that no checkpoint holds"


def kept_in(checkpoint: Path) -> Record:
    with explained(f"{checkpoint} cannot be opened", checkpoints.DAMAGED):
        return keeper.pooled(checkpoints.read(checkpoint, "algorithm_state").get(keeper.KEY) or {})


def losses_of(checkpoint: Path) -> list[str]:
    """Read as bytes, which needs no module of the user's."""
    files = [*checkpoint.glob(checkpoints.CONSTRUCTOR), *checkpoint.glob("algorithm_state.*")]
    if any(_MARK_OF_LOSS in file.read_bytes() for file in files) and not kept_in(checkpoint):
        return [
            "An earlier release saved this policy without the statistics of NormalizeObservation, "
            "so it acts badly. Resume its training for a few iterations, and save it again."
        ]
    return []


def _copies(env: Any) -> Copies:
    return Copies(env.batch if isinstance(env, FirstOfBatch) else env)


def freeze_in(env: Any, record: Record, raw: bool = False) -> Record:
    """Returns the entries for which `env` has no wrappers. With `raw`, those of observations."""
    if not record:
        return []
    if raw:
        rewards = freeze_in(env, records.of_kind(record, REWARDS))
        return records.of_kind(record, OBSERVATIONS) + rewards
    found = _copies(env).read()[0]
    taken = {entry["kind"] for entry in records.fitting(record, found)}
    left = [entry for entry in record if entry["kind"] not in taken]
    if records.of_kind(left, OBSERVATIONS) and records.of_kind(found, OBSERVATIONS):
        raise PolicyError(
            "This environment normalises other observations than those that the policy was "
            "trained on. Name the environment that it was trained in, with the same wrappers."
        )
    _copies(env).write([records.frozen(record)])
    return left


def pass_observations_through(env: Any) -> None:
    _copies(env).pass_observations_through()


def scaled(actor: AnyActor, checkpoint: Path, record: Record, agent: object) -> AnyActor:
    """`actor`, with the statistics of `record` in front of it."""
    agent = _agent_of(checkpoint, record, actor.id, agent)
    return actor.scaled(scaling_for(record, agent, actor.reads_rewards))


def _agent_of(checkpoint: Path, record: Record, policy: str, wanted: object) -> object:
    """The agent whose statistics an actor for `policy` uses."""
    from . import teams

    entries = records.of_kind(record, OBSERVATIONS)
    agents = sorted({agent for entry in entries for agent in entry["receivers"]})
    if agents in ([], [ONLY_AGENT]):
        return None
    if wanted is None:
        with contextlib.suppress(PolicyError):  # It needs the module of the user's environment.
            mapping = teams.mapping_of(checkpoint)
            numbered = (int(agent) if agent.isdecimal() else agent for agent in agents)
            agents = [str(a) for a in numbered if teams.policy_of(mapping, a) == policy] or agents
        if all(len({it["receivers"].get(agent) for agent in agents}) == 1 for it in entries):
            return agents[0]
    return checkpoints.choose("agent", wanted, agents)


def scaling_for(record: Record, agent: object, reads_rewards: bool) -> Scaling:
    """Raises if the policy's input does not follow from a raw observation and a raw reward."""
    rewards = records.of_kind(record, REWARDS) if reads_rewards else []
    for obstacle in filter(None, (entry["obstacle"] for entry in rewards)):
        raise PolicyError(
            f"The policy reads rewards, which {obstacle} may change after NormalizeReward, so it "
            f"cannot take raw ones. {_ACT_IN_THE_ENV} To export it, train with NormalizeReward "
            "as the last wrapper of rewards."
        )
    divisor = float(deviation(rewards[0])) if rewards else 1.0
    if not (entries := records.of_kind(record, OBSERVATIONS)):
        return Scaling(reward_divisor=divisor)
    obstacle = next(filter(None, (entry["obstacle"] for entry in entries)), None)
    own = [it for it in entries if it["receivers"].get(ONLY_AGENT, it["receivers"].get(str(agent)))]
    if obstacle or len(own) != 1:
        raise PolicyError(
            f"{obstacle or 'The environment'} changes or copies what NormalizeObservation gives, "
            f"so the policy cannot take raw observations. {_ACT_IN_THE_ENV} To export it, train "
            "with NormalizeObservation as the last wrapper of observations, or with RLlib's "
            "MeanStdFilter, which also clips."
        )
    (entry,) = own
    space = Box(np.array(entry["low"]), np.array(entry["high"]), dtype=entry["low"].dtype)
    return Scaling(space, entry["mean"], deviation(entry), divisor)


def as_metadata(record: Record) -> dict[str, str]:
    """What `ExportedActor.suited_to` needs to know."""
    rewards = [
        entry | {"mean": float(entry["mean"]), "var": float(entry["var"])}
        for entry in records.of_kind(record, REWARDS)
    ]
    described = {"observations": bool(records.of_kind(record, OBSERVATIONS)), "rewards": rewards}
    return {"normalized": json.dumps(described)} if record else {}


def deviation(entry: records.Entry) -> Any:
    return np.sqrt(entry["var"] + entry["epsilon"])
