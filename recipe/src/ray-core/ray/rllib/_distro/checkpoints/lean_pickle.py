"""Writes one ordinary pickle piece by piece, so that it takes little memory to write or read.

A pickler and an unpickler each keep every object that they have met until the end. Protocol 3
numbers those objects itself, so pickles of it can be joined, and each takes over the numbers of
the one before. Objects that two pieces share come back as copies.
"""

from __future__ import annotations

import io
import itertools
import pickle
import zlib
from typing import IO, Any

from ray import cloudpickle
from ray.rllib.execution.segment_tree import SegmentTree

PROTOCOL = 3
PIECE_BYTES, PIECE_ITEMS = 2**18, 2**12
FEW = 64  # In a container of no more items, each is searched for long lists.
# After its last pickle, where no unpickler looks, a file has this and its checksum.
SEAL = b"replay buffer, crc32 "


class SealedFile:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._checksum = file, 0

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        self._checksum = zlib.crc32(view, self._checksum)
        self._file.write(view)

    def seal(self) -> None:
        self._file.write(_seal(self._checksum))


def _seal(checksum: int) -> bytes:
    return SEAL + b"%08x" % checksum


def is_sealed(file: IO[bytes]) -> bool:
    """Whether the file is just as a `SealedFile` left it."""
    left = file.seek(max(0, file.seek(0, io.SEEK_END) - len(_seal(0))))
    found, checksum = file.read(), 0
    file.seek(0)
    while found.startswith(SEAL) and (block := file.read(min(left, PIECE_BYTES))):
        checksum, left = zlib.crc32(block, checksum), left - len(block)
    file.seek(0)
    return found == _seal(checksum)


def dump(small: dict[str, Any], large: dict[str, Any], file: SealedFile) -> None:
    """Pickles `small | large`. Only the second is cut into pieces."""
    file.write(pickle.PROTO + bytes([PROTOCOL]) + _piece(small))
    _write_items(large, file)
    file.write(pickle.STOP)


def _piece(value: Any) -> bytes:
    """The instructions that put `value` on the unpickler's stack."""
    return bytes(cloudpickle.dumps(value, PROTOCOL)[2:-1])


def _write(value: Any, file: SealedFile) -> None:
    if type(value) is list:
        _write_list(value, file)
    elif type(value) is dict and len(value) <= FEW:
        file.write(pickle.EMPTY_DICT)
        _write_items(value, file)
    elif type(value) is tuple and len(value) <= FEW:
        _write_each(value, pickle.TUPLE, file)
    elif isinstance(value, SegmentTree):
        file.write(_piece(object.__new__(type(value))))
        _write(vars(value), file)
        file.write(pickle.BUILD)
    else:
        file.write(_piece(value))


def _write_items(items: dict[Any, Any], file: SealedFile) -> None:
    for key, value in items.items():
        file.write(_piece(key))
        _write(value, file)
        file.write(pickle.SETITEM)


def _write_each(items: Any, gather: bytes, file: SealedFile) -> None:
    file.write(pickle.MARK)
    for item in items:
        _write(item, file)
    file.write(gather)


def _write_list(items: list[Any], file: SealedFile) -> None:
    if len(items) <= FEW:
        _write_each(items, pickle.LIST, file)
        return
    # Spells `list(itertools.chain(first piece, second piece, ...))`.
    file.write(_piece(list) + _piece(itertools.chain) + pickle.MARK)
    start, count = 0, 1
    while part := items[start : start + count]:
        if all(item is part[0] for item in part):
            # A tree's unused nodes share one number, which a pickle would give back as millions.
            piece = _piece(itertools.repeat) + _piece((part[0], len(part))) + pickle.REDUCE
        else:
            piece = _piece(part)
        file.write(piece)
        start += count
        count = max(1, min(2 * count, count * PIECE_BYTES // len(piece), PIECE_ITEMS))
    file.write(pickle.TUPLE + pickle.REDUCE + pickle.TUPLE1 + pickle.REDUCE)
