"""Tells which Python compiled a pickled code object. No checkpoint's pickle says so itself."""

from __future__ import annotations

import itertools
from typing import Any

# Every function starts with RESUME 0, after setting up its cells or its generator.
_BY_RESUME = {149: "3.13", 128: "3.14"}
# 3.11 and 3.12 share that number. They differ in the count of empty slots after these instructions:
_SLOTS_IN_3_11 = {25: 4, 93: 0, 106: 4, 107: 2, 116: 5, 123: 0, 171: 4}
# and in the instructions that they have:
_ONLY_IN_3_11 = {10, 70, 82, 84, 86, 88, 111, 112, 148, 160, 166}
_ONLY_IN_3_12 = {3, 4, 5, 17, 26, 27, 55, 121, 127, 141, 143, 150}
# These jump back in 3.11, where a loop also jumps forward. In 3.12 they do something else.
_BACK_IN_3_11, _FORWARD = {173, 174, 175, 176}, {114, 115, 128, 129}


def pythons_of(arguments: tuple[Any, ...]) -> list[str]:
    """`arguments` are those of `types.CodeType`. A trivial function is alike in 3.11 and 3.12."""
    if len(arguments) < 18:
        return ["3.10 or older"]
    code: bytes = arguments[6]
    operations = code[::2]
    for operation, argument in zip(operations, code[1::2], strict=True):
        if operation == 151:
            break
        if operation in _BY_RESUME and not argument:
            return [_BY_RESUME[operation]]
    for place, operation in enumerate(operations):
        if operation in _SLOTS_IN_3_11:
            slots = len(list(itertools.takewhile(lambda it: not it, operations[place + 1 :])))
            return ["3.11" if slots == _SLOTS_IN_3_11[operation] else "3.12"]
        if operation in _ONLY_IN_3_11 | _ONLY_IN_3_12:
            return ["3.11" if operation in _ONLY_IN_3_11 else "3.12"]
    if _BACK_IN_3_11.intersection(operations):
        return ["3.11" if _FORWARD.intersection(operations) else "3.12"]
    return ["3.11", "3.12"]
