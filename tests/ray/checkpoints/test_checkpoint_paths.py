"""A path means what it means on stock Ray, and a relative one works too."""

from pathlib import Path

import pytest
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.checkpoints import get_checkpoint_info
from ray.train._internal.storage import StorageContext
from scenarios.processes import run_python
from scenarios.stopped_saves import actor_of, is_new, tiny_ppo, weights, whole_state

pytestmark = pytest.mark.environments("torch", "tf")


@pytest.fixture
def places(tmp_path, monkeypatch):
    """Each way to write a path, and where it leads."""
    here, home = tmp_path / "here", tmp_path / "home"
    (home / "deep").mkdir(parents=True)
    here.mkdir()
    (here / "link").symlink_to(home / "deep")
    monkeypatch.chdir(here)
    monkeypatch.setenv("HOME", str(home))
    yield {
        "~/run": home / "run",
        Path("~/other"): home / "other",
        "run 12:30": here / "run 12:30",
        "run:2/#a%20": here / "run:2/#a%20",
        Path("a/b"): here / "a/b",
        "link/../beside": home / "beside",
        (here / "by uri").as_uri(): here / "by uri",
    }
    assert not (here / "~").exists() and not (here / "file:").exists()


def test_saves_and_restores_take_every_kind_of_path(places):
    writer, reader = tiny_ppo().build_algo(), tiny_ppo().build_algo()
    for given, folder in places.items():
        writer.train()
        saved = writer.save(given)
        assert Path(saved.checkpoint.path).resolve() == folder
        assert Path(get_checkpoint_info(given)["state_file"]).resolve().parent == folder
        for way in (reader.restore, reader.restore_from_path):
            reader._iteration = 0
            way(given)
            assert whole_state(reader) == whole_state(writer)
        reader.restore(saved)
        if is_new(writer):
            assert weights(reader.get_module()) == weights(writer.get_module())
            assert Path(writer.save_to_path(given)).resolve() == folder
    opened = Algorithm.from_checkpoint("~/run")
    assert opened.iteration == 1
    if not is_new(writer):
        writer.export_policy_checkpoint("~/policy")
        assert weights(Policy.from_checkpoint("~/policy")) == weights(actor_of(writer))
    for algorithm in (writer, reader, opened):
        algorithm.stop()


def test_tune_takes_every_kind_of_path(places):
    assert Path(tune.Checkpoint("relative").path) == Path.cwd() / "relative"
    for given, folder in places.items():
        assert Path(tune.Checkpoint(given).path).resolve() == folder
        storage = StorageContext(tune.RunConfig(storage_path=given).storage_path, "run")
        assert Path(storage.storage_fs_path).resolve() == folder


@pytest.mark.slow
def test_tune_resumes_from_a_relative_path(tmp_path):
    code = """
        import os, sys, ray
        from ray import tune

        def fails_once(_):
            if not os.path.exists(flag := f"{folder}/failed"):
                open(flag, "w").close()
                raise RuntimeError
            tune.report({"score": 1})

        ray.init(num_cpus=1, include_dashboard=False)
        os.chdir(folder := sys.argv[1])
        os.environ["HOME"] = folder
        tune.Tuner(fails_once, run_config=tune.RunConfig("run", "~/results")).fit()
        os.chdir("results/run")
        assert not tune.Tuner.restore(".", fails_once, resume_errored=True).fit().errors
        assert len(tune.Tuner.restore("~/results/run", fails_once).get_results()) == 1
    """
    run_python(code, tmp_path)
    assert len(list(tmp_path.rglob("result.json"))) == 1
    assert any(tmp_path.glob("results/run/*/result.json"))
