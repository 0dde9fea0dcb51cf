"""Python calls a Java method, in a Java worker."""

import subprocess
import tempfile
from pathlib import Path

import ray


def test_python_calls_java():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "Adder.java")
        source.write_text(
            "public class Adder { public static int add(int a, int b) { return a + b; } }"
        )
        subprocess.run(["javac", source], check=True)
        ray.init(num_cpus=1, job_config=ray.job_config.JobConfig(code_search_path=[folder]))
        add = ray.cross_language.java_function("Adder", "add")
        assert ray.get(add.remote(2, 3), timeout=120) == 5
