"""Turns the metadata of Ray's wheel into that of ours.

The result is the same for every platform and Python, as uv assumes of one version's wheels.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

COMMANDS = {
    "rllib-doctor": "rllib_doctor.cli:main",
    "rllib-evaluate": "rllib_evaluate.cli:main",
    "rllib-export": "rllib_export.cli:main",
}
# For rllib-doctor, which must run whatever else is missing.
ALWAYS = ("psutil",)
# What ray-rllib adds to upstream's extra `rllib`.
FORGOTTEN = ("msgpack-numpy", "pillow")

_METAL = 'sys_platform == "darwin" and python_version < "3.13"'
# Our extras, named after the conda packages. Each also brings all of the extra `rllib`.
EXTRAS = {
    "rllib-torch": ("torch",),
    "rllib-tf": (
        "tensorflow",
        "tf-keras>=2.16",
        f"tensorflow=={{tensorflow}}; {_METAL}",
        f"tensorflow-metal=={{tensorflow-metal}}; {_METAL}",
    ),
    "rllib-export": ("onnx>=1.13", "onnxruntime>=1.13"),
}

SUMMARY = "A modified Ray, with corrections to RLlib. It is not a release of Ray's makers."
PREFACE = """\
# A modified Ray

This is Ray {release} as changed by the Ray feedstock for ARM, build {build}. Its Python code is
patched, and it adds the commands rllib-doctor, rllib-evaluate and rllib-export. Its compiled core
is unchanged. Ray's makers did not publish it, so report problems to whoever gave it to you.

Install it with the extra `rllib-torch` or `rllib-tf`. Ray's own description follows.

"""
_REPLACED = re.compile(r"(Metadata-Version|Name|Version|Summary|License[\w-]*|Dynamic):")
_OF_RLLIB = re.compile(r'Requires-Dist: .*extra == "rllib"')


def restate(
    upstream: str,
    version: str,
    licences: Iterable[str],
    licence_files: Iterable[str],
    versions: Mapping[str, str],
) -> str:
    """`versions` are those that the recipe pins, by project."""
    header, _, description = upstream.partition("\n\n")
    kept = [line for line in re.split(r"\n(?![ \t])", header) if not _REPLACED.match(line)]
    kept += [_requires(name) for name in ALWAYS]
    kept += [_requires(name, "rllib") for name in FORGOTTEN]
    # Spelled out, because a requirement of ray[rllib] could be met by stock Ray.
    of_rllib = [line for line in kept if _OF_RLLIB.match(line)]

    lines = ["Metadata-Version: 2.4", "Name: ray", f"Version: {version}", f"Summary: {SUMMARY}"]
    lines.append("License-Expression: " + " AND ".join(f"({one})" for one in licences))
    lines += [*(f"License-File: {name}" for name in licence_files), *kept]
    for extra, requirements in EXTRAS.items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [line.replace('extra == "rllib"', f'extra == "{extra}"') for line in of_rllib]
        lines += [_requires(needed.format_map(versions), extra) for needed in requirements]
    release, _, build = version.partition("+")
    return "\n".join(lines) + "\n\n" + PREFACE.format(release=release, build=build) + description


def _requires(requirement: str, extra: str | None = None) -> str:
    joint = " and" if ";" in requirement else ";"
    return f"Requires-Dist: {requirement}" + (f'{joint} extra == "{extra}"' if extra else "")


def add_commands(entry_points: str) -> str:
    ours = "".join(f"{name} = {function}\n" for name, function in COMMANDS.items())
    return entry_points.replace("[console_scripts]\n", f"[console_scripts]\n{ours}")
