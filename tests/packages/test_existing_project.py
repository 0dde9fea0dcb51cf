"""Every command of docs/existing-project.md, in projects outside the checkout."""

import asyncio
import json
import re
import shlex
import shutil
import sys

import pytest
import rattler.index
from conda_index.api import update_index
from projects import PYTORCH, Project, blocks, wheel_of
from support import HOST, SITE_PACKAGES, pinned_wheel, run

from feedstock import ROOT
from feedstock.bootstrap import conda_settings, toolchain
from feedstock.upkeep import solves

TRAIN = """
import importlib.metadata, os, sys
from ray.rllib.algorithms.ppo import PPOConfig

def describe(_):
    loaded = [name for name in ("torch", "tensorflow") if name in sys.modules]
    return importlib.metadata.version("ray"), *loaded, os.getcwd()

config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
algorithm = config.training(train_batch_size=128, num_epochs=1).build_algo()
assert algorithm.train()["env_runners"]["episode_return_mean"] > 0
print("Runner:", *algorithm.env_runner_group.foreach_env_runner(describe)[1])
"""

# With no map, pixi asks no mapping service, which could not know our channel anyway.
PIXI_PROJECT = f"""
[workspace]
name = "robot"
channels = CHANNELS
platforms = ["{HOST.platform}"]
conda-pypi-map = {{}}
[pypi-dependencies]
ray = {{ version = ">=2.40", extras = ["rllib"] }}
[dependencies]
python = "3.11.*"
"""


@pytest.fixture
def project(workshop, tmp_path):
    yield Project(workshop, tmp_path)
    shutil.rmtree(tmp_path)


def assert_healthy(report, *phrases):
    assert "RLlib works here." in report
    assert not re.search(r"(?m)^warning +(flavour|second_framework|ray_package)", report), report
    for phrase in phrases:
        assert phrase in report


def passes_test_env(prefix, choice):
    command = [sys.executable, "-m", "feedstock", "test", "--env", prefix, "-k", choice]
    printed = run(*command, cwd=ROOT).stdout
    print(printed)
    assert "from a wheel" in printed


def files_in(venv):
    return {path for path in venv.rglob("*") if not path.is_dir()}


@pytest.mark.slow
def test_building_again_gives_the_same_bytes(workshop, tmp_path):
    (line,) = blocks("Build", "sh")
    arguments = shlex.split(line.replace("~", str(tmp_path)))[1:]
    printed = run(sys.executable, *arguments, "--no-test", cwd=ROOT).stdout
    first = wheel_of(workshop)
    again = tmp_path / "ray-channel/wheels" / first.name
    assert f"pip install '{again}[rllib-torch]'" in printed
    assert again.read_bytes() == first.read_bytes()


def test_pip_replaces_stock_ray_and_leaves_nothing_behind(project, torch_env):
    """On top of conda-forge's PyTorch, which spares the download."""
    venv = project.folder / ".venv"
    run(torch_env / "bin/python", "-m", "venv", "--system-site-packages", venv)
    project.activates(venv)
    empty = files_in(venv)
    project.types(f"pip install --ignore-installed --no-deps --no-compile {pinned_wheel(HOST)}")
    hidden = project.types("python -m rllib_doctor --version", check=False)
    assert "not one of our builds" in hidden

    install, from_file, uninstall = blocks("pip", "sh")
    assert_healthy(project.types(install), "the wheel, with torch", "as a wheel")
    project.adds("requirements.txt", *blocks("pip", "text"))
    assert project.types(from_file) == project.release
    assert "Would install" not in project.types("pip install --dry-run --no-deps ray==2.61.0")
    assert len(list((venv / SITE_PACKAGES).glob("ray-*.dist-info"))) == 1
    for command in ("ray", "rllib-evaluate", "rllib-export"):
        assert "usage" in project.types(f"{command} --help").lower()
    refusal = project.types("rllib-export checkpoint policy.onnx", check=False)
    assert f'Run `pip install "ray[rllib-export]=={project.version}"`' in refusal

    project.types(uninstall)
    assert files_in(venv) == empty
    assert not (venv / SITE_PACKAGES / "ray").exists()


@pytest.mark.slow
def test_pip_in_a_venv_of_its_own(project):
    venv = project.folder / ".venv"
    run(sys.executable, "-m", "venv", venv)
    project.activates(venv)
    project.types(f"pip install {PYTORCH}")
    assert_healthy(project.types(blocks("pip", "sh")[0]))
    project.types("pip check")
    project.types(f'pip install "ray[rllib-export]=={project.version}" onnxscript')
    passes_test_env(venv, "test_promise or test_exported_actions")


@pytest.mark.slow
def test_uv(project):
    project.uses_uv()
    project.types("uv init --name robot --vcs git --no-pin-python")
    project.types(f'uv add --no-sync "ray[rllib]>=2.40" {PYTORCH}')
    project.adds("pyproject.toml", *blocks("uv", "toml"))
    project.adds("train.py", TRAIN)
    printed = project.types(*blocks("uv", "sh"))
    assert re.search(rf"Runner: {re.escape(project.version)} torch \S+/working_dir_files/", printed)

    project.adds("in_place.py", "import ray\n" + blocks("uv", "python")[0] + TRAIN)
    printed = project.types("uv run in_place.py")
    assert f"Runner: {project.version} torch {project.folder}\n" in printed

    shutil.rmtree(project.folder / ".venv")
    assert project.types("uv sync --locked\n.venv/bin/rllib-doctor --version") == project.release
    passes_test_env(project.folder / ".venv", "test_promise")


