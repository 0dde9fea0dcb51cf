"""Real bundles, installed with no network. test_bundle_installer.py has the refusals."""

import base64
import functools
import io
import json
import re
import shutil
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import zstandard
from bundling import add_package, bundle, install, installed, locked, programs, small_disk
from support import ARM, HOST, ISOLATED, assert_refused, run, snapshot, user_variables

from feedstock import ROOT
from feedstock.bootstrap import conda_settings, toolchain
from feedstock.bootstrap.errors import FeedstockError
from feedstock.bootstrap.process import Log, remove
from feedstock.build import emulation
from feedstock.bundle import fetch, lock_file, request, solve

installs = pytest.mark.only_on("linux", reason="A bundle installs only there.")

TASK = """
import platform, ray
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
print("the task ran on", ray.get(ray.remote(lambda: platform.machine()).remote()))
"""
ROBOT = """
import pathlib, numpy, onnxruntime
session = onnxruntime.InferenceSession(pathlib.Path(__file__).with_name("policy.onnx"))
print(session.run(None, {"obs": numpy.float32([1.5, -2])})[0].tolist())
"""


@pytest.fixture
def folder(tmp_path):
    """For large files, which pytest would keep."""
    yield tmp_path
    remove(tmp_path)


def negating_model():
    """ONNX's protobuf for `action = Neg(obs)`, so that the test needs no onnx."""

    def field(number, *parts):
        return bytes([number << 3 | 2, len(content := b"".join(parts))]) + content

    floats = field(2, field(1, b"\x08\x01"))
    node = field(1, field(1, b"obs"), field(2, b"action"), field(4, b"Neg"))
    ends = field(11, field(1, b"obs"), floats), field(12, field(1, b"action"), floats)
    return b"\x08\x08" + field(7, node, field(2, b"policy"), *ends) + field(8, b"\x10\x11")


def descriptions(installer):
    """Everything in an installer but the packages' own files, unpacked."""
    content = installer.read_bytes()
    yield content[: content.index(b"\n@@END_HEADER@@\n")]
    start = content.index(b"preconda.tar.bz2\0")
    with tarfile.open(fileobj=io.BytesIO(content[start:]), ignore_zeros=True) as payload:
        for entry in filter(tarfile.TarInfo.isfile, payload):
            file = payload.extractfile(entry)
            if entry.name.endswith("conda.tar.bz2"):
                with tarfile.open(fileobj=file) as inner:
                    yield from (inner.extractfile(e).read() for e in inner if e.isfile())
            elif entry.name.startswith("pkgs/ray-"):
                with zipfile.ZipFile(file) as package:
                    (info,) = (name for name in package.namelist() if name.startswith("info-"))
                    yield zstandard.open(package.open(info)).read()
            elif not entry.name.startswith("pkgs/"):
                yield file.read()


def assert_tells_nothing(installer, prefix, *secrets):
    beside = [installer.with_suffix(".lock"), Path(f"{installer}.sha256")]
    texts = [file.read_bytes() for file in [*beside, *prefix.glob("conda-meta/*")]]
    texts += (packed := list(descriptions(installer)))
    assert any(b"# cmd: constructor" in text for text in packed), "the history was not read"
    # Not the whole cache: like any conda package, ours name the folder in which they were built.
    for secret in (
        *secrets,
        ROOT,
        *(conda_settings.cache() / f for f in ("bundling", "envs", "pkgs")),
    ):
        telling = [text for text in texts if str(secret).encode() in text]
        assert not telling, (secret, telling[0].partition(str(secret).encode())[0][-300:])
    assert not (prefix / ".condarc").exists()


