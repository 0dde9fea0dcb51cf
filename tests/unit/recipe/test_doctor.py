"""What rllib-doctor makes of findings that this machine cannot produce."""

import json
from types import SimpleNamespace

import pytest
from rllib_doctor import Check, installation, jetson, machine, memory, runtime
from rllib_doctor.sandbox import Findings

from feedstock import ROOT


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture(autouse=True)
def prefix(monkeypatch, tmp_path):
    """An empty environment, on a machine with 8 GB."""
    prefix = tmp_path / "env"
    (prefix / "site").mkdir(parents=True)
    monkeypatch.delenv("RLLIB_FRAMEWORK", raising=False)
    monkeypatch.setattr("sys.prefix", str(prefix))
    monkeypatch.setattr("sys.base_prefix", str(prefix))
    monkeypatch.setattr(installation, "SITE_PACKAGES", prefix / "site")
    monkeypatch.syspath_prepend(prefix / "site")
    # Activated, with conda and pip.
    write(prefix, {"bin/conda": "", "bin/pip": ""})
    for program in prefix.glob("bin/*"):
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(prefix / "bin"))
    for name in ("CONDA_EXE", "MAMBA_EXE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(prefix))
    monkeypatch.setattr(installation, "MARKERS", prefix / "markers")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=8 * 10**9))
    return prefix


def conda_installs(prefix, *packages):
    for package in packages:
        name, version, build = package.split()
        number = int(build.rpartition("_")[2]) if build[-1].isdigit() else 0
        record = {"version": version, "build": build, "build_number": number}
        write(prefix, {f"conda-meta/{name}-{version}-{build}.json": json.dumps(record)})


@pytest.fixture
def diagnose(monkeypatch):
    monkeypatch.setattr(memory, "_cgroup_limits", lambda root: [])
    monkeypatch.setattr(jetson, "detect", lambda root: None)

    def diagnose(ray_gpus=0, gpus=0, gpu_trouble=None, trouble=None, **measured):
        framework = {"framework": {"name": "PyTorch", "version": "2", "gpus": gpus}}
        stages = {"ray_import": {"version": "2"}, "ray_start": {"gpus": ray_gpus}}

        def probe(arguments, timeout):
            if arguments[0] == "framework":
                return Findings(framework, gpu_trouble)
            if not trouble:
                stages["train_cpu"] = {"seconds": 1.0}
            if arguments[2] == "gpu":
                usual = {"cpu_seconds": 2.0, "gpu_seconds": 1.0, "difference": 0.0}
                stages["train_gpu"] = {**usual, **measured}
            return Findings(stages, trouble)

        monkeypatch.setattr(runtime, "probe", probe)
        return {check.name: check for check in runtime.checks("torch", timeout=1)}

    return diagnose


def test_a_gpu_that_ray_does_not_count(diagnose):
    assert "ray.init(num_gpus=1)" in diagnose(ray_gpus=0, gpus=1)["gpus"].fix


@pytest.mark.parametrize(("gpu_seconds", "faster"), [(1.0, "GPU"), (3.0, "CPU")])
def test_the_faster_device_is_named(diagnose, gpu_seconds, faster):
    check = diagnose(1, 1, gpu_seconds=gpu_seconds)["train_gpu"]
    assert check.data["faster"] == faster
    assert f"the {faster} was faster" in check.summary


def test_a_gpu_that_the_framework_cannot_use(diagnose):
    checks = diagnose(ray_gpus=1, gpus=0)
    assert "ray.init(num_gpus=0)" in checks["gpus"].fix
    assert checks["train_gpu"].status == "skipped"


@pytest.mark.parametrize("difference", [0.5, None])
def test_a_gpu_with_wrong_numbers_fails(diagnose, difference):
    assert diagnose(1, 1, difference=difference)["train_gpu"].status == "failed"


def test_failing_kernels_on_a_jetson_get_its_install_line(diagnose, monkeypatch):
    monkeypatch.setattr(jetson, "detect", lambda root: jetson.Jetson("Orin", 36))
    check = diagnose(1, 1, gpu_trouble="no kernel image is available")["train_gpu"]
    assert check.status == "failed"
    assert "arm-variant=*=tegra" in check.fix


