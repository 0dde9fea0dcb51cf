"""A user's project, in which the commands of docs/existing-project.md are typed."""

import os
import re

from support import HOST, ISOLATED, run, user_variables

from feedstock import ROOT
from feedstock.artifacts.environments import _uv_variables
from feedstock.bootstrap import conda_settings, toolchain
from recipe.repackage.platforms import PLATFORMS

PAGE = (ROOT / "docs/existing-project.md").read_text()
# Has a build for the CPU, which an installer prefers wherever its settings offer one.
PYTORCH = "torch==2.13.0"


def wheel_of(workshop, config=HOST):
    workshop.build(config)
    python, machine = config.python.replace(".", ""), PLATFORMS[config.platform].machine
    (wheel,) = workshop.channel.glob(f"wheels/ray-*-cp{python}-*{machine}.whl")
    return wheel


def blocks(heading, language):
    """The page's blocks of code in that language, between that heading and the next."""
    (section,) = re.findall(rf"(?ms)^#+ {heading}\n(.*?)(?=^#+ |\Z)", PAGE)
    return re.findall(rf"(?s)```{language}\n(.*?)```", section)


class Project:
    """Outside the checkout, for a user whose ~/ray-channel is the workshop's."""

    def __init__(self, workshop, home):
        self.folder, self.channel = home / "robot project", home / "ray-channel"
        self.folder.mkdir()
        self.channel.symlink_to(workshop.channel)
        self.home, self.wheel = home, wheel_of(workshop)
        self.version = self.wheel.name.split("-")[1]
        self.release = f"Ray {self.version.replace('+', ' build ')}\n"
        (home / "bin").mkdir()
        self.variables = user_variables(PATH=f"{home / 'bin'}{os.pathsep}{os.defpath}")
        self.variables.pop("VIRTUAL_ENV", None)

    def has(self, program):
        (self.home / "bin" / program.name).symlink_to(program)

    def activates(self, venv):
        self.variables["PATH"] = f"{venv / 'bin'}{os.pathsep}{self.variables['PATH']}"
        self.variables["VIRTUAL_ENV"] = str(venv)

    def uses_uv(self):
        settings = {name: v for name, v in _uv_variables().items() if name.startswith("UV_")}
        if folders := os.environ.get("PIP_FIND_LINKS"):
            settings["UV_FIND_LINKS"] = ",".join(folders.split())
        self.has(toolchain.environment("uv", toolchain.UV) / "bin" / "uv")
        # On PATH, because `uv pip` would install into the Python that UV_PYTHON names.
        self.has(toolchain.tool("python3"))
        self.variables.update(settings, UV_PYTHON_DOWNLOADS="never")
        self.variables.pop("UV_PYTHON", None)

    def uses_pixi(self):
        self.has(toolchain.environment("pixi", ["pixi"]) / "bin" / "pixi")
        self.variables.update(
            PIXI_CACHE_DIR=str(conda_settings.cache() / "pkgs" / "pixi"),
            PIXI_HOME=str(self.home / "pixi" / "home"),
            PIXI_TLS_ROOT_CERTS="system",
        )

    def _own(self, text):
        return re.sub(r"\d+\.\d+\.\d+\+\d+", self.version, text).replace("~/", f"{self.home}/")

    def adds(self, file, text):
        with (self.folder / file).open("a") as opened:
            opened.write(self._own(text))

    def types(self, lines, **options):
        """Run each line, and return what the last one printed."""
        for line in lines.splitlines():
            starts_ray = re.search(r"rllib[-_]doctor|\.py\b", line)
            command = [*(ISOLATED if starts_ray else []), "sh", "-c", self._own(line)]
            result = run(*command, cwd=self.folder, env=self.variables, timeout=900, **options)
        return result.stdout
