"""Whatever goes wrong with a template, the worker starts, and nothing is left behind."""

import contextlib
import fcntl
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
import ray
from doctoring import doctor, failed
from forking import (
    OwnProbe,
    Probe,
    ask,
    cuda_driver,
    probe,
    processes,
    templates,
    treat_probes_as_rllib,
)
from ray._distro.worker_template import gpu_use, launcher, marks, switch
from rllib_doctor import Check, worker_template
from small_runs import eventually

pytestmark = [
    pytest.mark.environments("torch"),
    pytest.mark.own_process,
    pytest.mark.skipif(
        "RAY_FEEDSTOCK_ISOLATED" not in os.environ,
        reason="These tests end and count processes, so they need a process namespace.",
    ),
    pytest.mark.usefixtures("patient_ray"),
]

HANGS = "import ctypes; ctypes.PyDLL(None).pause()"


@contextlib.contextmanager
def node(**options):
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    ray.init("local", num_cpus=0, include_dashboard=False, **{"num_gpus": 0, **options})
    try:
        yield
    finally:
        ray.shutdown()


@pytest.fixture
def preload(monkeypatch, tmp_path):
    """Takes the code that the template is to import. Returns the options for a probe."""

    def set_up(code=""):
        count = f"with open({str(tmp_path / 'imports')!r}, 'a') as file: file.write('x')"
        (tmp_path / "preloaded.py").write_text(f"{count}\n{code}")
        treat_probes_as_rllib(monkeypatch.setattr, "preloaded")
        path = f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"
        return {"runtime_env": {"env_vars": {"PYTHONPATH": path}}}

    return set_up


def folder():
    return Path(launcher.folder_of(ray._private.worker.global_worker.node.raylet_socket_name))


@pytest.fixture(scope="class")
def shared_node():
    with node():
        yield


