"""What a checkpoint holds: which of its parts are missing, and which files a new save makes stale.

A part is a folder that one object saved. Its JSON file lists, under KEY, the files and the parts
that were saved with it. Stock Ray ignores that list, and drops it when it saves there.
"""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ray.rllib._distro.checkpoints import unlisted

KEY = "saved_contents"
_INDEX, _METADATA = "rllib_checkpoint.json", "metadata.json"
_FORMATS = (".pkl", ".msgpack", ".msgpck")
_STATES = ("algorithm_state", "policy_state", "module_state", "state")


class IncompleteCheckpointError(FileNotFoundError, ValueError):
    """Stock Ray raises either of these for the missing files that it notices."""


def is_part(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in (_INDEX, unlisted.CONSTRUCTOR))


def stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and name != "." and ".." not in Path(name).parts


def parts_in(folder: Path) -> list[Path]:
    """The parts that are there, be they the checkpoint's or saved beside it by the user."""
    if not is_part(folder):
        return []
    inside = (path for pattern in ("*", "policies/*") for path in folder.glob(pattern))
    return [path for path in inside if is_part(path) and not _leads_back(path)]


def record(draft: Path, folder: Path, kept: Collection[Path] = ()) -> None:
    """Lists what a draft holds, and the earlier parts in `kept`. It will be moved to `folder`."""
    files, parts = _walk(draft)
    for name in parts:
        record(draft / name, folder / name, kept)
    if metadata := _metadata(draft):
        if str(metadata.get("state_file")).startswith(f"{draft}/"):
            metadata["state_file"] = str(folder / Path(metadata["state_file"]).name)
        earlier = (name for name in _saved_parts(folder) if is_part(folder / name))
        parts += [name for name in earlier if _is_kept(folder / name, kept)]
        metadata[KEY] = {
            "python": platform.python_version(),
            "files": sorted(files),
            "parts": sorted(set(parts)),
        }
        _metadata_file(draft).write_text(json.dumps(metadata))


def python_of(folder: Path) -> str | None:
    return _metadata(folder).get(KEY, {}).get("python")  # type: ignore[no-any-return]


def missing(folder: Path, policy_ids: Collection[str] | None = None) -> Iterator[Path]:
    """With `policy_ids`, the other policies of the old API stack are not needed."""
    if (state := _state_name(folder)) and not _state_files(folder):
        yield folder / f"{state}.pkl"
    for name in _saved_parts(folder):
        part = folder / name
        if policy_ids is not None and name.startswith("policies/") and part.name not in policy_ids:
            continue
        if is_part(part) or _state_files(part):
            yield from missing(part)
        else:
            yield part


def require_whole(folder: Path, policy_ids: Collection[str] | None = None) -> None:
    if names := [str(path.relative_to(folder)) for path in missing(folder, policy_ids)]:
        raise IncompleteCheckpointError(
            f"The checkpoint {folder} lacks {', '.join(names)}. Copy the whole checkpoint again, "
            "or open an earlier one. To restore only a part that is there, give that part's folder "
            "to restore_from_path(..., component=...), or its policy_ids to from_checkpoint()."
        )


def stale(folder: Path, draft: Path, kept: Collection[Path]) -> set[Path]:
    """The files of the earlier checkpoint in `folder` that `draft` neither replaces nor keeps."""
    states = {file.stem for file in _state_files(draft)}
    hiding = states | {"policy_state"} if "algorithm_state" in states else states
    found = {folder / (name + suffix) for name in hiding for suffix in _FORMATS}
    # Another kind of object that was saved into the same folder is none of this save's business.
    if states & {file.stem for file in _state_files(folder)}:
        found.update(_own_files(folder))
        for name in _saved_parts(folder):
            if not (draft / name).exists() and not _is_kept(folder / name, kept):
                found.update(_all_files(folder / name))
    for name in _walk(draft)[1]:
        found.update(folder / name / file for file in stale(folder / name, draft / name, kept))
    names = (file.relative_to(folder) for file in found if file.is_file())
    return {name for name in names if not os.path.lexists(draft / name)}


def _leads_back(path: Path) -> bool:
    return path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())


def _is_kept(part: Path, kept: Collection[Path]) -> bool:
    return any(path in kept for path in (part, *part.parents))


def _walk(draft: Path) -> tuple[list[str], list[str]]:
    files: list[str] = []
    parts: list[str] = []
    for path in draft.iterdir():
        if path.is_symlink() or path.is_file():
            files.append(path.name)
        elif is_part(path):
            parts.append(path.name)
        else:
            for names, inner in zip((files, parts), _walk(path), strict=True):
                names.extend(f"{path.name}/{name}" for name in inner)
    return files, parts


def _metadata_file(folder: Path) -> Path:
    return folder / (_INDEX if os.path.isfile(folder / _INDEX) else _METADATA)


def _metadata(folder: Path) -> dict[str, Any]:
    """Empty if it cannot be read, because a restore does not need it."""
    try:
        found = json.loads(_metadata_file(folder).read_bytes()) if is_part(folder) else {}
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _state_name(folder: Path) -> str:
    return Path(_metadata(folder).get("state_file") or "").stem


def _state_files(folder: Path) -> list[Path]:
    names = [state] if (state := _state_name(folder)) else _STATES
    files = (folder / (name + suffix) for name in names for suffix in _FORMATS)
    return list(filter(os.path.isfile, files))


def _saved_parts(folder: Path) -> list[str]:
    metadata = _metadata(folder)
    if KEY in metadata:
        return list(filter(stays_inside, metadata[KEY]["parts"]))
    policies = [f"policies/{name}" for name in metadata.get("policy_ids") or ()]
    return policies or unlisted.parts(folder)


def _own_files(folder: Path) -> list[Path]:
    listed = _metadata(folder).get(KEY, {}).get("files")
    names = filter(stays_inside, listed or [unlisted.CONSTRUCTOR])
    return [*_state_files(folder), _metadata_file(folder), *(folder / name for name in names)]


def _all_files(part: Path) -> Iterator[Path]:
    yield from _own_files(part)
    for name in _saved_parts(part):
        yield from _all_files(part / name)