@installs
@pytest.mark.slow
def test_the_default_bundle_installs_offline_and_passes_the_doctor(workshop, host_build, folder):
    installer, prefix = folder / "rllib.sh", folder / "rllib"
    printed = bundle(HOST.platform, "--channel", workshop.output_dir, "--output", installer).stdout
    assert "built first" not in printed
    assert "4/4] Writing" in printed
    run("sha256sum", "--check", "rllib.sh.sha256", cwd=folder)

    install(installer, "-p", prefix, under=ISOLATED)
    assert installed(prefix) == locked(installer)
    (ours,) = (workshop.channel / HOST.platform).glob("ray-rllib-torch-*py311_*")
    assert fetch.sha256(ours) in {package[3] for package in installed(prefix)}
    doctor = run(*ISOLATED, prefix / "bin" / "rllib-doctor", "--json", env=user_variables())
    checks = {check["name"]: check["status"] for check in json.loads(doctor.stdout)["checks"]}
    assert checks["flavour"] == checks["ray_package"] == "ok"
    assert_tells_nothing(installer, prefix, workshop.folder)


@installs
def test_a_robots_bundle_runs_its_policy_and_builds_no_ray(folder):
    (folder / "policy.onnx").write_bytes(negating_model())
    (folder / "robot.py").write_text(ROBOT)
    added = ["--add", folder / "policy.onnx", "--add", folder / "robot.py"]
    places = ["--channel", folder / "no channel", "--output", folder / "robot.sh"]
    bundle(HOST.platform.title(), *added, "ONNXRuntime", *places)
    assert not (folder / "no channel").exists()

    prefix = folder / "robot"
    printed = install("robot.sh", "-p", "robot", cwd=folder, under=ISOLATED).stdout
    assert f"The added files are in {prefix}/files" in printed
    versions = {package[0]: package[1] for package in installed(prefix)}
    assert versions["python"].startswith("3.11.")
    assert not any(name.startswith("ray") for name in versions)
    before = {file: file.stat().st_mtime for file in prefix.rglob("*.pyc")}
    assert max(before.values()) < (folder / "robot.sh").stat().st_mtime, "the installer compiled"
    robot = run(*ISOLATED, prefix / "bin/python", prefix / "files/robot.py", env=user_variables())
    assert robot.stdout.splitlines()[-1] == "[-1.5, 2.0]"
    after = {file: file.stat().st_mtime for file in prefix.rglob("*.pyc")}
    # Installing writes the prefix into the records of how Python and NumPy were configured.
    assert [f for f in after if after[f] != before.get(f) and "config" not in f.name] == []


@pytest.mark.slow
@installs
def test_the_room_that_a_bundle_asks_for_is_enough(folder):
    (disk := folder / "disk").mkdir()
    printed = bundle(HOST.platform, "onnxruntime", "--output", folder / "robot.sh").stdout
    (megabytes,) = re.findall(r"(\d+) MB free", printed)
    install(folder / "robot.sh", disk, under=small_disk(disk, f"size={megabytes}m"))


@pytest.mark.slow
@pytest.mark.only_on("linux-64", reason="It runs ARM programs under qemu.")
def test_an_arm_bundle_installs_under_qemu_and_runs_a_task(workshop, folder):
    if obstacle := emulation.obstacle():
        pytest.skip(obstacle)
    workshop.build(ARM)
    installer, prefix = folder / "node.sh", folder / "node"
    places = ["--channel", workshop.channel, "--output", installer]
    bundle("linux_aarch64", "ray-core", "--python", "3.13", *places)
    # The shell and its tools are this machine's, so uname is told what qemu runs.
    path = programs(folder / "bin", uname='[ "$1" = -m ] && echo aarch64 || echo Linux')
    install(installer, "-b", "-p", prefix, under=emulation.emulated([]), PATH=path)
    assert installed(prefix) == locked(installer)
    task = run(*emulation.emulated([prefix / "bin" / "python", "-c", TASK]), env=user_variables())
    assert "the task ran on aarch64" in task.stdout