@pytest.mark.slow
def test_uv_with_tensorflow_and_then_with_both(project):
    project.uses_uv()
    project.types("uv venv")
    project.activates(project.folder / ".venv")
    project.types(f"uv pip install --compile-bytecode '{project.wheel}[rllib-tf]'")
    assert_healthy(project.types("rllib-doctor"), "the wheel, with tensorflow")
    passes_test_env(project.folder / ".venv", "keeps_its_moments or test_from_checkpoint")

    project.types(f"uv pip install {PYTORCH}")
    project.adds("train.py", TRAIN)
    assert f"Runner: {project.version} torch /" in project.types("python train.py")
    # TensorFlow comes first here, as sorted imports may have it.
    project.adds("early.py", "import tensorflow\n" + TRAIN)
    printed = project.types("RLLIB_FRAMEWORK=tf python early.py")
    assert f"Runner: {project.version} tensorflow /" in printed


def test_a_bare_wheel_says_which_extra_is_missing(project):
    project.uses_uv()
    project.types("uv venv")
    project.activates(project.folder / ".venv")
    project.types(f"uv pip install --no-deps '{project.wheel}' psutil")
    checks = json.loads(project.types("rllib-doctor --json", check=False))["checks"]
    fixes = {check["name"]: check["fix"] for check in checks if check["status"] == "failed"}
    assert fixes.keys() == {"flavour", "ray_import"}
    assert "conda" not in "".join(fixes.values())
    command = re.findall("`(.+?)`", fixes["flavour"])[0]
    assert command.startswith("uv pip install --python ")
    assert command.endswith(f'"ray[rllib-torch]=={project.version}"')

    refusal = project.types("rllib-export checkpoint policy.onnx", check=False)
    assert command in refusal
    assert "Traceback" not in refusal


def locked_rays(project):
    """Whether pixi.lock has conda's Ray, and whether it has PyPI's."""
    lock = (project.folder / "pixi.lock").read_text()
    return "/ray-core-" in lock, bool(re.search(r"- pypi: \S+/ray-2", lock))


@pytest.mark.slow
def test_pixi(project):
    project.uses_pixi()
    project.adds("pixi.toml", PIXI_PROJECT.replace("CHANNELS", '["conda-forge"]'))
    project.types("pixi lock")
    assert locked_rays(project) == (False, True)
    assert_healthy(project.types(*blocks("pixi", "sh")), "ray-core 2.")
    assert locked_rays(project) == (True, False)


def test_pixi_locks_no_stock_ray_beside_ours(project):
    project.uses_pixi()
    channel = project.home / "copy"
    channels = json.dumps([channel.as_uri(), "conda-forge"])
    project.adds("pixi.toml", PIXI_PROJECT.replace("CHANNELS", channels) + 'ray-core = "*"\n')

    def locks(field):
        """With the index as the builder wrote it, or with that field under another name."""
        for folder in (HOST.platform, "noarch"):
            index = (project.channel / folder / "repodata.json").read_text()
            (channel / folder).mkdir(parents=True, exist_ok=True)
            (channel / folder / "repodata.json").write_text(index.replace('"purls"', f'"{field}"'))
        (project.folder / "pixi.lock").unlink(missing_ok=True)
        project.types("pixi lock")
        return locked_rays(project)

    assert locks("purls") == (True, False)
    assert locks("lost") == (True, True)
    project.adds("pixi.toml", *blocks("pixi", "toml"))
    assert locks("lost") == (True, False)


@pytest.mark.parametrize("indexer", ["conda-index", "rattler"])
def test_another_indexer_keeps_what_ray_core_provides(workshop, tmp_path, indexer):
    core = workshop.package(HOST, "ray-core").archive
    (tmp_path / HOST.platform).mkdir()
    shutil.copy(core, tmp_path / HOST.platform)
    if indexer == "rattler":
        asyncio.run(rattler.index.index_fs(tmp_path))
    else:
        update_index(str(tmp_path), threads=1)
    index = json.loads((tmp_path / HOST.platform / "repodata.json").read_text())
    assert index["packages.conda"][core.name]["purls"] == ["pkg:pypi/ray"]


@pytest.mark.slow
def test_conda(project):
    project.has(toolchain.tool("conda"))
    settings = {k: v for k, v in conda_settings.variables().items() if k.startswith("CONDA_")}
    project.variables.update(settings, CONDA_CHANNEL_PRIORITY="flexible")
    project.adds("environment.yml", *blocks("conda", "yaml"))
    assert project.types(*blocks("conda", "sh")) == project.release


def test_the_doctor_in_a_venv_on_top_of_the_environment(project, torch_env):
    (project.folder / "env").symlink_to(torch_env)
    report = project.types(*blocks("A venv on top of the environment", "sh"))
    assert_healthy(report, "ray-core 2.", "ray-rllib-torch 2.")
    assert project.types(".venv/bin/python -m rllib_doctor --version") == project.release


def test_conda_forges_other_names_solve_against_our_channel(workshop):
    records = [dict(package.index) for package in workshop.packages(HOST)]
    assert "memray" in solves.solve("ray-observability", HOST, records)

    # A partial mirror lacks what these need, or has it only in versions that clash with RLlib's.
    partial = ("ray-default", "ray-serve", "ray-observability")
    for record in (record for record in records if record["name"] in partial):
        record["depends"] = [spec for spec in record["depends"] if spec.startswith("ray-")]
    names = ["ray-all", "ray-air", "ray-observability", "ray-cgraph"]
    solved = solves.solve("ray-rllib-torch", HOST, records, *names)
    assert {solved[name] for name in [*names, "ray-core"]} == {records[0]["version"]}
    assert {"celery", "pytorch", "ray-serve"} <= solved.keys()
