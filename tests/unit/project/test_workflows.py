"""What the workflows promise. actionlint checks that they are valid."""

import importlib.metadata
import os
import re

import pytest
import yaml
from support import run

from feedstock import ROOT
from feedstock.bootstrap import configs

WORKFLOWS = {
    file.stem: yaml.safe_load(file.read_text()) for file in ROOT.glob(".github/workflows/*.yml")
}
JOBS = {(name, key): job for name, flow in WORKFLOWS.items() for key, job in flow["jobs"].items()}
RUNNERS = {"linux-64": "ubuntu-24.04", "linux-aarch64": "ubuntu-24.04-arm", "osx-arm64": "macos-15"}
AUDITING = ("python3 build-locally.py ", "python3 -m feedstock audit ")


def test_nothing_is_uploaded_before_an_audit_has_passed():
    uploads = 0
    for name, workflow in WORKFLOWS.items():
        for job in workflow["jobs"].values():
            audited = False
            for step in job["steps"]:
                script = step.get("run", "")
                audited |= script.startswith(AUDITING) and "continue-on-error" not in step
                kept = "upload-artifact" in step.get("uses", "") and step["with"]["path"]
                if "anaconda upload" in script or (kept and kept.startswith("build_artifacts")):
                    uploads += 1
                    assert audited and "if" not in step, (name, step)
    assert uploads


def test_conda_smithys_workflow_runs_natively_and_uploads_nothing():
    for entry in WORKFLOWS["conda-build"]["jobs"]["build"]["strategy"]["matrix"]["include"]:
        assert ("aarch64" in entry["CONFIG"]) == entry["runs_on"][0].endswith("-arm")
        assert entry["UPLOAD_PACKAGES"] is False
    for config in configs.all_configs():
        (target,) = yaml.safe_load(config.file.read_text())["channel_targets"]
        assert target.split()[0] != "conda-forge"


def test_conda_smithys_scripts_install_the_conda_build_that_is_tested():
    tested = f"conda-build={importlib.metadata.version('conda-build')}"
    for script in ("build_steps.sh", "run_osx_build.sh"):
        assert tested in (ROOT / ".scripts" / script).read_text().split()


def test_every_platform_is_packaged_and_tested_on_its_own_runner():
    assert RUNNERS.keys() == {config.platform for config in configs.all_configs()}
    packaged = JOBS["packages", "build"]["strategy"]["matrix"]["include"]
    assert {entry["platform"]: entry["runner"] for entry in packaged} == RUNNERS
    for job in JOBS["test", "test"], JOBS["weekly", "checks"]:
        entries = job["strategy"]["matrix"]["include"]
        assert {entry["runner"] for entry in entries} == {*RUNNERS.values()}
        assert job["steps"][0]["with"]["fetch-depth"] == 0


def test_actions_are_pinned_by_hash_and_the_mac_by_its_image():
    for file in ROOT.glob(".github/**/*.yml"):
        text = file.read_text()
        assert "macos-latest" not in text, file
        for action in re.findall(r"uses: (\S+)", text):
            assert re.fullmatch(r"\./.+|.+@[0-9a-f]{40}", action), file


def test_a_job_that_may_write_runs_no_code_of_the_project_or_of_ray():
    for (name, _), job in JOBS.items():
        if "write" in job.get("permissions", WORKFLOWS[name].get("permissions", {})).values():
            for step in job["steps"]:
                assert not re.search(r"python|pip|conda|\./", step.get("run") or step["uses"])


def script(job, name):
    (text,) = (step["run"] for step in JOBS[job]["steps"] if step.get("name", "").startswith(name))
    return ["bash", "-e", "-c", text]


@pytest.mark.parametrize(("outcome", "status"), [("passed", 0), ("not tested: --no-test", 1)])
def test_an_untested_package_is_not_kept(tmp_path, outcome, status):
    (tmp_path / "build_artifacts/logs").mkdir(parents=True)
    (tmp_path / "build_artifacts/logs/a.log").write_text(f"ray-core  32 MB  {outcome}\n")
    step = script(("packages", "build"), "Keep nothing")
    assert run(*step, cwd=tmp_path, check=False).returncode == status


@pytest.mark.parametrize("version", ["2.62.0", "$(touch x)"])
def test_the_pull_request_takes_the_bump_as_data(tmp_path, version):
    """With a folder in the place of GitHub, and a `gh` that only says what it was asked."""
    origin, clone, bump = tmp_path / "origin", tmp_path / "clone", tmp_path / "bump"
    run("git", "init", "--bare", origin)
    run("git", "clone", origin, clone)
    run(
        "git", "-c", "user.name=a", "-c", "user.email=", "commit", "--allow-empty", "-ma", cwd=clone
    )
    bump.mkdir()
    (bump / "bump-report.md").write_text(f"# From Ray 2.61.0 to {version}\n")
    added = "diff --git a/{0} b/{0}\nnew file mode 100644\n"
    added += "--- /dev/null\n+++ b/{0}\n@@ -0,0 +1 @@\n+x\n"
    (bump / "changes.diff").write_text(added.format("recipe/a") + added.format(".github/a.yml"))
    (tmp_path / "gh").write_text('#!/bin/sh\n[ "$2" = list ] && echo [] || echo "$@"')
    (tmp_path / "gh").chmod(0o755)
    variables = {
        **os.environ,
        "RUNNER_TEMP": str(tmp_path),
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
    }

    result = run(*script(("weekly", "pull-request"), "Open"), cwd=clone, env=variables, check=False)
    if version == "2.62.0":
        assert "pr create --head ray-2.62.0" in result.stdout
        assert (
            run("git", "ls-tree", "-r", "--name-only", "ray-2.62.0", cwd=origin).stdout
            == "recipe/a\n"
        )
    else:
        assert "names no version" in result.stdout
        assert not run("git", "branch", cwd=origin).stdout
