"""Every check of the audit can fail: each test damages a copy of a real package."""

import json
import os
import re
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import pytest
from projects import wheel_of
from support import ARM, LINUX, MAC, assert_refused, pinned_wheel, run

from feedstock import RECIPE, ROOT
from feedstock.artifacts.packages import Package
from feedstock.audit import checks as audit
from feedstock.audit import macho
from feedstock.audit.findings import Findings
from feedstock.audit.macho_file import MachOFile
from feedstock.bootstrap import conda_settings
from recipe.repackage.wheels import Wheel


class Specimen:
    """One file of ray-core, alone in a package."""

    def __init__(self, workshop, config, suffix, folder):
        core = workshop.package(config, "ray-core")
        (self.path,) = (path for path in core.paths if path.endswith(suffix))
        self.config, self.folder = config, folder
        self.content = bytearray((core.root / self.path).read_bytes())
        self.index, self.entry = dict(core.index), core.paths[self.path]

    def replace(self, old, new):
        assert old in self.content
        self.content = self.content.replace(old, new)

    def require(self, old, new):
        self.index["depends"] = [spec.replace(old, new) for spec in self.index["depends"]]

    def package(self):
        for name, content in {
            self.path: self.content,
            "info/index.json": json.dumps(self.index).encode(),
            "info/paths.json": json.dumps({"paths": [self.entry]}).encode(),
        }.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        return Package(self.folder, self.folder)

    def problems(self, platform=None):
        findings = audit.audit(
            [self.package()], {}, platform or self.config.platform, [self.folder]
        )
        return "\n".join(findings.problems)


@pytest.fixture
def specimen(workshop, linux_build, tmp_path):
    return lambda config, suffix: Specimen(workshop, config, suffix, tmp_path)


def test_an_undamaged_binary_passes(specimen):
    assert specimen(ARM, "libjemalloc.so").problems() == ""


def test_a_binary_for_another_machine(specimen):
    assert "EM_X86_64, not for linux-aarch64" in specimen(LINUX, "/raylet").problems(ARM.platform)
    assert "Mach-O file that is not for" in specimen(MAC, "_psutil_osx.abi3.so").problems(
        "linux-64"
    )


def test_a_library_that_does_not_resolve(specimen):
    raylet = specimen(ARM, "/raylet")
    raylet.replace(b"libm.so.6\0", b"libq.so.6\0")
    raylet.replace(b"$ORIGIN/../", b"$ORIGIN/xx/")
    raylet.require("libstdcxx", "something")
    problems = raylet.problems()
    assert "libq.so.6, which does not resolve" in problems
    assert "no RPATH to conda's libstdc++" in problems
    assert "needs libstdcxx, which is no run requirement" in problems


def test_a_segment_aligned_for_4k_pages(specimen):
    library = specimen(ARM, "_psutil_linux.abi3.so")
    (table,), (count,) = (
        struct.unpack_from(f, library.content, at) for f, at in (("<Q", 32), ("<H", 56))
    )
    for header in range(count):
        struct.pack_into("<Q", library.content, table + 56 * header + 48, 4096)
    assert "not aligned for 64K pages" in library.problems()


def test_jemalloc_for_4k_pages(specimen):
    library = specimen(LINUX, "libjemalloc.so")
    struct.pack_into("<H", library.content, 18, 183)  # e_machine: aarch64
    assert "built for 4K pages" in library.problems("linux-aarch64")


def test_a_newer_glibc_than_declared(specimen):
    raylet = specimen(ARM, "/raylet")
    raylet.replace(b"GLIBC_2.17\0", b"GLIBC_2.38\0")
    assert "needs glibc 2.38" in raylet.problems()


def test_a_leaked_build_path(specimen, tmp_path):
    module = specimen(ARM, "ray/_version.py")
    module.content += f"# {tmp_path}/work".encode()
    assert "names the build path" in module.problems()


