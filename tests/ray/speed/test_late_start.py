"""A cluster that starts late behaves as if it had been there since the algorithm was built."""

import json
import textwrap

import pytest
from scenarios.processes import run_python

pytestmark = pytest.mark.environments("torch")

# What building an algorithm does, without the seconds that importing RLlib takes.
OWED = """
    import logging, os, random, signal, threading, time, psutil, ray
    from concurrent.futures import ThreadPoolExecutor
    from ray._distro import deferred_start
    from ray.experimental import internal_kv

    deferred_start.put_off()

    def in_threads(*functions):
        together = threading.Barrier(len(functions))
        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(lambda function: (together.wait(), function())[1], functions))

    def a_task_runs():
        return ray.get(ray.remote(lambda: 7).remote(), timeout=120) == 7
"""

SETTINGS = """
    import faulthandler, json, logging, os, resource, signal, sys, threading, ray
    from ray._distro import deferred_start

    resource.setrlimit(resource.RLIMIT_NOFILE, (512, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    signal.signal(signal.SIGTERM, print)
    logger = logging.getLogger("ray")
    logger.setLevel("ERROR")
    eval(sys.argv[1])

    def effect(handler):
        try:
            return handler(15, None) if callable(handler) else handler
        except BaseException as error:
            return repr(error)

    limits = [name for name in dir(resource) if name.startswith("RLIMIT_")]
    print("SETTINGS", json.dumps({
        "signals": {it.name: effect(signal.getsignal(it)) for it in signal.Signals},
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "limits": {name: resource.getrlimit(getattr(resource, name)) for name in limits},
        "faulthandler": faulthandler.is_enabled(),
        "hooks": [it.__name__ for it in (sys.excepthook, threading.excepthook)],
        "logger": [logger.level, [it.formatter._fmt for it in logger.handlers]],
        "process": [os.nice(0), os.umask(0o22), os.getcwd(), sys.getrecursionlimit()],
    }))
"""


def test_the_process_is_set_up_as_by_init():
    owed, started = (
        json.loads(run_python(SETTINGS, start).partition("SETTINGS")[2].splitlines()[0])
        for start in ("deferred_start.put_off()", "ray.init()")
    )
    assert owed["signals"]["SIGTERM"] == "SystemExit(15)"
    assert owed == started


def test_threads_start_one_cluster_that_outlives_them():
    printed = run_python(f"""{OWED}
    asks = ray.cluster_resources, ray.nodes, ray.get_runtime_context, a_task_runs
    assert all(in_threads(*asks, lambda: ray.is_initialized() or ray.init()))
    assert [it.name() for it in psutil.Process().children()].count("raylet") == 1
    time.sleep(1)
    assert a_task_runs()
    """)
    assert "SIGTERM handler is not set" not in printed


@pytest.mark.parametrize(
    "start",
    [
        "ray.nodes()",
        "in_threads(ray.nodes)",
        pytest.param("ray.init(num_cpus=1)", marks=pytest.mark.slow),
    ],
)
def test_it_leaves_alone_what_the_program_has_set_since(start):
    run_python(f"""{OWED}
    received, logger, formatter = [], logging.getLogger("ray"), logging.Formatter()
    signal.signal(signal.SIGTERM, lambda *_: received.append(True))
    logger.setLevel("ERROR")
    logger.handlers[0].setFormatter(formatter)
    deferred_start.put_off()  # A second algorithm.
    numbers = random.getstate()
    {start}
    assert (logger.level, logger.handlers[0].formatter) == (logging.ERROR, formatter)
    assert random.getstate() == numbers or "in_threads" in "{start}"
    for _ in range(2):
        signal.raise_signal(signal.SIGTERM)
    assert received == [True, True]
    assert signal.alarm(0) == 0, "the process is about to be aborted"
    """)


QUESTIONS = {
    "timeline": "assert isinstance(ray.timeline(), list)",
    "put a key": """
        assert not internal_kv._internal_kv_put("key", "value")
        assert internal_kv._internal_kv_get("key") == b"value"
    """,
    "get a key": "assert internal_kv._internal_kv_get('key') is None",
    "list keys": "assert internal_kv._internal_kv_list('key') == []",
    "named actors": "assert ray.util.list_named_actors() == []",
    "tables": "assert ray._private.state.actors() == {}",
    "find its address": """
        address = ray._private.services.canonicalize_bootstrap_address_or_die(None)
        assert address == ray.get_runtime_context().gcs_address
    """,
    "after a refused init": """
        try:
            ray.init(misspelt=1)
        except RuntimeError:
            assert ray.nodes()
    """,
}
QUICK = ("put a key", "find its address")


@pytest.mark.parametrize(
    "name", [it if it in QUICK else pytest.param(it, marks=pytest.mark.slow) for it in QUESTIONS]
)
def test_a_question_starts_it(name):
    question = textwrap.dedent(QUESTIONS[name])
    run_python(f"{textwrap.dedent(OWED)}\n{question}\nassert ray.is_initialized()")


def test_these_start_none():
    run_python(f"""{OWED}
    @ray.remote
    class Actor:
        @ray.method(num_returns=1)
        def act(self): ...

    assert not ray.is_initialized() and not internal_kv._internal_kv_initialized()
    ray.shutdown()
    assert not deferred_start.is_started_or_owed() and not psutil.Process().children()
    """)


@pytest.mark.slow
def test_a_cluster_that_the_user_names_is_joined_at_once():
    run_python("""
        import os, subprocess, sys, ray
        os.environ["RAY_ADDRESS"] = ray.init(num_cpus=0).address_info["gcs_address"]
        code = "import ray; ray._distro.deferred_start.put_off(); assert ray.is_initialized()"
        subprocess.check_call([sys.executable, "-c", code])
    """)
