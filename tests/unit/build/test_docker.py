"""--docker, with a program in Docker's place that notes how it was called."""

import os

from support import assert_refused, build_locally, copy_of_the_project


def with_docker(tmp_path, script, *arguments):
    docker = tmp_path / "bin" / "docker"
    docker.parent.mkdir()
    docker.write_text(f"#!/bin/sh\n{script}\n")
    docker.chmod(0o755)
    variables = {**os.environ, "PATH": f"{docker.parent}{os.pathsep}{os.environ['PATH']}"}
    variables["sha"] = "none"  # The copy is no git repository.
    project = copy_of_the_project(tmp_path / "clone")
    return build_locally("--docker", *arguments, root=project, env=variables, check=False)


def test_without_an_engine(tmp_path):
    assert_refused(with_docker(tmp_path, "exit 1", "linux_aarch64"), "Docker is not running")


def test_runs_the_script_of_ci_and_never_uploads(tmp_path):
    script = 'echo "docker $1: $CONFIG $UPLOAD_PACKAGES $BUILD_WITH_CONDA_DEBUG $BUILD_OUTPUT_ID"'
    result = with_docker(tmp_path, script, "linux_aarch64", "--debug", "--output-id", "ray-core")
    assert "docker run: linux_aarch64_python3.11.____cpython False 1 ray-core" in result.stdout
