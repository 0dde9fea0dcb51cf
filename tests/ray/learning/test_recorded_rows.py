"""A recording holds every row that was sampled, and a write that fails raises."""

import json
import shutil

import msgpack
import pyarrow.parquet
import pytest
from ray.rllib.offline import JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from scenarios.faulty_envs import MODES, config_for
from scenarios.processes import run_python
from training import built

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

slow = pytest.mark.slow
KINDS = ["episodes", "columns"] * ("new" in MODES) + ["json", "dataset"]


def cases(*quick, kinds=KINDS):
    pairs = [(kind, runners) for kind in kinds for runners in (0, 1)]
    return pytest.mark.parametrize(
        ("kind", "runners"), [pytest.param(*p, marks=[] if p in quick else slow) for p in pairs]
    )


def recording(kind, folder, runners, rows_per_file=3, **env_config):
    config = config_for(MODES[-(kind in ("json", "dataset"))], runners=runners, **env_config)
    config.env_runners(batch_mode="complete_episodes", rollout_fragment_length=5)
    if kind == "json":
        return config.offline_data(output=str(folder), output_max_file_size=1)
    if kind == "dataset":
        output = {"format": "json", "path": str(folder), "max_num_samples_per_file": rows_per_file}
        return config.offline_data(output="dataset", output_config=output)
    config.offline_data(output=f"local://{folder}", output_max_rows_per_file=rows_per_file)
    return config.offline_data(output_write_episodes=kind == "episodes")


def steps_in(kind, folder):
    if kind in ("json", "dataset"):
        lines = [line for file in folder.iterdir() for line in file.read_text().splitlines()]
        batches = [json.loads(line) for line in lines]
        return sum(batch.get("count") or len(batch["rewards"]) for batch in batches)
    table = pyarrow.parquet.read_table(folder)
    if kind == "columns":
        return table.num_rows
    episodes = [msgpack.unpackb(row) for row in table["item"].to_pylist()]
    return sum(episode["t"] - episode["t_started"] for episode in episodes)


@cases((KINDS[0] if "new" in MODES else "dataset", 0))
def test_stop_writes_the_last_rows(kind, runners, tmp_path):
    with built(recording(kind, tmp_path, runners)) as algorithm:
        algorithm.train()
    assert steps_in(kind, tmp_path) == 20


@cases(kinds=[KINDS[0], "dataset"])
def test_exit_writes_the_last_rows(kind, runners, tmp_path):
    run_python(f"""
        import gc, sys
        sys.path.insert(0, {__file__.rpartition("/")[0]!r})
        from test_recorded_rows import recording
        from training import start_ray

        if {runners}:
            start_ray()
        recording({kind!r}, {str(tmp_path)!r}, {runners}, rows_per_file=99).build_algo().train()
        gc.collect()
    """)
    assert steps_in(kind, tmp_path) == 20


@slow
def test_a_runner_that_fails_writes_its_rows_first(tmp_path):
    kind = "episodes" if "new" in MODES else "dataset"
    with built(recording(kind, tmp_path, 1, 99, fault="raise in step", at=25)) as algorithm:
        algorithm.train()
        algorithm.train()
    assert steps_in(kind, tmp_path) == 40


def block(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.write_text("A file is in the way.")


@cases(("columns", 0))
def test_a_failed_write_raises_in_train(kind, runners, tmp_path):
    with built(recording(kind, folder := tmp_path / "out", runners, 1)) as algorithm:
        block(folder)
        with pytest.raises(OSError, match=r"/out"):
            algorithm.train()
        folder.unlink()
    if kind != "json":  # The rows have waited for another try.
        assert steps_in(kind, folder) == 5


@cases(("columns", 0), kinds=[kind for kind in KINDS if kind != "json"])
def test_a_failed_write_raises_in_stop(kind, runners, tmp_path):
    with built(recording(kind, folder := tmp_path / "out", runners, 99)) as algorithm:
        algorithm.train()
        block(folder)
        with pytest.raises(OSError, match=r"/out"):
            algorithm.stop()
        folder.unlink()


def test_a_user_may_still_drop_the_last_rows(tmp_path):
    if "new" not in MODES:
        pytest.skip("Only the new API stack has this setting")
    config = recording("episodes", tmp_path, 0, 99).offline_data(output_write_remaining_data=False)
    with built(config) as algorithm:
        algorithm.train()
    assert not list(tmp_path.iterdir())


def test_json_writers_that_begin_in_one_second_keep_their_rows(tmp_path):
    for _ in range(5):
        writer = JsonWriter(str(tmp_path))
        writer.write(SampleBatch(rewards=[1.0]))
        writer.cur_file.close()
    assert steps_in("json", tmp_path) == 5