def test_a_file_in_two_outputs_and_files_in_none(specimen):
    module = specimen(ARM, "ray/_version.py")
    first = module.package()
    assert first.name == "ray-core"
    module.index["name"] = "ray-tune"
    findings = audit.audit([first, module.package()], {"ray": pinned_wheel(ARM)}, ARM.platform, [])
    problems = "\n".join(findings.problems)
    assert "ray/_version.py is in both ray-core and ray-tune" in problems
    assert "ray/actor.py of the ray wheel is in no package" in problems
    assert ".js.map of" not in problems


def test_a_changed_mach_o_file(specimen):
    library = specimen(MAC, "_psutil_osx.abi3.so")
    library.replace(b"/usr/lib/libSystem", b"/opt/lib/libSystem")
    library.require("__osx >=12.0", "__osx >=10.9")
    findings = audit.audit([library.package()], {"ray": pinned_wheel(MAC)}, MAC.platform, [])
    for problem in ("no valid signature", "does not resolve", "needs macOS", "differs from"):
        assert problem in "\n".join(findings.problems)


@pytest.mark.parametrize(
    ("binary", "requirement", "resolves"),
    [
        ("_raylet.so", "libcxx", True),
        ("/raylet", "libcxx", True),
        ("/gcs_server", "libcxx", True),
        ("/raylet", "something", False),
        ("_psutil_osx.abi3.so", "libcxx", False),
    ],
)
def test_condas_libcxx_after_a_source_build(specimen, monkeypatch, binary, requirement, resolves):
    """With the search paths that compile.sh gives the linker."""
    folders = re.search(r"for lib in (.*); do", (RECIPE / "compile.sh").read_text())[1].split()
    monkeypatch.setattr(MachOFile, "rpaths", [f"@loader_path/{folder}" for folder in folders])
    monkeypatch.setattr(MachOFile, "libraries", ["@rpath/libc++.1.dylib"])
    compiled = specimen(MAC, binary)
    compiled.require("filelock", requirement)
    assert ("does not resolve" not in compiled.problems()) == resolves


def test_the_command_audits_a_channel(workshop, linux_build, tmp_path):
    def audit_command():
        return run(sys.executable, "-m", "feedstock", "audit", tmp_path, check=False, cwd=ROOT)

    assert_refused(audit_command(), "holds no packages")
    (tmp_path / LINUX.platform).mkdir()
    copies = {
        package.name: Path(shutil.copy(package.archive, tmp_path / LINUX.platform))
        for package in workshop.packages(LINUX)
    }
    (tmp_path / "wheels").mkdir()
    wheel = Path(shutil.copy(wheel_of(workshop, LINUX), tmp_path / "wheels"))
    (tmp_path / LINUX.platform / "simulator-1.0-0.conda").write_text("a team's own")
    passed = audit_command()
    assert passed.returncode == 0, passed.stdout
    assert f"Auditing {len(copies)} packages and their wheel" in passed.stdout
    assert "simulator-1.0-0.conda" in passed.stdout

    wheel.unlink()
    copies["ray-core"].unlink()
    assert_refused(audit_command(), "of the ray wheel is in no package", "Do not upload")
    copies["ray-core"].write_text("cut short")
    assert_refused(audit_command(), "damaged")
    for copy in copies.values():
        copy.rename(copy.with_name(copy.name.replace("py311", "wheel_py311")))
    assert_refused(audit_command(), "not made from the pinned wheels")


def test_tensorflow_2_20_lacks_symbols_of_the_plugin(workshop, linux_build, tmp_path):
    wheel = Wheel("tensorflow", "2.20.0", MAC.platform, MAC.python).fetch(
        conda_settings.cache(), None
    )
    with zipfile.ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if os.path.basename(n) in macho.LOADED_FIRST]
        archive.extractall(tmp_path, names)
    findings = Findings()
    macho.check_plugin(workshop.package(MAC, "tensorflow-metal").root, tmp_path, findings)
    shutil.rmtree(tmp_path)
    assert len(names) == 3
    assert 0 < len(findings.problems) < 146
    assert all(problem.startswith("TensorFlow lacks _") for problem in findings.problems)
