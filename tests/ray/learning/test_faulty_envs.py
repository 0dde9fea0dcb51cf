"""An iteration waits for a slow environment, and raises for one that only hangs or fails."""

import logging
import threading

import pytest
import ray
from marks import slow_with_tensorflow
from scenarios.faulty_envs import MODES, Faulty, MotorError, config_for, sampled
from small_runs import eventually
from training import built

pytestmark = [pytest.mark.environments("torch", "tf"), pytest.mark.usefixtures("patient_ray")]

slow = pytest.mark.slow


def cases(*names):
    """Remote runners are slow to start, so only one case is in the default run."""
    first = ("new", names[0])
    pairs = [(mode, name) for mode in MODES for name in names]
    return pytest.mark.parametrize(
        ("mode", "name"), [pytest.param(*p, marks=[] if p == first else slow) for p in pairs]
    )


@pytest.fixture
def short_defaults(monkeypatch):
    """The default timeouts of a minute or two, shrunk with the environments' delays."""
    from ray.rllib._distro.learning.sampling import runner_manager

    monkeypatch.setattr(runner_manager, "DEFAULTS", dict.fromkeys(runner_manager.DEFAULTS, 1.0))
    return lambda c: c.env_runners(sample_timeout_s=1.0).evaluation(evaluation_sample_timeout_s=1.0)


def with_sub_env_restarts(config):
    class Counted(config.env):
        made = 0

        def __init__(self, env_config):
            Counted.made += 1
            if Counted.made > 60:
                pytest.fail("The environment is restarted for ever")
            super().__init__(env_config)

    return config.environment(Counted).fault_tolerance(
        restart_failed_sub_environments=True, num_consecutive_env_runner_failures_tolerance=3
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("team", [False, pytest.param(True, marks=slow)])
@pytest.mark.parametrize(
    "fault",
    [{"fault": "raise in reset"}, {"fault": "raise in step"}, {"fault": "raise in step", "at": 3}],
    ids=["reset", "step", "third step"],
)
def test_a_sub_env_that_always_fails_raises_its_own_error(mode, team, fault):
    with (
        built(with_sub_env_restarts(config_for(mode, team=team, **fault))) as algorithm,
        pytest.raises(MotorError, match="unplugged"),
    ):
        algorithm.train()


@pytest.mark.parametrize("mode", MODES)
def test_a_sub_env_that_fails_now_and_then_is_survived(mode):
    config = with_sub_env_restarts(config_for(mode, fault="raise in step", at=33))
    with built(config) as algorithm:
        assert [sampled(algorithm.train()) for _ in range(8)] == list(range(20, 161, 20))


@cases("PPO", "DQN", "IMPALA")
def test_a_runner_that_always_fails_raises_the_envs_error(mode, name):
    fault = "raise in reset" if name == "DQN" else "raise in step"
    config = config_for(mode, name, runners=1, fault=fault)
    config.fault_tolerance(num_consecutive_env_runner_failures_tolerance=1 if name == "PPO" else 9)
    with built(config) as algorithm, pytest.raises(MotorError, match="unplugged"):
        algorithm.train()


@slow
@pytest.mark.parametrize("restarts", [{"max_num_env_runner_restarts": 1}, {}])
def test_the_envs_error_is_raised_when_no_runner_is_left(restarts):
    config = config_for(MODES[0], runners=1, fault="raise in step")
    config.fault_tolerance(restart_failed_env_runners=bool(restarts), **restarts)
    with (
        built(config.fault_tolerance(ignore_env_runner_failures=True)) as algorithm,
        pytest.raises(MotorError, match="unplugged"),
    ):
        algorithm.train()


@slow
def test_a_runner_that_always_crashes_raises():
    with (
        built(config_for(MODES[0], runners=1, fault="crash")) as algorithm,
        pytest.raises(ray.exceptions.RayActorError),
    ):
        algorithm.train()


@slow
def test_the_pause_before_a_restart_is_no_hang(soon_hung, tmp_path):
    fault = {"fault": "raise in step", "at": 3, "lives": [0], "folder": str(tmp_path)}
    config = config_for(MODES[0], runners=1, **fault).env_runners(sample_timeout_s=0.3)
    with built(config.fault_tolerance(delay_between_env_runner_restarts_s=5)) as algorithm:
        assert sampled(algorithm.train()) == 20


@slow
@cases("PPO", "APPO")
def test_every_iteration_trains_though_a_runner_fails_now_and_then(mode, name, tmp_path):
    fault = {"fault": "raise in step", "at": 25, "lives": [0], "folder": str(tmp_path)}
    with built(config_for(mode, name, runners=1, **fault)) as algorithm:
        counts = [0] + [sampled(algorithm.train()) for _ in range(4)]
        assert counts == sorted(set(counts))
        assert algorithm.env_runner_group.num_remote_worker_restarts() == 1


@cases("PPO")
def test_a_slow_env_is_awaited_in_training_and_evaluation(mode, name, short_defaults):
    config = short_defaults(config_for(mode, name, runners=1, fault="sleep", value=0.1))
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1, evaluation_duration=1)
    config.evaluation(evaluation_config={"env_config": {"fault": "sleep", "value": 0.4}})
    with built(config) as algorithm:
        result = algorithm.train()
    assert sampled(result) == 20
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 5


