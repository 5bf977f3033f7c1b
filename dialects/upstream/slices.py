"""Offsets, sizes and strides, of which each is a number or an operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase
from xdsl.ir import Attribute, SSAValue

from ..common.syntax import require


def mixed(static: Attribute | Sequence[int], dynamic: Sequence[SSAValue]) -> list[int | SSAValue]:
    """``static``, with the next of ``dynamic`` wherever it has a gap."""
    numbers: Any = static.get_values() if isinstance(static, DenseArrayBase) else static
    gaps = sum(number == DYNAMIC_INDEX for number in numbers)
    require(gaps == len(dynamic), f"expected {gaps} dynamic values, got {len(dynamic)}")
    values = iter(dynamic)
    return [next(values) if number == DYNAMIC_INDEX else number for number in numbers]


def verify_slice(op: Any, whole: Any, part: Any) -> None:
    """The type ``part`` must have the slice's sizes, of which it may drop those that are 1."""
    shape = whole.get_shape()
    lists = [mixed(getattr(op, f"static_{x}"), getattr(op, x)) for x in _LISTS]
    for name, values in zip(_LISTS, lists, strict=True):
        require(len(values) == len(shape), f"expected {len(shape)} {name}, got {len(values)}")
    require(whole.element_type == part.element_type, f"{whole} and {part} differ in element type")
    sizes, kept = op.static_sizes.get_values(), list(part.get_shape())
    require(all(n >= 0 or n == DYNAMIC_INDEX for n in sizes), "a size is negative")
    unmatched = []
    for size in sizes:
        if kept[:1] == [size]:
            del kept[0]
        elif size != 1:
            unmatched.append(size)
    spelled = ", ".join("?" if size == DYNAMIC_INDEX else str(size) for size in sizes)
    require(not kept and not unmatched, f"{part} does not have the slice's sizes, [{spelled}]")


_LISTS = ("offsets", "sizes", "strides")
