"""Stops each kind of save at its file operations, and opens what is left in each way in turn.

It runs in a process that `failing_disk.preloading` set up, and starts no cluster.
"""

import itertools
import json
import logging
import tempfile
from collections import Counter
from pathlib import Path

import failing_disk
import numpy as np
import pytest
import rllib_evaluate
import tree
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.policy.policy import Policy
from small_runs import small_ppo

MODULE, POLICY = "learner_group/learner/rl_module/default_policy", "policies/default_policy"
USERS = {"notes.txt": b"mine", "plots": {"return.png": b"mine too"}}


class Diarist(PPO):
    """A user's subclass, with a file of its own."""

    def save_checkpoint(self, checkpoint_dir):
        super().save_checkpoint(checkpoint_dir)
        Path(checkpoint_dir, "diary.txt").write_text(str(self.iteration))

    def load_checkpoint(self, checkpoint_dir):
        written = Path(checkpoint_dir, "diary.txt").read_text()
        super().load_checkpoint(checkpoint_dir)
        assert written == str(self.iteration), "the subclass's file is of another save"


def tiny_ppo(old_stack=False):
    config = small_ppo(0).training(train_batch_size=40)
    if old_stack or not config.enable_rl_module_and_learner:
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
        return config.training(model={"fcnet_hiddens": [4]})
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    return config.rl_module(model_config={"fcnet_hiddens": [4]})


def is_new(algorithm):
    return algorithm.config.enable_rl_module_and_learner


def actor_of(algorithm):
    if is_new(algorithm):
        return algorithm.learner_group._learner.module["default_policy"]
    return algorithm.get_policy()


def weights(actor):
    state = actor.get_weights() if isinstance(actor, Policy) else actor.get_state()
    return sum(float(np.abs(part).sum()) for part in tree.flatten(state))


def whole_state(algorithm):
    if not is_new(algorithm):
        return algorithm.iteration, weights(actor_of(algorithm))
    (filtered,) = algorithm.env_runner._env_to_module.get_state()["MeanStdFilter"].values()
    return (
        algorithm.iteration,
        weights(actor_of(algorithm)),
        filtered["running_stats"][0]["num_pushes"],
    )


def ways_to_open_an_actor(reader, inner=""):
    def restore_from_path(folder):
        actor_of(reader).restore_from_path(folder / inner)
        return weights(actor_of(reader))

    def component(folder):
        reader.restore_from_path(folder / inner, component=MODULE)
        return weights(actor_of(reader))

    def from_checkpoint(folder):
        return weights(
            (RLModule if is_new(reader) else Policy).from_checkpoint(str(folder / inner))
        )

    return [from_checkpoint, restore_from_path, component] if is_new(reader) else [from_checkpoint]


def ways_to_open_an_algorithm(reader):
    def restore(folder):
        reader.restore(str(folder))
        return whole_state(reader)

    def restore_an_object(folder):
        reader.restore(tune.Checkpoint.from_directory(folder))
        return whole_state(reader)

    def restore_from_path(folder):
        reader.restore_from_path(folder)
        return whole_state(reader)

    def from_checkpoint(folder):
        opened = Algorithm.from_checkpoint(str(folder))
        opened.stop()
        return whole_state(opened)

    def evaluate(folder):
        actor = rllib_evaluate.load(folder)
        return weights(actor._modules["default_policy"] if is_new(reader) else actor._policy)

    ways = [restore, restore_an_object, restore_from_path, from_checkpoint, evaluate]
    return ways + ways_to_open_an_actor(reader, MODULE if is_new(reader) else POLICY)


def save_an_actor(algorithm, folder, msgpack=False):
    if is_new(algorithm):
        actor_of(algorithm).save_to_path(folder, use_msgpack=msgpack)
    else:
        kind = "msgpack" if msgpack else "cloudpickle"
        actor_of(algorithm).export_checkpoint(str(folder), checkpoint_format=kind)


def cut_after_the_commit(save):
    """Leaves the first of the new files in place, and the others waiting."""
    replace, moved = Path.replace, []

    def once(source, target):
        if moved:
            raise KeyboardInterrupt
        moved.append(replace(source, target))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", once)
        save()


def trials(disk, save, every):
    before = failing_disk.snapshot(disk)
    for fault, each in {
        "kills": failing_disk.stops(disk, save, failing_disk.KILL, every),
        "full disks": failing_disk.stops(disk, save, failing_disk.FULL, every),
        "power cuts": failing_disk.power_cuts(disk, save, every=every),
    }.items():
        failing_disk.put_back(disk, before)
        yield from ((fault, returned) for returned in each)


def outcome(way, folder):
    try:
        return way(folder) if folder.exists() else "no folder"
    except Exception as error:
        return repr(error)


def check(writer, first, second, ways, every):
    """`first` saves the old checkpoint, if there is one, and `second` the new one over it."""
    with tempfile.TemporaryDirectory() as name:
        disk, reference = Path(name, "disk"), Path(name, "reference")
        folder = disk / "run"
        disk.mkdir()
        if first:
            failing_disk.put_back(disk, {"run": USERS})
            first(folder)
        old = {way: way(folder) if first else "no folder" for way in ways}
        writer.train()
        second(reference)
        new = {way: way(reference) for way in ways}
        assert all(old[way] != new[way] for way in ways)
        counts, turns = Counter(), itertools.cycle(ways)
        for fault, returned in trials(disk, lambda: second(folder), every):
            way = next(turns)
            found = outcome(way, folder)
            where = f"after {fault} number {counts[fault] + 1}, {way.__name__} gave {found}"
            assert found in (old[way], new[way]), f"neither the old nor the new: {where}"
            assert found == new[way] or not returned, f"the save returned, but {where}"
            assert not first or all(failing_disk.snapshot(folder / k) == USERS[k] for k in USERS)
            counts.update([fault, "new" if found == new[way] else "old"])
        assert counts["old"] and counts["new"] >= 3
        return counts


def main(stack, every, every_for_actors):
    logging.disable(logging.WARNING)
    config = tiny_ppo(old_stack=stack == "old")
    writer, reader = Diarist(config), Diarist(config)
    writer.train()

    def save(folder):
        writer.save(str(folder))

    def pickled(folder):
        save_an_actor(writer, folder)

    def packed(folder):
        save_an_actor(writer, folder, msgpack=True)

    # Each stack's reader prefers another format, so that one is made stale.
    change = (packed, pickled) if is_new(writer) else (pickled, packed)
    whole, part = ways_to_open_an_algorithm(reader), ways_to_open_an_actor(reader)
    counts = {
        "an algorithm": check(writer, save, save, whole, int(every)),
        "an algorithm's first save": check(writer, None, save, whole[:1], int(every)),
        "a module or policy, in another format": check(
            writer, *change, part, int(every_for_actors)
        ),
    }
    print(json.dumps(counts))
