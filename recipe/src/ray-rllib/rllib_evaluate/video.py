"""Films an episode: as a GIF with Pillow, or in another format with ffmpeg."""

from __future__ import annotations

import math
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

from .errors import PolicyError, explained

WITH_FFMPEG = (".mp4", ".webm", ".mkv", ".mov")
# Viewers slow down a GIF that is any quicker.
MOST_FRAMES_A_SECOND = 50


def require_writable(file: Path) -> None:
    if file.suffix.lower() not in (".gif", *WITH_FFMPEG):
        raise PolicyError(f"A video's name must end in .gif, {', '.join(WITH_FFMPEG)}.")
    if file.suffix.lower() != ".gif" and not shutil.which("ffmpeg"):
        raise PolicyError(
            f"{file.name} needs ffmpeg. Run `conda install ffmpeg`, install your system's ffmpeg, "
            "or name a .gif."
        )
    if not file.parent.is_dir():
        raise PolicyError(f"There is no folder {file.parent}. Make it, or name another file.")
    if file.exists() and not file.is_file():
        raise PolicyError(f"{file} is no ordinary file. Name another for the video.")


def film_to(file: Path) -> tempfile.TemporaryDirectory[str]:
    """A folder for the frames, beside the video, as a long episode's would not fit in memory."""
    require_writable(file)
    with explained(f"{file} cannot be written", "Name a file in another folder."):
        return tempfile.TemporaryDirectory(dir=file.parent, prefix=".rllib-evaluate-")


def _write_gif(frames: list[Path], file: Path, milliseconds: int) -> None:
    """One frame at a time. Pillow's own `save` holds them all in memory."""
    previous = None
    with file.open("wb") as stream:
        for frame in frames:
            with Image.open(frame) as opened:
                picture = opened.resize(previous.size) if previous else opened.copy()
            box = (0, 0, *picture.size)
            if previous:  # Only what has changed, which is a pixel at least.
                box = ImageChops.difference(picture, previous).getbbox() or (0, 0, 1, 1)
            part = picture.crop(box).convert("P", palette=Image.Palette.ADAPTIVE)
            if not previous:
                stream.writelines(GifImagePlugin.getheader(part, info={"loop": 0})[0])
            options = {"duration": milliseconds, "disposal": 1, "include_color_table": True}
            stream.writelines(blocks := GifImagePlugin.getdata(part, box[:2], **options))
            blocks.clear()  # Pillow keeps them in a class, which only the garbage collector frees.
            previous = picture
        stream.write(b";")


class Camera:
    def __init__(self, env: Any, folder: Path) -> None:
        self._env, self._folder = env, folder
        rate = (getattr(env, "metadata", None) or {}).get("render_fps") or 30
        self._every = math.ceil(rate / MOST_FRAMES_A_SECOND)
        self._rate = rate / self._every

    def shoot(self, step: int) -> None:
        if step % self._every:
            return
        advice = "Its `render()` must return an RGB array. Mend that, or drop --video."
        with explained("The environment gives no picture", advice):
            picture = Image.fromarray(np.asarray(self._env.render(), np.uint8)).convert("RGB")
        with explained("A frame cannot be kept", "Free some space, or drop --video."):
            picture.save(self._folder / f"{step // self._every:09}.png", compress_level=1)

    def write(self, file: Path) -> None:
        whole = self._folder / f"whole{file.suffix.lower()}"
        with explained(f"{file} cannot be written", "Name another file."):
            if whole.suffix == ".gif":
                _write_gif(sorted(self._folder.glob("*.png")), whole, round(1000 / self._rate))
            else:
                command = ["ffmpeg", "-loglevel", "error", "-framerate", str(self._rate)]
                command += ["-i", "%09d.png", "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]
                command += ["-pix_fmt", "yuv420p", whole.name]
                subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, check=True)
            whole.replace(file)
