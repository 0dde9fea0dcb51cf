"""Workers run in another environment without conda, as docs/arm-linux.md describes."""

from support import ISOLATED, run, user_variables

ASK_BOTH = """
import sys, ray

@ray.remote
def flavour():
    from pathlib import Path
    return [marker.name for marker in Path(ray.__file__).parent.glob("rllib/_flavours/*")]

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
in_other = flavour.options(runtime_env={"py_executable": sys.argv[1]})
print(ray.get([flavour.remote(), in_other.remote()]))
"""


def test_one_cluster_runs_both_flavours(torch_env, tf_env):
    command = [*ISOLATED, torch_env / "bin/python", "-c", ASK_BOTH, tf_env / "bin/python"]
    assert "[['torch'], ['tf']]" in run(*command, env=user_variables()).stdout