@slow
@pytest.mark.parametrize(("timeout", "dropped"), [(1.0, 0), (0.9, 1)], ids=["default", "chosen"])
def test_only_a_chosen_timeout_drops_a_late_runner(timeout, dropped, short_defaults):
    config = config_for(MODES[0], runners=2, fault="sleep", value=0.3, runner=2)
    with built(config.env_runners(sample_timeout_s=timeout)) as algorithm:
        assert sampled(algorithm.train()) == 20
        assert min(algorithm.env_runner_group.num_env_runners_dropped_lifetime(), 1) == dropped


@slow
def test_a_chosen_timeout_that_no_runner_meets_still_trains():
    config = config_for(MODES[0], runners=1, fault="sleep", value=0.1)
    with built(config.env_runners(sample_timeout_s=0.5)) as algorithm:
        assert sampled(algorithm.train()) == 20


@slow
@pytest.mark.parametrize(("name", "seconds"), [("PPO", 3.3), ("IMPALA", 0.7)])
def test_the_real_defaults_wait(name, seconds):
    config = config_for(MODES[0], name, runners=1, fault="sleep", value=seconds)
    config.reporting(min_time_s_per_iteration=type(config)().min_time_s_per_iteration)
    with built(config) as algorithm:
        assert sampled(algorithm.train()) >= 20


@pytest.fixture
def soon_hung(monkeypatch):
    monkeypatch.setattr("ray.rllib._distro.learning.sampling.runner_manager.SECONDS_UNTIL_HUNG", 0)


@cases("PPO", "IMPALA")
def test_an_env_that_hangs_raises(mode, name, soon_hung):
    config = config_for(mode, name, runners=1, fault="sleep", value=3600, at=3)
    with (
        built(config.env_runners(sample_timeout_s=0.2)) as algorithm,
        pytest.raises(TimeoutError, match=r"hangs: the env runners \[1\]"),
    ):
        algorithm.train()


@slow
def test_training_goes_on_beside_a_runner_that_hangs(soon_hung, tmp_path):
    fault = {"fault": "sleep", "value": 3600, "at": 3, "runner": 2, "lives": [0]}
    config = config_for(MODES[0], runners=2, folder=str(tmp_path), **fault)
    with built(config.env_runners(sample_timeout_s=0.5)) as algorithm:
        group = algorithm.env_runner_group
        eventually(lambda: sampled(algorithm.train()) and group.num_remote_worker_restarts())
        assert group.num_healthy_remote_workers() == 2


@pytest.mark.parametrize("mode", MODES)
def test_a_local_env_that_hangs_is_reported(mode, monkeypatch, caplog):
    from ray.rllib._distro.learning.sampling import stuck_envs

    inside, released, step = threading.Event(), threading.Event(), Faulty.step

    def wait_for_the_motor(env, action):
        inside.set()
        released.wait()
        return step(env, action)

    monkeypatch.setattr(logging.getLogger(stuck_envs.__name__), "handlers", [caplog.handler])
    with built(config_for(mode)) as algorithm:
        monkeypatch.setattr(Faulty, "step", wait_for_the_motor)
        sampler = threading.Thread(target=algorithm.env_runner.sample)
        sampler.start()
        try:
            assert inside.wait(120)
            seen = stuck_envs.look(set())
            assert "may hang" not in caplog.text
            stuck_envs.look(seen)
        finally:
            released.set()
            sampler.join()
    assert "may hang" in caplog.text and "wait_for_the_motor" in caplog.text


@slow_with_tensorflow
def test_the_old_stacks_impala_goes_on_while_its_only_runner_is_down():
    with built(config_for(MODES[-1], "IMPALA", runners=1)) as algorithm:
        algorithm.env_runner_group._worker_manager.set_actor_state(1, healthy=False)
        algorithm.training_step()
        assert algorithm._counters["num_env_steps_sampled"] == 10  # The driver's own.
        algorithm.train()
        assert algorithm.env_runner_group.num_healthy_remote_workers() == 1