@pytest.mark.slow
def test_packages_that_the_channel_lacks_are_built_first(tmp_path):
    places = ["--channel", tmp_path / "new channel", "--output", tmp_path / "node.sh"]
    printed = bundle("aarch64", "ray-core", "python=3.13", "--no-test", *places).stdout
    assert "lacks ray-core for linux-aarch64, Python 3.13, so it is built first" in printed
    assert "INFO:" not in printed
    (built,) = (tmp_path / "new channel" / "linux-aarch64").glob("ray-core-*")
    assert fetch.sha256(built) in {package[3] for package in locked(tmp_path / "node.sh")}


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["ray-rlib-torch"], "ray-rlib-torch =* * does not exist"),
        (["ray-core=1.2"], "the recipe builds"),
        (["ray-rllib-tf", "--python=3.13"], "not built for Python 3.13"),
    ],
)
@pytest.mark.slow
def test_nothing_is_built_for_a_spec_that_no_build_would_meet(tmp_path, arguments, phrase):
    places = ["--channel", tmp_path / "channel", "--output", tmp_path / "out.sh"]
    assert_refused(bundle("linux_64", *arguments, *places, check=False), phrase)
    assert not list(tmp_path.iterdir())


@installs
def test_a_lock_gives_the_same_set_and_a_failure_changes_nothing(tmp_path):
    own, out = tmp_path / "my channel", tmp_path / "out"
    archive = add_package(own, "gadget", "1", HOST.platform, depends=["zlib"])
    first, second = out / "first.sh", out / "second.sh"
    bundle(HOST.platform, "gadget", "--channel", own, "--output", first)
    add_package(own, "gadget", "2", HOST.platform, depends=["zlib"])
    lock = tmp_path / "saved on windows.lock"
    lock.write_bytes(b"\xef\xbb\xbf" + (out / "first.lock").read_bytes().replace(b"\n", b"\r\n"))

    again = [HOST.platform, "--lock", lock, "--channel", own, "--output", second]
    bundle(*again)
    assert (out / "second.lock").read_text() == (out / "first.lock").read_text()
    install(second, "-p", tmp_path / "env")
    assert installed(tmp_path / "env") == locked(first)
    assert (tmp_path / "env/share/gadget").read_text() == "1"

    before = snapshot(out)
    assert_refused(bundle(*again, "numpy", check=False), "holds gadget", "asks for numpy")
    archive.write_bytes(archive.read_bytes() + b"\0")
    assert_refused(bundle(*again, check=False), archive.name, "expected sha256")
    archive.unlink()
    assert_refused(bundle(*again, check=False), f"{archive.name} is not in {own}")
    assert snapshot(out) == before


