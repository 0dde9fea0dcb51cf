"""Small training runs, and waiting for what they do."""

import time

# Beside other tests, workers at Ray's nice 15 hardly run, and a slow template is passed over.
ON_A_BUSY_MACHINE = {"RAY_worker_niceness": "1", "RAY_worker_register_timeout_seconds": "600"}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s in vain"
        time.sleep(0.1)
    return value


def on_runners(algorithm, function):
    return algorithm.env_runner_group.foreach_env_runner(function, local_env_runner=False)


def small_ppo(runners):
    from ray.rllib.algorithms.ppo import PPOConfig

    return (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=runners)
        .training(train_batch_size=40 * max(runners, 2), minibatch_size=40, num_epochs=1)
        .fault_tolerance(delay_between_env_runner_restarts_s=0)
    )