@pytest.mark.parametrize(
    ("trouble", "limits", "by_pip", "blamed"),
    [
        ("crashed with SIGKILL", [], ["numpy"], "Memory ran out"),
        ("OutOfMemoryError: Task was killed", [], ["numpy"], "Memory ran out"),
        ("ActorDiedError", [10**9], ["numpy"], "Docker's --memory"),
        ("TypeError", [], ["numpy"], "pip has installed numpy"),
        ("TypeError", [], [], "fresh environment"),
    ],
)
def test_the_blame_for_failed_training(diagnose, monkeypatch, trouble, limits, by_pip, blamed):
    monkeypatch.setattr(memory, "_cgroup_limits", lambda root: limits)
    monkeypatch.setattr(installation, "from_pip", lambda: by_pip)
    fix = diagnose(trouble=trouble)["train_cpu"].fix
    assert blamed in fix
    assert ("pip" in fix) == ("pip" in blamed)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "900000000\n"}),
        ("0::/robot/job", {"robot/memory.max": "900000000\n", "robot/job/memory.max": "max\n"}),
        ("5:cpu:/\n4:memory:/docker/1a", {"memory/memory.limit_in_bytes": "900000000\n"}),
    ],
)
def test_a_memory_limit_is_found_in_either_cgroup_version(tmp_path, membership, files):
    write(tmp_path, {"proc/self/cgroup": membership})
    write(tmp_path / "sys/fs/cgroup", files)
    check = memory.check(tmp_path)
    assert (check.status, check.data) == ("warning", {"bytes": 900_000_000})


