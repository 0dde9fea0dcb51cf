"""A run that its one node cannot hold trains anyway, or says what to change."""

import os
import subprocess
import sys

import pytest
import ray
from ray import tune
from ray._distro import make_room
from ray.rllib.algorithms.bc import BCConfig
from scenarios.processes import run_python
from small_runs import small_ppo
from training import built, raises

pytestmark = [pytest.mark.environments("torch"), pytest.mark.usefixtures("patient_ray")]


@pytest.fixture
def one_cpu():
    ray.init(num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=500 << 20)
    yield
    ray.shutdown()


@pytest.mark.only_on("linux", reason="It sets the CPUs that a process may use.")
def test_the_readme_example_trains_on_one_core():
    printed = run_python("""
        import os, signal
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from ray.rllib.algorithms.ppo import PPOConfig

        signal.signal(signal.SIGALRM, lambda *_: (print("still waiting", flush=True), os._exit(1)))
        signal.alarm(240)
        config = PPOConfig().environment("CartPole-v1")
        result = config.training(train_batch_size=128, num_epochs=1).build_algo().train()
        assert result["env_runners"]["num_env_steps_sampled"] == 128
    """)
    assert "share the cores. Fewer env runners" in printed


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=close", "OMP_PLACES=threads"])
@pytest.mark.only_on("linux", reason="It sets the CPUs that a process may use.")
def test_cpus_count_although_openmp_pinned_the_process(variable):
    if (given := len(os.sched_getaffinity(0))) == 1:
        pytest.skip("This machine has one CPU, so there is none to take away")
    code = "import os, torch, ray; torch.ones(999, 999).sum(); "
    code += "print(len(os.sched_getaffinity(0)), ray._private.utils.get_num_cpus())"
    command = ["env", "-u", "OMP_NUM_THREADS", variable, sys.executable, "-c", code]
    pinned, counted = map(int, subprocess.check_output(command).split())
    assert pinned < counted == given


def test_a_trial_that_needs_more_cpus_than_the_node_has(one_cpu, tmp_path):
    trainable = tune.with_resources(lambda _: {"score": 7}, {"cpu": 2})
    run_config = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    assert tune.Tuner(trainable, run_config=run_config).fit()[0].metrics["score"] == 7


@pytest.mark.parametrize(
    ("arguments", "cpus"),
    [
        ({}, 3),
        ({"concurrency": None}, 2),
        ({"concurrency": (3, 9), "num_cpus": None}, 4),
        ({"concurrency": 4, "num_cpus": 0.5}, 3),
        ({"concurrency": None, "compute": ray.data.ActorPoolStrategy(size=5)}, 6),
    ],
)
def test_ray_datas_pool_is_counted_however_it_is_given(arguments, cpus, monkeypatch):
    wanted = []
    monkeypatch.setattr(ray._private.auto_init_hook, "auto_init_ray", lambda: None)
    monkeypatch.setattr(make_room, "_fit", lambda resources, _: wanted.append(resources))
    config = BCConfig().offline_data(input_="rows", materialize_mapped_data=False)
    make_room.for_algorithm(config.offline_data(map_batches_kwargs=arguments))
    assert wanted == [{"CPU": cpus}]


@pytest.mark.only_on("linux", reason="A Mac gets other advice.")
def test_a_missing_gpu_is_named(one_cpu):
    config = small_ppo(1).env_runners(num_gpus_per_env_runner=1)
    with raises("reserve 1 GPU, and Ray has 0. Ask for fewer"), built(config):
        pass