@pytest.mark.usefixtures("shared_node")
class TestOnOneNode:
    @pytest.fixture(autouse=True)
    def no_template_at_first(self):
        for pid in templates():
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not templates())

    @pytest.mark.parametrize(
        "code",
        [
            "raise ImportError",
            "import os; os.kill(os.getpid(), 9)",
            "import threading, time; threading.Thread(target=time.sleep, args=[999]).start()",
            "device = open('/dev/null')",
        ],
    )
    def test_a_bad_preload_is_tried_once(self, preload, tmp_path, code):
        options = preload(code)
        assert [ask(probe(**options)) for _ in range(2)] == [False, False]
        assert (tmp_path / "imports").read_text() == "x"
        eventually(lambda: not templates())

    def test_a_class_from_a_module_of_the_users_is_imported_first(self, preload):
        options = preload()
        own = ray.remote(OwnProbe).options(num_cpus=0, **options).remote()
        assert [ask(own), ask(probe(**options))] == [False, True]

    def test_a_preloaded_library_means_an_ordinary_start(self, preload):
        options = preload()
        options["runtime_env"]["env_vars"]["LD_PRELOAD"] = "libm.so.6"
        assert not ask(probe(**options))

    @pytest.mark.slow
    def test_a_lock_that_is_never_given_back(self, preload):
        with open(folder() / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert not ask(probe(**preload()))

    def test_workers_outlive_their_template_and_a_new_one_follows(self, preload):
        options = preload()
        first = probe(**options)
        assert ask(first), "the worker was not forked"
        pid, (template,) = ask(first, os.getpid), templates()
        os.kill(template, signal.SIGKILL)
        eventually(lambda: not templates())
        assert ask(probe(**options))
        assert ask(first, os.getpid) == pid

    def test_a_worker_takes_only_its_own_children_with_it(self, preload):
        options = preload()
        doomed, other = probe(**options), probe(**options)
        child = ask(doomed, lambda: subprocess.Popen(["sleep", "999"]).pid)
        assert ask(other)
        os.kill(ask(doomed, os.getpid), signal.SIGKILL)
        eventually(lambda: child not in processes())
        assert ask(other)

    def test_only_the_owner_reaches_the_template(self, preload):
        options = preload()
        assert ask(probe(**options))
        assert stat.S_IMODE(folder().stat().st_mode) == 0o700
        folder().chmod(0o755)
        try:
            assert not ask(probe(**options))
        finally:
            folder().chmod(0o700)

    def test_another_python_starts_as_usual(self, preload):
        runtime_env = {**preload()["runtime_env"], "py_executable": sys.executable}
        assert not ask(probe(runtime_env=runtime_env))
        assert not templates()

    @pytest.mark.parametrize("field", [{"pip": ["x"]}, {"conda": "x"}, {"uv": ["x"]}])
    def test_pip_and_conda_environments_are_not_marked(self, preload, field):
        preload()
        options = {"num_cpus": 1, "num_gpus": None, "runtime_env": None}
        assert launcher.MARK in marks.for_actor(None, Probe, options)
        assert marks.for_actor(None, Probe, {**options, "runtime_env": field}) is None

    def test_an_actor_in_another_language_is_not_marked(self):
        actor = ray.cross_language.cpp_actor_class("Create", "Counter")
        cls = actor.__ray_metadata__.modified_class
        assert marks.for_actor(None, cls, {"runtime_env": None}) is None

    def test_each_setting_gets_its_own_template_up_to_a_limit(self, preload):
        variables = preload()["runtime_env"]["env_vars"]
        actors = []
        for letter in "abcde":
            actors.append(probe(runtime_env={"env_vars": {**variables, "LETTER": letter}}))
            assert ask(actors[-1], lambda: os.environ["LETTER"]) == letter
        assert list(map(ask, actors)) == [True] * 4 + [False]

    @pytest.mark.slow
    def test_an_unused_template_ends(self, preload):
        assert ask(probe(**preload()))
        eventually(lambda: not templates())


@pytest.mark.slow
def test_a_hung_preload_delays_one_worker_and_ends_with_the_node(preload, monkeypatch):
    monkeypatch.setenv("RAY_worker_register_timeout_seconds", "20")
    options = preload(HANGS)
    with node():
        assert not ask(probe(**options))
        assert list(folder().glob("*.late"))
        assert not ask(probe(**options))
        assert len(templates()) == 1
    eventually(lambda: not templates())


@pytest.fixture
def driver(tmp_path):
    """A stand-in for NVIDIA's libcuda, and the file in which it records its calls."""
    return cuda_driver(tmp_path)


def test_a_node_with_a_gpu_forks_the_workers_that_have_none(preload, driver, monkeypatch):
    def visible():
        return os.environ.get("CUDA_VISIBLE_DEVICES"), ray.get_gpu_ids()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    options = preload(f"import ctypes; ctypes.CDLL({str(driver[0])!r})")
    with node(num_gpus=2):
        forked, with_gpu = probe(**options), probe(num_gpus=1, **options)
        ordinary = ray.remote(num_cpus=0)(OwnProbe).remote()
        assert list(map(ask, (forked, with_gpu, ordinary))) == [True, False, False]
        assert ask(forked, visible) == ask(ordinary, visible)
        assert ask(with_gpu, visible)[0] in ("3", "5")
    assert "cuInit" not in driver[1].read_text()


def test_a_template_that_initialised_cuda_forks_nothing(preload, driver):
    options = preload(f"import ctypes; ctypes.CDLL({str(driver[0])!r}).cuInit(0)")
    with node(num_gpus=1):
        assert not ask(probe(**options))
        assert not ask(probe(**options))
    assert driver[1].read_text().count("cuInit") == 1, "a second template was tried"


def test_an_open_device_of_a_gpu_is_noticed():
    script = "mount -t tmpfs none /dev && : >/dev/nvmap && : >/dev/nvme0 && "
    script += '"$@" 3</dev/nvme0 && "$@" 3</dev/nvmap'
    code = f"import runpy; print(runpy.run_path({gpu_use.__file__!r})['evidence']())"
    command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "None\n/dev/nvmap is open\n"


@pytest.mark.parametrize(
    ("platform", "text", "forks"),
    [
        ("linux", "", True),
        ("linux", " Off\n", False),
        ("darwin", "", False),
        ("darwin", "true", True),
    ],
)
def test_the_switch(monkeypatch, platform, text, forks):
    monkeypatch.setenv("RAY_WORKER_TEMPLATE", text)
    monkeypatch.setattr(sys, "platform", platform)
    assert switch.decide(gpus=0)[0] is forks


def test_the_doctor_reports_it(monkeypatch):
    def report(gpus):
        return worker_template.check([Check("ray_start", "ok", "", data={"gpus": gpus})])

    assert report(gpus=0).data["enabled"]
    assert report(gpus=1).data["reason"] == "the default on Linux, for workers without a GPU"
    assert worker_template.check([]).status == "skipped"
    monkeypatch.setenv("RAY_WORKER_TEMPLATE", "maybe")
    assert (report(0).status, report(0).fix) == ("failed", "Set it to 0 or 1, or unset it.")


@pytest.mark.slow
def test_the_doctor_names_a_bad_setting_as_the_cause():
    checks = doctor(RAY_WORKER_TEMPLATE="maybe")
    assert failed(checks) == {"ray_start", "worker_template"}
    assert {checks[name]["fix"] for name in failed(checks)} == {"Set it to 0 or 1, or unset it."}


def test_ray_start_refuses_a_bad_setting():
    before = processes()
    run = subprocess.run(
        [Path(sys.executable).with_name("ray"), "start", "--head"],
        env={**os.environ, "RAY_WORKER_TEMPLATE": "2"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "RAY_WORKER_TEMPLATE is '2'. Set it to 0 or 1" in run.stderr
    assert "Traceback" not in run.stderr
    assert processes().keys() <= before.keys()


@pytest.mark.slow
def test_under_ray_start_until_raylet_is_killed(preload):
    command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--port=6391"]
    command += ["--num-cpus=0", "--num-gpus=0", "--include-dashboard=false"]
    subprocess.run([command[0], "get-auth-token", "--generate"], capture_output=True, check=True)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as head:
        try:
            next(line for line in head.stdout if "Ray runtime started" in line)
            ray.init("127.0.0.1:6391")
            actor = probe(**preload())
            assert ask(actor)
            doomed = {ask(actor, os.getpid), *templates()}
            raylet = ask(actor, lambda: int(os.environ["RAY_RAYLET_PID"]))
            ray.shutdown()
            os.kill(raylet, signal.SIGKILL)
            eventually(lambda: not doomed & processes().keys(), seconds=15)
        finally:
            ray.shutdown()
            head.terminate()


@pytest.mark.slow
def test_the_job_s_own_copy_of_a_module_wins(preload, tmp_path):
    options = preload()
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "preloaded.py").write_text("owner = 'job'")
    with node(job_config=ray.job_config.JobConfig(_py_driver_sys_path=[str(tmp_path / "job")])):
        assert ask(probe(**options), lambda: __import__("preloaded").owner) == "job"


@pytest.mark.slow
def test_no_fork_where_raylet_would_kill_it(preload):
    settings = {
        "kill_child_processes_on_worker_exit_with_raylet_subreaper": True,
        "process_group_cleanup_enabled": False,  # Which would take its place.
    }
    with node(_system_config=settings):
        assert not ask(probe(**preload()))


@pytest.mark.slow
def test_the_memory_monitor_kills_a_forked_worker(preload, tmp_path):
    memory = ray._private.utils.psutil.virtual_memory()
    ballast = 3 << 30
    if memory.available < 3 * ballast:
        pytest.skip("This takes 9 GB of free memory.")
    used = ray._private.utils.get_used_memory() + ballast / 2
    threshold = used / ray._common.utils.get_system_memory()
    with node(_system_config={"memory_usage_threshold": threshold}):
        actor = probe(**preload())
        assert ask(actor)
        with pytest.raises(ray.exceptions.OutOfMemoryError):
            ask(actor, lambda: len([b"x" * ballast, time.sleep(120)]))


def test_modules_that_ray_preloads_come_first(preload):
    with node(_system_config={"preload_python_modules": ["colorsys"]}):
        assert not ask(probe(**preload()))


def test_a_fork_takes_the_place_of_an_idle_worker(preload):
    def idle():
        return [pid for pid, name in processes().items() if name == "ray::IDLE"]

    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False)
    try:
        eventually(lambda: len(idle()) == 2)
        probes = [probe(**preload()) for _ in range(2)]
        assert all(map(ask, probes))
        eventually(lambda: not idle(), seconds=30)
    finally:
        ray.shutdown()


def test_process_1_is_left_with_no_dead_template():
    program = """
import os, pathlib, ray, forking, small_runs
assert os.getpid() == 1
forking.treat_probes_as_rllib(setattr, "colorsys")
ray.init("local", num_cpus=0, num_gpus=0, include_dashboard=False)
template = ray.get(forking.probe().call.remote(os.getppid))
assert forking.templates() == [template]
ray.shutdown()
small_runs.eventually(lambda: not pathlib.Path(f"/proc/{template}").exists(), seconds=30)
"""
    as_init = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", program]
    subprocess.run(as_init, check=True)