def test_a_small_machine_is_warned(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PAGE_SIZE": 16384}.get)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**9))
    checks = {check.name: check for check in machine.checks()}
    assert "16K pages" in checks["platform"].summary
    assert "Train elsewhere" in checks["memory"].fix


def test_the_flavour_comes_from_its_marker_alone(prefix):
    conda_installs(prefix, "ray-rllib-torch 2.61.0 generic_0")
    assert installation.installed_flavour() is None
    write(prefix, {"markers/tf": ""})
    assert installation.installed_flavour() == "tf"


def test_a_folder_left_by_a_removed_framework_is_no_framework(prefix):
    (prefix / "site/torch").mkdir()
    assert installation.framework_in_use() is None
    (prefix / "site/torch/__init__.py").touch()
    assert installation.framework_in_use() == "torch"


@pytest.mark.parametrize(
    ("override", "installer", "advice"),
    [
        ("", "pip", "`pip uninstall tensorflow-cpu`"),
        ("", "conda", "`conda remove tensorflow`"),
        ("tf", "pip", None),
        ("any", "pip", None),
    ],
)
def test_only_a_stray_framework_is_to_go(prefix, monkeypatch, override, installer, advice):
    monkeypatch.setenv("RLLIB_FRAMEWORK", override)
    write(prefix, {"markers/torch": "", "site/torch/__init__.py": ""})
    write(prefix, {"site/tensorflow/__init__.py": ""})
    info = {"METADATA": "Name: tensorflow-cpu", "RECORD": "tensorflow/__init__.py,,"}
    write(prefix / "site/tensorflow_cpu-2.dist-info", {**info, "INSTALLER": installer})
    fix = installation.checks()[1].fix
    assert advice in fix if advice else fix is None


def test_a_repair_names_what_this_environment_has(prefix, monkeypatch, tmp_path):
    def printed(advice="Run `pip check`, then `conda install numpy`."):
        return Check("any", "failed", "", advice).fix

    monkeypatch.setenv("CONDA_PREFIX", "another")
    assert printed() == f"Run `pip check`, then `conda install --prefix {prefix} numpy`."
    assert printed(printed()) == printed()
    monkeypatch.setenv("PATH", str(tmp_path))
    (prefix / "bin/conda").rename(prefix / "bin/micromamba")
    expected = f"`{prefix}/bin/pip check`, then `{prefix}/bin/micromamba install --prefix {prefix} "
    assert expected in printed()
    (prefix / "bin/micromamba").unlink()
    assert "`conda" not in printed()
    assert "make that change to the bundle" in printed()


def ray_from(installer, folder, version="2.61.0"):
    info = {"METADATA": f"Name: ray\nVersion: {version}", "INSTALLER": installer}
    write(folder / f"ray-{version}.dist-info", info)
    write(folder, {"ray/__init__.py": "", "ray/_version.py": 'version = "2.61.0"'})


def test_in_a_venv_each_repair_acts_on_the_right_environment(prefix, monkeypatch, tmp_path):
    write(tmp_path, {"venv/bin/pip": ""})
    monkeypatch.setattr("sys.prefix", str(tmp_path / "venv"))
    conda_installs(prefix, "ray-core 2.61.0 py311_0")
    ray_from("conda", prefix / "site")
    assert installation.checks()[2].summary == "ray-core 2.61.0 py311_0"

    ray_from("pip", prefix / "site")
    assert f"`{prefix}/bin/python -m pip uninstall ray`" in installation.checks()[2].fix
    ray_from("pip", tmp_path / "venv/site")
    monkeypatch.syspath_prepend(tmp_path / "venv/site")
    assert f"`{tmp_path}/venv/bin/pip uninstall ray`" in installation.checks()[2].fix


@pytest.fixture
def wheel(prefix):
    ray_from("pip", prefix / "site", "2.61.0+7")
    build = json.dumps({"number": 7, "origin": "pinned"})
    write(prefix, {"markers/pip": "", "site/ray/_distro/build.json": build})


def test_the_wheel_is_ours_until_another_ray_shares_its_files(prefix, wheel):
    assert installation.checks()[2].summary == "Ray 2.61.0 build 7, as a wheel"
    ray_from("pip", prefix / "site")
    assert installation.checks()[2].status == "failed"
    conda_installs(prefix, "ray-core 2.61.0 py311_0")
    assert "an update would mix the two" in installation.checks()[2].summary


def test_advice_for_the_wheel_names_pip(prefix, wheel, diagnose):
    complete = '`pip install "ray[rllib-torch]==2.61.0+7"`'
    assert complete in installation.checks()[0].fix
    assert complete in installation.repair("torch")

    info = {"METADATA": "Name: torch", "RECORD": "torch/__init__.py,,", "INSTALLER": "pip"}
    write(prefix / "site/torch-2.dist-info", info)
    write(prefix, {"site/torch/__init__.py": "", "site/tensorflow/__init__.py": ""})
    flavour, second, _ = installation.checks()
    assert (flavour.status, flavour.data["flavour"]) == ("ok", "torch")
    assert "RLLIB_FRAMEWORK=tf" in second.fix
    assert installation.repair("torch") == f"First run `pip uninstall torch`. Then run {complete}."
    assert complete in diagnose(trouble="ModuleNotFoundError")["train_cpu"].fix


def test_a_jetsons_pytorch_from_pip_is_not_replaced_by_condas(prefix, wheel, tmp_path):
    check = board(tmp_path, 234, 36)
    assert (check.status, check.data["install"]) == ("ok", None)


def board(root, chip, release):
    """Judges the system files of a Jetson. A container hides the chip."""
    if chip:
        compatible = f"nvidia,p3768-0000+p3767-0005\0nvidia,p3767-0005\0nvidia,tegra{chip}\0"
        write(root, {"proc/device-tree/compatible": compatible})
    if release:
        line = f"# R{release} (release), REVISION: 2.0, GCID: 1, BOARD: generic"
        write(root, {"etc/nv_tegra_release": f"{line}, EABI: aarch64\n# KERNEL_VARIANT: oot\n"})
    return jetson.check(root)


SERVER_BUILD = "pytorch 2.10.0 cuda129_generic_py311_h0_200"


@pytest.mark.parametrize(
    ("chip", "release", "name", "line"),
    [
        (234, 36, "Orin with JetPack 6", jetson.TEGRA.install_line),
        (None, 36, "Orin with JetPack 6", jetson.TEGRA.install_line),
        (234, 39, "Orin with JetPack 7.2", jetson.CUDA_13_FOR_ORIN.install_line),
        (None, 39, "a Jetson with JetPack 7.2", jetson.CUDA_13_FOR_ORIN.install_line),
        (264, 38, "Thor with JetPack 7", jetson.CUDA_13.install_line),
        (264, 39, "Thor with JetPack 7.2", jetson.CUDA_13.install_line),
        (234, 35, "Orin with JetPack 5", jetson.ON_THE_CPU),
        (194, 35, "Xavier with JetPack 5", jetson.ON_THE_CPU),
        (210, 32, "Nano or TX1 with JetPack 4", jetson.ON_THE_CPU),
    ],
)
def test_each_jetson_gets_the_line_that_the_docs_give(prefix, tmp_path, chip, release, name, line):
    conda_installs(prefix, SERVER_BUILD)
    check = board(tmp_path, chip, release)
    assert check.summary.startswith(f"{name};")
    assert f"`{line}`" in check.fix
    assert ("no GPU build" in check.summary) == (line == jetson.ON_THE_CPU)
    assert f"`{line}`" in (ROOT / "docs/arm-linux.md").read_text()


@pytest.mark.parametrize(
    ("chip", "release", "packages", "status"),
    [
        (234, 36, [SERVER_BUILD, "arm-variant 1.2.0 tegra"], "ok"),
        (234, 36, [SERVER_BUILD, "arm-variant 1.2.0 sbsa"], "warning"),
        (234, 36, ["pytorch 2.10.0 cpu_generic_py311_h0_0", "arm-variant 1.2.0 tegra"], "warning"),
        (234, 39, ["pytorch 2.13.0 cuda130_generic_py311_h0_201"], "warning"),
        (234, 39, ["pytorch 2.13.0 cuda130_generic_py311_h0_202"], "ok"),
        (234, 39, ["pytorch 2.14.0 cuda130_generic_py311_h0_200"], "ok"),
        (264, 38, ["pytorch 2.10.0 cuda130_generic_py311_h0_200"], "ok"),
        (194, 35, ["pytorch 2.10.0 cpu_generic_py311_h0_0"], "ok"),
        (None, None, [SERVER_BUILD], "skipped"),
    ],
)
def test_a_jetson_with_the_right_build_is_left_alone(
    prefix, tmp_path, chip, release, packages, status
):
    conda_installs(prefix, *packages)
    assert board(tmp_path, chip, release).status == status


def test_tensorflow_on_a_jetson_is_said_to_use_the_cpu(prefix, tmp_path):
    write(prefix, {"markers/tf": ""})
    assert "uses only the CPU" in board(tmp_path, 234, 36).summary
