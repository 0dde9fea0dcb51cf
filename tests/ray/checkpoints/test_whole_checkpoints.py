"""A checkpoint is whole, or it is the previous one."""

import json
import os
import resource
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import failing_disk
import numpy as np
import pytest
import ray
import rllib_evaluate
from pyarrow import fs
from ray.rllib._distro.checkpoints import contents
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.checkpoints import (
    Checkpointable,
    convert_to_msgpack_checkpoint,
    get_checkpoint_info,
)
from rllib_evaluate.errors import PolicyError
from scenarios.processes import run_on_stock, run_python
from scenarios.stopped_saves import MODULE, actor_of, cut_after_the_commit, tiny_ppo, weights
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

TORCH = PPOConfig().framework_str == "torch"
STACKS = ["new", "old"] if TORCH else ["old"]
new_stack = pytest.mark.skipif(not TORCH, reason="only PyTorch has the new API stack")
STOP = "import sys; from scenarios import stopped_saves; stopped_saves.main(*sys.argv[1:])"


def test_a_stopped_save_leaves_the_old_or_the_new(tmp_path):
    every = ("23", "3") if TORCH else ("7", "7")
    print(run_python(STOP, STACKS[0], *every, **failing_disk.preloading(tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize("stack", STACKS)
def test_a_save_stopped_at_every_operation(stack, tmp_path):
    print(run_python(STOP, stack, "1", "1", **failing_disk.preloading(tmp_path)))


class Box(Checkpointable):
    """The smallest thing that can be saved: a number, and more boxes."""

    def __init__(self, number=0, names=()):
        self.number, self.boxes = number, {name: Box(number) for name in names}

    def numbers(self):
        return [self.number, *(box.number for box in self.boxes.values())]

    def get_state(self, components=None, *, not_components=(), **_):
        names = self.boxes.keys() - set(not_components)
        return {"number": self.number} | {name: self.boxes[name].get_state() for name in names}

    def set_state(self, state):
        self.number = state["number"]

    def get_ctor_args_and_kwargs(self):
        return (), {"names": list(self.boxes)}

    def get_checkpointable_components(self):
        return list(self.boxes.items())


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def stop_the_repair(disk):
    """Runs with the failing disk."""
    folder = disk / "run"
    Box(1, "ab").save_to_path(folder, use_msgpack=True)
    cut_after_the_commit(lambda: Box(2, "bc").save_to_path(folder))
    unfinished, count = failing_disk.snapshot(disk), 0
    for trials in (
        failing_disk.stops(disk, lambda: Box.from_checkpoint(folder), failing_disk.KILL),
        failing_disk.power_cuts(disk, lambda: Box.from_checkpoint(folder), mixes=3),
    ):
        failing_disk.put_back(disk, unfinished)
        for _ in trials:
            assert Box.from_checkpoint(folder).numbers() == [2, 2, 2]
            assert not (folder / "a").exists()
            count += 1
    for stop_at in range(1, 30):
        failing_disk.put_back(disk, unfinished)
        with failing_disk.failing(disk, failing_disk.FULL, stop_at):
            assert Box.from_checkpoint(folder).numbers() == [2, 2, 2]
    print(count, "repairs stopped")


@new_stack
def test_the_repair_of_a_cut_save_may_be_cut_too(tmp_path):
    (tmp_path / "disk").mkdir()
    code = """
        import pathlib, sys
        sys.path.append(sys.argv[1])
        from test_whole_checkpoints import stop_the_repair
        stop_the_repair(pathlib.Path(sys.argv[2]))
    """
    here = Path(__file__).parent
    print(run_python(code, here, tmp_path / "disk", **failing_disk.preloading(tmp_path)))


@pytest.mark.parametrize("part", ["", "b"])
def test_a_cut_save_opens_on_a_read_only_disk(part, tmp_path, monkeypatch):
    Box(1, "ab").save_to_path(tmp_path)
    cut_after_the_commit(lambda: Box(2, "bc").save_to_path(tmp_path))
    before = failing_disk.snapshot(tmp_path)

    def read_only(change):
        def refuse(path, *more, **keywords):
            if Path(path).is_relative_to(tmp_path):
                raise OSError(30, "Read-only file system")
            return change(path, *more, **keywords)

        return refuse

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, read_only(getattr(os, name)))
        assert set(Box.from_checkpoint(tmp_path / part).numbers()) == {2}
    assert failing_disk.snapshot(tmp_path) == before


def test_a_part_that_was_saved_alone_and_cut_is_whole(tmp_path):
    Box(1, "ab").save_to_path(tmp_path)
    cut_after_the_commit(lambda: Box(2).save_to_path(tmp_path / "a"))
    assert Box.from_checkpoint(tmp_path).numbers() == [1, 2, 1]


def test_stale_files_go_and_the_users_stay(tmp_path):
    folder = tmp_path / "run"
    Box(1, "abc").save_to_path(folder, use_msgpack=True)
    Box(7).save_to_path(folder / "best")
    for name in ("notes.txt", "a/notes.txt", "c/notes.txt"):
        (folder / name).write_text("mine")
    users = {name for name in names_in(folder) if "best" in name or "notes" in name}
    Box(2, "c").save_to_path(folder)
    Box(2, "c").save_to_path(tmp_path / "fresh")
    assert names_in(folder) == names_in(tmp_path / "fresh") | users | {"a"}
    assert Box.from_checkpoint(folder).numbers() == [2, 2]


def test_a_partial_save_keeps_the_other_parts(tmp_path):
    Box(1, "ab").save_to_path(tmp_path / "run")
    for name, numbers in {"run": [2, 2, 1], "fresh": [2, 2, 0]}.items():
        box = Box(2, "ab")
        box.save_to_path(tmp_path / name, state=box.get_state(not_components="b"))
        assert Box.from_checkpoint(tmp_path / name).numbers() == numbers


def test_the_folder_itself_stays(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real")
    for number, path in enumerate([".", tmp_path / "link", "../link/"]):
        Box(number, "a").save_to_path(path)
        assert Box.from_checkpoint(".").numbers() == [number] * 2
    assert (tmp_path / "link").is_symlink()
    Path("state.pkl").chmod(0o600)
    Box(5, "a").save_to_path(".")
    assert Path("state.pkl").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second filesystem")
def test_a_part_may_lie_on_another_disk(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        (tmp_path / "a").symlink_to(other)
        for number in (1, 2):
            Box(number, "a").save_to_path(tmp_path)
            assert Box.from_checkpoint(other).number == number


def test_what_is_in_the_way_fails_the_save_before_it_changes_anything(tmp_path):
    Box(1, "a").save_to_path(tmp_path)
    (tmp_path / "b").write_text("mine")
    before = failing_disk.snapshot(tmp_path)
    with pytest.raises(FileExistsError, match=r"in the way.*/b"):
        Box(2, "ab").save_to_path(tmp_path)
    assert failing_disk.snapshot(tmp_path) == before


def test_the_next_save_removes_an_abandoned_draft(tmp_path):
    for _ in ("a first save", "a later one"):
        if not (child := os.fork()):
            Box.get_state = lambda *_, **__: os._exit(0)
            Box(1).save_to_path(tmp_path / "run")
        os.waitpid(child, 0)
        assert any(tmp_path.rglob(".*"))
        Box(2).save_to_path(tmp_path / "run")
        assert not any(tmp_path.rglob(".*"))


def test_threads_may_save_to_one_folder(tmp_path):
    def keep_saving(number):
        for _ in range(5):
            Box(number, "ab").save_to_path(tmp_path)
        finished.append(number)

    finished, threads = [], [threading.Thread(target=keep_saving, args=[n]) for n in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(finished) == 3 and len(set(Box.from_checkpoint(tmp_path).numbers())) == 1


@pytest.mark.parametrize("moment", ["record", "stale"])
def test_a_signal_handler_may_save_during_a_save(moment, tmp_path, monkeypatch):
    Box(0, "a").save_to_path(tmp_path)
    step = getattr(contents, moment)

    def interrupted(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGUSR1)
        return step(*arguments)

    def save_and_leave(*_):
        Box(2, "a").save_to_path(tmp_path)
        raise SystemExit

    monkeypatch.setattr(contents, moment, interrupted)
    before = signal.signal(signal.SIGUSR1, save_and_leave)
    try:
        with pytest.raises(SystemExit):
            Box(1, "a").save_to_path(tmp_path)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert Box.from_checkpoint(tmp_path).numbers() == [2, 2]


def test_another_filesystem_is_written_as_in_stock_ray():
    cloud = fs._MockFileSystem()
    assert Box(3, "a").save_to_path("bucket/run", filesystem=cloud) == "bucket/run"
    assert Box.from_checkpoint("bucket/run", filesystem=cloud).numbers() == [3, 3]


def two_policies(stack):
    config = tiny_ppo(old_stack=stack == "old")
    config.environment(MultiAgentCartPole, env_config={"num_agents": 2})
    if stack == "new":
        config.env_runners(env_to_module_connector=filter_for_each_agent)
    return config.multi_agent(policies=["p0", "p1"], policy_mapping_fn=lambda n, *_, **__: f"p{n}")


def filter_for_each_agent(*_):
    from ray.rllib.connectors.env_to_module import MeanStdFilter

    return MeanStdFilter(multi_agent=True)


@pytest.fixture(scope="module", params=STACKS)
def team(request, tmp_path_factory):
    algorithm = two_policies(request.param).build_algo()
    algorithm.train()
    algorithm.save(str(folder := tmp_path_factory.mktemp("team")))
    yield algorithm, folder
    algorithm.stop()


def copy_of(folder, target, listed):
    """Unless `listed`, as stock Ray writes it."""
    shutil.copytree(folder, target)
    for file in () if listed else target.rglob("*.json"):
        metadata = json.loads(file.read_text())
        del metadata[contents.KEY]
        file.write_text(json.dumps(metadata))
    return target


@pytest.mark.parametrize("listed", [True, False])
def test_a_folder_that_lacks_a_part_is_refused_by_name(team, listed, tmp_path):
    algorithm, whole = team
    parts = [p.parent for p in whole.glob("*/**/*.json")] + list(whole.glob("*/**/*state.pkl"))
    assert len(parts) >= 4
    for number, part in enumerate(part.relative_to(whole) for part in parts):
        copy = copy_of(whole, tmp_path / str(number), listed)
        shutil.rmtree(copy / part) if (copy / part).is_dir() else (copy / part).unlink()
        ways = [Algorithm.from_checkpoint, algorithm.restore, algorithm.restore_from_path]
        for way in [*ways, Policy.from_checkpoint]:
            with pytest.raises(FileNotFoundError, match=f"lacks {part}\\. "):
                way(str(copy))


def test_a_partial_restore_needs_only_its_part(team, tmp_path):
    algorithm, whole = team
    copy = copy_of(whole, tmp_path / "copy", listed=True)
    shutil.rmtree(next(copy.rglob("p1")))
    if algorithm.config.enable_rl_module_and_learner:
        part = MODULE.replace("default_policy", "p0")
        algorithm.restore_from_path(copy / part, component=part.replace("p0", "p1"))
        assert weights(algorithm.get_module("p1")) == weights(algorithm.get_module("p0"))
    else:
        assert list(Policy.from_checkpoint(str(copy), policy_ids=["p0"])) == ["p0"]
        with pytest.raises(PolicyError, match="p1 is missing"):
            rllib_evaluate.load(copy)
    assert rllib_evaluate.load(copy, policy="p0", agent="0").id == "p0"


def test_the_stored_path_is_the_folders_own(team):
    for file in team[1].rglob("*.json"):
        assert ".rllib-" not in file.read_text()
    assert Path(get_checkpoint_info(str(team[1]))["state_file"]).parent == team[1]


def test_a_removed_policy_does_not_come_back(team, tmp_path):
    algorithm, whole = team
    copies = [copy_of(whole, tmp_path / str(listed), listed) for listed in (True, False)]
    new = algorithm.config.enable_rl_module_and_learner
    if new:
        algorithm.remove_module("p1", new_agent_to_module_mapping_fn=lambda *_, **__: "p0")
    else:
        algorithm.remove_policy("p1", policy_mapping_fn=lambda *_, **__: "p0")
    for copy in copies:
        algorithm.save(str(copy))
        assert get_checkpoint_info(str(copy))["module_ids" if new else "policy_ids"] == {"p0"}


def test_a_conversion_in_place_leaves_no_pickle_to_hide_it(tmp_path):
    algorithm = tiny_ppo(old_stack=True).build_algo()
    algorithm.train()
    algorithm.save(str(tmp_path))
    assert convert_to_msgpack_checkpoint(str(tmp_path), str(tmp_path)) == str(tmp_path)
    assert not any(tmp_path.rglob("*.pkl"))
    opened = Policy.from_checkpoint(str(tmp_path))["default_policy"]
    assert weights(opened) == weights(actor_of(algorithm))
    algorithm.train()
    algorithm.restore(str(tmp_path))
    assert algorithm.train()["training_iteration"] == 2
    algorithm.stop()


@new_stack
@pytest.mark.slow
def test_stock_ray_opens_and_overwrites_what_a_trial_saved(tmp_path):
    config = tiny_ppo().env_runners(env_to_module_connector=None)
    trial = ray.remote(PPO).__ray_metadata__.modified_class(config)  # As Tune's actor is.
    trial.train()
    trial.save(str(tmp_path))
    trial.stop()
    code = """
        import sys, ray
        from ray.rllib.algorithms.algorithm import Algorithm

        ray.init(num_cpus=1, include_dashboard=False)
        algorithm = Algorithm.from_checkpoint(sys.argv[1])
        algorithm.train()
        algorithm.save(sys.argv[1])
    """
    run_on_stock(code, tmp_path)
    opened = Algorithm.from_checkpoint(str(tmp_path))
    opened.stop()
    assert opened.iteration == 2


def test_msgpack_does_not_change_what_workers_get(tmp_path):
    Box(np.ones(2)).save_to_path(tmp_path, use_msgpack=True)
    assert list(Box.from_checkpoint(tmp_path).number) == [1, 1]
    # As Ray packs each argument. What msgpack cannot hold is left to pickle.
    left_to_pickle = []
    ray._raylet.MessagePackSerializer.dumps([np.ones(2)], lambda it: left_to_pickle.append(it) or 0)
    assert [type(it) for it in left_to_pickle] == [np.ndarray], "an array arrives as a dict"


@new_stack
def test_a_remote_learner_that_fails_raises_and_goes_on(tmp_path):
    def limit_files_to(size):
        limits = size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        set_limit, kind = resource.setrlimit, resource.RLIMIT_FSIZE
        algorithm.learner_group.foreach_learner(lambda _: set_limit(kind, limits))

    try:
        with built(tiny_ppo().learners(num_learners=1)) as algorithm:
            algorithm.save(str(tmp_path))
            before = failing_disk.snapshot(tmp_path)
            algorithm.train()
            limit_files_to(1000)
            with pytest.raises(OSError, match="too large"):
                algorithm.save(str(tmp_path))
            assert failing_disk.snapshot(tmp_path) == before
            limit_files_to(resource.getrlimit(resource.RLIMIT_FSIZE)[0])
            algorithm.train()
            algorithm.save(str(tmp_path))
            algorithm.restore(str(tmp_path))
            assert algorithm.iteration == 2
            (tmp_path / MODULE / "module_state.pkl").write_bytes(b"")
            with pytest.raises(EOFError):
                algorithm.restore(str(tmp_path))
    finally:
        ray.shutdown()