@contextmanager
def mirror(folder):
    """Serves `folder` on loopback behind a password, and yields a condarc that names it."""

    class Guarded(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}":
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *_):
            pass

    handler = functools.partial(Guarded, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        condarc = folder / "condarc"
        condarc.write_text(f"channel_alias: http://me:s3cret@127.0.0.1:{server.server_port}\n")
        try:
            yield str(condarc)
        finally:
            server.shutdown()


def solved(tmp_path, *specs, platform, glibc="2.28", cuda=None):
    (work := tmp_path / "work").mkdir()
    try:
        wanted = request.Request(platform, "3.11", list(specs), glibc, cuda)
        return solve.solve(wanted, tmp_path / "channel", work)
    finally:
        remove(work)


@installs
def test_a_mirrors_address_and_password_stay_on_the_workstation(tmp_path):
    toolchain.environment("constructor", toolchain.CONSTRUCTOR)
    micromamba = solved(tmp_path, "zlib", platform=HOST.platform).micromamba
    (archive,) = fetch.fetch([micromamba], tmp_path, Log(tmp_path / "log")).values()
    served, own = tmp_path / "mirror" / "conda-forge", tmp_path / "own"
    (served / HOST.platform).mkdir(parents=True)
    shutil.copy(archive, served / HOST.platform)
    widget = add_package(served, "widget", subdir=HOST.platform)
    add_package(own, "gadget", subdir="noarch", noarch="generic", depends=["widget"])
    # A cache of its own, so that this mirror's index and the real one never mix.
    (cache := tmp_path / "cache").mkdir()
    (cache / "envs").symlink_to(conda_settings.cache() / "envs")
    cached = cache / "pkgs" / "bundle" / fetch.sha256(widget)
    installer, prefix = tmp_path / "out" / "tiny.sh", tmp_path / "env"
    command = [HOST.platform, "gadget", "--channel", own, "--output", installer]

    with mirror(served.parent) as condarc:
        variables = {"CONDARC": condarc, "RAY_FEEDSTOCK_CACHE": str(cache)}
        printed = bundle(*command, **variables).stdout
        install(installer, "-p", prefix, under=ISOLATED)
        assert {package[0] for package in installed(prefix)} == {"gadget", "widget"}
        assert_tells_nothing(installer, prefix, "s3cret", "127.0.0.1", own, served, cache)
        assert "://" not in installer.with_suffix(".lock").read_text()

        command += ["--lock", installer.with_suffix(".lock")]
        (cached / widget.name).write_text("damaged in the cache")
        widget.write_text("and changed on the mirror")
        changed = bundle(*command, check=False, **variables)
        widget.unlink()
        gone = bundle(*command, check=False, **variables)
    assert_refused(changed, widget.name, "expected sha256")
    assert_refused(gone, widget.name, "no longer has it")
    assert "s3cret" not in printed + changed.stdout + gone.stdout


@pytest.mark.parametrize("platform", ["linux-64", "linux-aarch64"])
def test_the_solve_is_for_the_board_and_not_the_workstation(tmp_path, monkeypatch, platform):
    needs = {"1": [], "2": ["__glibc >=2.31,<3.0.a0"], "3": ["__cuda >=12"]}
    for version, depends in needs.items():
        add_package(tmp_path / "channel", "gadget", version, platform, depends=depends)
    monkeypatch.setenv("CONDA_OVERRIDE_GLIBC", "2.39")
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "13")

    def chosen(**board):
        lock = solved(tmp_path, "gadget", platform=platform, **board)
        assert lock.packages[0].channel == lock_file.LOCAL
        return lock.packages[0].version, lock.needs_glibc

    assert chosen() == ("1", "2.17")
    assert chosen(glibc="2.35") == ("2", "2.31")
    assert chosen(cuda="12.6") == ("3", "2.17")
    with pytest.raises(FeedstockError, match=r"(?s)No set of packages.*__glibc"):
        solved(tmp_path, "gadget=2", platform=platform)


def test_a_jetson_gets_the_build_for_its_gpu(tmp_path):
    """With stand-ins that have the names and the conditions of conda-forge's builds."""
    add = functools.partial(add_package, tmp_path / "channel", subdir="linux-aarch64")
    add("cuda-version", "12.9", constrains=["__cuda >=12"])
    add("pytorch")
    for number, variant in enumerate(("tegra", "sbsa")):
        add("arm-variant", build=variant)
        depends = ["__cuda", "__glibc >=2.34", f"arm-variant * {variant}"]
        add("pytorch-gpu", build=variant, build_number=number, depends=depends)
    add("onnxruntime", build="0_cpu")
    add("onnxruntime", build="200_cuda", build_number=200, depends=["__cuda"])
    add("robot", depends=["onnxruntime"])
    installer = tmp_path / "orin.sh"
    places = ["--channel", tmp_path / "channel", "--output", installer]
    printed = bundle("linux_aarch64", "pytorch", "robot", "--jetson", "orin-6", *places).stdout
    builds = {name: build for name, _, build, _ in locked(installer)}
    assert (builds["pytorch-gpu"], builds["onnxruntime"]) == ("tegra", "0_cpu")
    assert "glibc 2.34 or newer" in printed
