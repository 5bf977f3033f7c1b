"""Lets the specialisations of a model read the weights that it, or one of them, holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from ..core.index import Index, substitute, symbol
from .program import Branch, Break, Launch, Loop, Measure, Place, Program, Slot
from .system.memory import Memory

Loans: TypeAlias = Mapping[str, tuple[Memory, int]]
"""Where each weight lies, by its key."""


class SharedWeights:
    """A block of weights lasts as long as some program reads it."""

    def __init__(self, first: Program) -> None:
        self._blocks = WeakKeyDictionary[Memory, Mapping[str, int]]()
        self.add(first)

    def add(self, program: Program) -> None:
        self._blocks[program.weights] = program.weight_offsets

    def loans(self) -> Loans:
        blocks = self._blocks.items()
        return {key: (block, at) for block, offsets in blocks for key, at in offsets.items()}


def borrowed_offset(key: str) -> Index:
    """Stands for a borrowed weight's offset until ``relocated`` knows it."""
    return symbol(key)


def relocated(program: Program, loans: Loans) -> Program:
    """With offsets that reach from its own weights into the blocks that it borrows from."""
    if not program.borrowed:
        return program
    places = {key: loans[key] for key in program.borrowed}
    start = program.weights.address
    offsets = {key: block.address + at - start for key, (block, at) in places.items()}
    return replace(
        program,
        steps=_relocated(program.steps, offsets),
        setup=_relocated(program.setup, offsets),
        lenders=tuple({block for block, _ in places.values()}),
    )


def _relocated(part: Any, offsets: Mapping[str, int]) -> Any:
    match part:
        case Place(region, offset):
            return Place(region, substitute(offset, offsets))
        case tuple():
            return tuple(_relocated(item, offsets) for item in part)
        case Launch() | Slot() | Loop() | Break() | Branch() | Measure():
            return replace(part, **{k: _relocated(x, offsets) for k, x in vars(part).items()})
    return part
