"""The schedule of one stage, as data."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..common.syntax import require

MOST_COPIES = 1024
"""Of an expression, in unrolled code. They take seconds to compile, and more would take minutes."""

WIDEST_VECTOR = 64
"""Lanes. A longer vector costs as much as several."""


@dataclass(frozen=True)
class Nest:
    """How a stage's elements are visited. It changes nothing but the order of reductions."""

    axes: tuple[tuple[int, ...], ...] = ()
    """The fused axes: groups of the stage's axes, each of which one loop counts as one axis."""
    tile: tuple[int, ...] = ()
    """How many elements along each fused axis are computed at once, in registers."""
    loops: tuple[tuple[int, int], ...] = ()
    """From the outermost: a fused axis, and the tiles per step. Its last loop steps by one."""
    parallel: int = 0
    """How many of the outer loops make up the kernel's tasks."""
    lanes: int = 1
    """The length of a vector, which lies along the last fused axis."""
    across: int = 0
    """If not zero, vectors lie along reductions instead, this many side by side."""
    unroll: int = 1
    """How many steps of a reduction one iteration may hold."""
    split: int = 1
    """In how many parts a sum is taken. A loop over them goes around the innermost loop."""
    prefetch: int = 0
    """If not zero, the innermost loop fetches the packed panel that lies this many ahead."""
    at: tuple[int, ...] = ()
    """A later stage, and inside how many of its loops this one runs. Empty for the top level."""
    hoisted: tuple[int, ...] = ()
    """For each of the reduction's first variables: inside how many of ``loops`` its own loop is."""
    unrolled: tuple[int, ...] = ()
    """The places in ``order`` of the loops that are written out, with a copy for each turn."""
    exact: int = 0
    """If 1, neither tiles nor ``unroll`` are made smaller to even out what is left at the end."""

    @property
    def order(self) -> list[tuple[int, int] | None]:
        """``loops``, with ``None`` for each loop of the reduction. ``at`` counts all of these."""
        order: list[tuple[int, int] | None] = list(self.loops)
        for depth in reversed(self.hoisted):
            order.insert(depth, None)
        return order

    @property
    def copies(self) -> int:
        """Of the expression, in the code of one tile."""
        vectors = -(-self.lanes // WIDEST_VECTOR)
        if self.across:
            return math.prod(self.tile) * self.across * vectors
        return math.prod(self.tile) // self.lanes * vectors * self.unroll

    def verify(self, rank: int) -> None:
        count = len(self.axes)
        named = sorted(axis for fused in self.axes for axis in fused)
        require(named == list(range(rank)), f"axes must name each of {rank} axes once")
        require(all(self.axes), "a fused axis cannot be empty")
        require(len(self.tile) == count, f"tile needs {count} entries")
        for name in ("tile", "lanes", "unroll", "split"):
            sizes = self.tile if name == "tile" else (getattr(self, name),)
            require(all(size > 0 for size in sizes), f"{name} must be positive")
        require(self.lanes & (self.lanes - 1) == 0, "lanes must be a power of two")
        along_last = self.tile[-1] if self.tile else 1
        fills = self.across or along_last % self.lanes == 0
        require(fills, f"vectors must fill the tile: {along_last} is no multiple of {self.lanes}")
        steps: dict[int, int] = {}
        for fused, step in self.loops:
            require(fused < count and step > 0, f"no loop goes over fused axis {fused} by {step}")
            require(steps.get(fused, step) % step == 0, "a step must divide the one outside it")
            steps[fused] = step
        require(steps == dict.fromkeys(range(count), 1), "each fused axis must end with step 1")
        tasks = [fused for fused, _ in self.loops[: self.parallel]]
        require(len(set(tasks)) == self.parallel, "parallel loops need different fused axes")
        require(len(self.at) in (0, 2), "at takes a stage and a number of loops")
        require(not (self.at and self.parallel), "only a stage at the top level can be parallel")
        depths = [self.parallel, *self.hoisted, len(self.loops)]
        reason = f"hoisted must rise from {self.parallel} to at most {len(self.loops)}"
        require(depths == sorted(depths), reason)
        require(not self.hoisted or self.split == 1, "a sum cannot be both split and hoisted")
        serial = range(self.parallel, len(self.order))
        require(all(x in serial for x in self.unrolled), "unrolled must name serial loops")
        require(self.exact in (0, 1), "exact must be 0 or 1")
        require(
            self.copies <= MOST_COPIES,
            f"the tile is too large to unroll: it makes {self.copies} copies of the expression, "
            f"and {MOST_COPIES} is the most",
        )


_DEPTHS = {"axes": 2, "tile": 1, "loops": 2, "at": 1, "hoisted": 1, "unrolled": 1}
"""How deeply each field's integers are nested in lists."""


def parse_integer_lists(parser: AttrParser, depth: int) -> Any:
    if depth == 0:
        return parser.parse_integer(allow_boolean=False, allow_negative=False)
    inner = partial(parse_integer_lists, parser, depth - 1)
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, inner))


@irdl_attr_definition
class NestAttr(Data[Nest]):
    """``#te.nest<axes [[0], [1]] tile [6, 16] loops [[1, 1], [0, 1]] parallel 1 lanes 8>``."""

    name = "te.nest"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Nest:
        with parser.in_angle_brackets():
            given = {
                field.name: parse_integer_lists(parser, _DEPTHS.get(field.name, 0))
                for field in fields(Nest)
                if parser.parse_optional_keyword(field.name)
            }
            if any(len(loop) != 2 for loop in given.get("loops", ())):
                parser.raise_error("a loop is a fused axis and a step")
            return Nest(**given)

    def print_parameter(self, printer: Printer) -> None:
        def show(value: Any) -> str:
            return f"[{', '.join(map(show, value))}]" if isinstance(value, tuple) else str(value)

        values = ((field, getattr(self.data, field.name)) for field in fields(Nest))
        shown = (f"{field.name} {show(value)}" for field, value in values if value != field.default)
        printer.print_string(f"<{' '.join(shown)}>")
