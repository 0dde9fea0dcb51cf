"""The steps that every wheel goes through: unpack, patch, divide, rewrite RECORD."""

from __future__ import annotations

import compileall
import json
import py_compile
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from . import RepackageError, elf, layout, lazy_imports, metadata, notices, patching

SOURCES = Path(__file__).parents[1] / "src"


def add_sources(output: str, site_packages: Path, sources: Path = SOURCES) -> None:
    """Copy our own code for `output`. It may only add files: changing one takes a patch."""
    for source in sorted((sources / output).rglob("*")):
        if source.is_file() and "__pycache__" not in source.parts:
            target = site_packages / source.relative_to(sources / output)
            if target.exists():
                raise RepackageError(
                    f"Ray now has its own {target.relative_to(site_packages)}. "
                    f"Rename ours in recipe/src/{output}/."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


@dataclass(frozen=True)
class Stage:
    """A work folder that holds stage/OUTPUT/python3.x/site-packages/ and notices/OUTPUT/."""

    folder: Path
    platform: str

    def site_packages(self, output: str) -> Path:
        python = "python{}.{}".format(*sys.version_info)
        return self.folder / "stage" / output / python / "site-packages"

    def state_build(self, number: int, origin: str) -> None:
        """Call this before Ray's wheel is added, so that RECORD lists the file."""
        file = self.site_packages(layout.MAIN_OUTPUT["ray"]) / layout.BUILD_FILE
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps({"number": number, "origin": origin}) + "\n")

    def add_wheel(self, project: str, wheel: Path) -> None:
        main = self.site_packages(layout.MAIN_OUTPUT[project])
        outputs = self._unpack(project, wheel)
        add_sources(layout.MAIN_OUTPUT[project], main)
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
        """Fill the outputs that hold nothing of a wheel's."""
        for tree in SOURCES.iterdir():
            if tree.is_dir() and tree.name not in layout.MAIN_OUTPUT.values():
                add_sources(tree.name, self.site_packages(tree.name))
                _compile(self.site_packages(tree.name))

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
