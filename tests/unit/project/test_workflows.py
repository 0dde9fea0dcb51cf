"""What the workflows promise. actionlint checks that they are valid."""

import importlib.metadata

import yaml

from feedstock import ROOT
from feedstock.bootstrap import configs

WORKFLOWS = {
    file.stem: yaml.safe_load(file.read_text()) for file in ROOT.glob(".github/workflows/*.yml")
}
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
                if "anaconda upload" in script or (kept and not kept.endswith("/logs")):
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


def test_every_platform_is_packaged():
    matrix = WORKFLOWS["packages"]["jobs"]["build"]["strategy"]["matrix"]["include"]
    assert {entry["platform"] for entry in matrix} == {c.platform for c in configs.all_configs()}
