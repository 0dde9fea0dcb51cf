"""What only the stand-in can show: its own rules, and a Mac that lacks something."""

import os
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np
import pytest
import torch
from scenarios.processes import run_python
from test_mps import FLOAT64, Noise, old_stack_on_gpu, on_gpu, ppo, train_until_weights_move
from training import built, raises

pytestmark = [
    pytest.mark.environments("mps"),
    pytest.mark.only_on("linux", reason="The stand-in for MPS runs there."),
]

TWO_THREADS = """
import threading, torch

def multiply():
    matrix = torch.ones(300, 300, device="mps")
    for _ in range(2000):
        matrix @ matrix

threading.Thread(target=multiply).start()
multiply()
"""


def test_the_stand_in_is_as_strict_as_the_device():
    tensor = torch.ones(2, device="mps")
    with raises("no float64"):
        tensor.double()
    with raises("mps:0 and cpu"):
        tensor + torch.ones(2)
    with raises("Tensor.cpu"):
        tensor.numpy()
    index = torch.zeros(2, dtype=torch.int64, device="mps")
    torch.use_deterministic_algorithms(True)
    try:
        with raises("scatter_add.* does not have a deterministic implementation"):
            tensor.scatter_add(0, index, tensor)
        with raises("index_put.* does not have a deterministic implementation"):
            tensor.index_put((index,), tensor, accumulate=True)
        assert index.scatter_add(0, index, index + 1).tolist() == [2, 0]
    finally:
        torch.use_deterministic_algorithms(False)
    run = subprocess.run([sys.executable, "-c", TWO_THREADS], capture_output=True, text=True)
    assert run.returncode != 0
    assert "two threads are in the device" in run.stderr


def test_a_mac_without_mps_is_told_why():
    for is_built, advice in ((True, "macOS 14"), (False, "built without MPS")):
        with mock.patch.multiple(
            torch.backends.mps, is_available=lambda: False, is_built=lambda b=is_built: b
        ):
            for config in (on_gpu(ppo()), old_stack_on_gpu(ppo())):
                with raises(advice):
                    config.build_algo()
            ppo().validate()


def test_a_gpu_that_ray_does_not_count_is_met_with_advice(tmp_path):
    (tmp_path / "system_profiler").write_text("#!/bin/sh\n")
    (tmp_path / "system_profiler").chmod(0o755)
    run_python(
        r"""
        import ray
        from test_mps import on_gpu, ppo, trains_on
        from training import raises

        # Here RLlib itself starts Ray, and the env runner would stay pending.
        with raises(r"ray.init\(num_gpus=1\)"):
            ppo().env_runners(num_env_runners=1, num_gpus_per_env_runner=1).build_algo()
        with raises(r"ray.init\(num_gpus=1\)"):
            on_gpu(ppo()).validate()
        ray.shutdown()
        ray.init(num_gpus=1, include_dashboard=False)
        trains_on("mps", on_gpu(ppo()))
        """,
        PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
    )


def test_ray_train_refuses_several_workers_on_the_gpu():
    from ray.train.torch.config import _setup_torch_process_group

    with raises("Set num_workers=1"):
        _setup_torch_process_group("nccl", world_rank=0, world_size=2, init_method="env://")


@pytest.mark.slow
def test_a_missing_operation_stops_training():
    run_python(
        """
        from test_mps import asynchronous, on_gpu, ppo, trains_on
        from training import raises

        in_a_runner = ppo().env_runners(num_env_runners=1, num_gpus_per_env_runner=1)
        for config in (on_gpu(ppo()), on_gpu(next(asynchronous())), in_a_runner):
            with raises("not currently implemented for the MPS device"):
                trains_on("mps", config)
        """,
        MPS_STANDIN_LACKS="aten::tanh",
    )


@pytest.mark.slow
def test_a_policy_trained_on_mps_restores_without_it():
    observations = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
    with tempfile.TemporaryDirectory() as new, tempfile.TemporaryDirectory() as old:
        with built(on_gpu(ppo()).environment(Noise, env_config=FLOAT64)) as algorithm:
            train_until_weights_move(algorithm)
            algorithm.save(new)
            batch = {"obs": torch.from_numpy(observations)}
            expected = algorithm.get_module().forward_inference(batch)["action_dist_inputs"]
        with built(old_stack_on_gpu(ppo()).environment(Noise, env_config=FLOAT64)) as algorithm:
            train_until_weights_move(algorithm)
            algorithm.save(old)
            actions = algorithm.get_policy().compute_actions(observations, explore=False)[0]
        paths = os.environ["PYTHONPATH"].split(os.pathsep)
        run_python(
            f"""
            import numpy as np, torch
            from test_mps import FLOAT64, Noise, ppo
            from ray.rllib.core.rl_module.rl_module import RLModule
            from ray.rllib.policy.policy import Policy

            assert not torch.backends.mps.is_available()
            observations = np.float32({observations.tolist()})
            algorithm = ppo().environment(Noise, env_config=FLOAT64).build_algo()
            algorithm.restore_from_path({new!r})
            alone = RLModule.from_checkpoint("{new}/learner_group/learner/rl_module/default_policy")
            for module in (alone, algorithm.get_module()):
                outputs = module.forward_inference({{"obs": torch.from_numpy(observations)}})
                logits = outputs["action_dist_inputs"].detach()
                assert np.allclose(logits, {expected.tolist()}, atol=1e-6)
            algorithm.train()

            policy = Policy.from_checkpoint({old!r})["default_policy"]
            restored = policy.compute_actions(observations, explore=False)[0]
            assert np.allclose(restored, {actions.tolist()}, atol=1e-6)
            """,
            PYTHONPATH=os.pathsep.join(path for path in paths if "mps_standin" not in path),
        )
