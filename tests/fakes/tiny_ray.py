"""A Ray of three files, with a patch for each, for the tests of the workspace and of bump."""

import json
import zipfile

from feedstock.artifacts import releases
from feedstock.series import patch_files
from recipe.repackage import lazy_imports

FILE = '''\
import pandas


def run(learner):
    """Runs."""
    first = 1
    second = 2
    third = 3
    x = 0
    fourth = 4
    fifth = 5
    sixth = 6
    return x
'''
DIFF = """\
diff --git a/ray/tune/{0}.py b/ray/tune/{0}.py
--- a/ray/tune/{0}.py
+++ b/ray/tune/{0}.py
@@ -6,7 +6,7 @@ def run(learner):
     first = 1
     second = 2
     third = 3
-    x = 0
+    x = 1
     fourth = 4
     fifth = 5
     sixth = 6
"""
CONFIG = "class AlgorithmConfig:\n    def __init__(self):\n        self.gamma = self.counted = 1\n"
OURS = '''\
"""Does as `ray.tune.helper.helps` does."""
from ray.tune.a import run

COUNTER = "counted"
'''


def release(folder, version, **changed):
    files = {f"tune/{name}": FILE for name in "abc"}
    files |= {"tune/helper": "def helps():\n    return 1\n", "__init__": ""}
    files |= {"rllib/algorithms/algorithm_config": CONFIG, "_version": f'commit = "{"0" * 40}"'}
    with zipfile.ZipFile(folder / f"ray-{version}.whl", "w") as wheel:
        wheel.writestr("ray/_raylet.so", "binary")
        for name, text in files.items():
            wheel.writestr(f"ray/{name}.py", changed.get(name.rpartition("/")[2], text))


def recipe(folder, monkeypatch):
    """At Ray 1.0.0. The last of its patches is optional."""
    files = {"src/ray-core/ray/ours.py": OURS, "src/ray-rllib/doctor/cli.py": ""}
    series = []
    for name, topic, optional in (
        ("a", "core", ""),
        ("b", "core", ""),
        ("c", "speed", "Optional: yes\n"),
    ):
        header = f"Status: packaging\n{optional}Test: a.py::test\nSymptom: wrong\nTopic: {topic}\n"
        path, text = patch_files.render(f"Set {name}\n\nA reason.\n\n{header}", DIFF.format(name))
        files[f"patches/ray/{path}"] = text
        series.append(f"{path}\n")
    variables = {"release": "1.0.0", "commit": "abc", "build_number": 7, "contents": "abc"}
    files["meta.yaml"] = "".join(f'{{% set {k} = "{v}" %}}\n' for k, v in variables.items())
    files |= {"patches/ray/series": "".join(series), "wheels.json": json.dumps({"ray": {}})}
    for name, text in files.items():
        (folder / "recipe" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "recipe" / name).write_text(text)
    release(folder, "1.0.0")
    monkeypatch.setattr(releases, "reference_wheel", lambda v, *_: folder / f"ray-{v}.whl")
    monkeypatch.setattr(lazy_imports, "MODULES", ("tune/a.py",))
    return folder / "recipe"
