"""The steps that every wheel goes through: unpack, patch, divide, rewrite RECORD."""

from __future__ import annotations

import compileall
import py_compile
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from . import RepackageError, elf, layout, lazy_imports, metadata, notices, patching

RECIPE = Path(__file__).parents[1]

# Files of the feedstock's own, by output.
OWN_FILES = {
    "ray-rllib": RECIPE / "doctor",
    "ray-rllib-torch": RECIPE / "flavours" / "torch",
    "ray-rllib-tf": RECIPE / "flavours" / "tf",
}


@dataclass(frozen=True)
class Stage:
    """A work folder that holds stage/OUTPUT/python3.x/site-packages/ and notices/OUTPUT/."""

    folder: Path
    platform: str

    def site_packages(self, output: str) -> Path:
        python = "python{}.{}".format(*sys.version_info)
        return self.folder / "stage" / output / python / "site-packages"

    def add_wheel(self, project: str, wheel: Path) -> None:
        main = self.site_packages(layout.MAIN_OUTPUT[project])
        outputs = self._unpack(project, wheel)
        patching.apply_series(main, patching.series(project))
        if project == "ray":
            lazy_imports.defer_in(main / "ray")
            if self.platform.startswith("linux"):
                elf.adapt(main)
        dist_info = next(main.glob("*.dist-info"))
        if project == "tensorflow":
            metadata.restate_requirements(dist_info, metadata.TENSORFLOW_REQUIREMENTS)
        for output in outputs:
            notices.collect(self.site_packages(output), self.folder / "notices" / output)
        _compile(main)
        metadata.write_record(dist_info)

    def add_own_files(self) -> None:
        # The licence reaches the package through `license_file`.
        unwanted = shutil.ignore_patterns("__pycache__", "LICENSE.txt")
        for output, source in OWN_FILES.items():
            shutil.copytree(source, self.site_packages(output), ignore=unwanted)
            _compile(self.site_packages(output))

    def install_small_outputs(self, prefix: Path) -> None:
        for tree in (self.folder / "stage").iterdir():
            if tree.name not in layout.MAIN_OUTPUT.values():
                shutil.copytree(tree, prefix / "lib", dirs_exist_ok=True)

    def _unpack(self, project: str, wheel: Path) -> set[str]:
        outputs = set()
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if member.is_dir() or layout.drop_reason(member.filename):
                    continue
                output = layout.output_for(project, member.filename)
                outputs.add(output)
                path = Path(archive.extract(member, self.site_packages(output)))
                executable = member.external_attr >> 16 & 0o111
                path.chmod(0o755 if executable else 0o644)
        return outputs


def _compile(site_packages: Path) -> None:
    compiled = compileall.compile_dir(
        site_packages,
        quiet=1,
        workers=0,
        stripdir=str(site_packages),
        # Installers do not all keep the time stamps that the default mode checks.
        invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH,
    )
    if not compiled:
        raise RepackageError("A Python file does not compile; see the lines above.")
