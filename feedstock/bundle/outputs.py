"""The installer, its checksum and its lock, which appear only once all three are whole."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..bootstrap.errors import FeedstockError
from ..bootstrap.process import uninterrupted
from .fetch import sha256
from .installer import SIGNATURE
from .lock_file import FORMAT_KEY


@dataclass(frozen=True)
class Outputs:
    installer: Path

    @property
    def checksum(self) -> Path:
        return self.installer.with_name(f"{self.installer.name}.sha256")

    @property
    def lock(self) -> Path:
        return self.installer.with_suffix(".lock")

    @property
    def files(self) -> list[Path]:
        return [self.lock, self.checksum, self.installer]

    def check(self) -> None:
        """Only an earlier bundle is ever replaced."""
        if self.installer.suffix.lower() != ".sh":
            raise FeedstockError(f"--output names a file that ends in .sh, not {self.installer}.")
        for file, sign in ((self.installer, SIGNATURE), (self.lock, FORMAT_KEY.encode())):
            if file.exists() and not (file.is_file() and sign in _beginning(file)):
                raise FeedstockError(
                    f"{file} exists, and is not part of a bundle. Move it, or change --output."
                )
        if self.checksum.is_dir():
            raise FeedstockError(f"{self.checksum} is a folder. Move it, or change --output.")
        nearest = next(folder for folder in self.installer.parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise FeedstockError(
                f"{nearest} is not a folder that you may write to. Change --output."
            )

    def write_checksum(self) -> None:
        # sha256sum's own form, which marks a line whose name needed escaping.
        name = self.installer.name.replace("\\", "\\\\").replace("\n", "\\n")
        mark = "" if name == self.installer.name else "\\"
        self.checksum.write_bytes(os.fsencode(f"{mark}{sha256(self.installer)}  {name}\n"))

    @contextlib.contextmanager
    def draft(self) -> Iterator[Outputs]:
        """Files to write, which take the place of these if all goes well."""
        self.installer.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bundle-", dir=self.installer.parent) as folder:
            draft = Outputs(Path(folder, self.installer.name))
            yield draft
            with uninterrupted():
                for new, file in zip(draft.files, self.files, strict=True):
                    new.replace(file)


def _beginning(file: Path) -> bytes:
    """Without the zeros of UTF-16, in which an editor may have saved a lock."""
    with file.open("rb") as content:
        return content.read(200).replace(b"\0", b"")
