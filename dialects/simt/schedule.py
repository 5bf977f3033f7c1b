"""How a GPU computes one output stage of a ``te.kernel``, as data."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...errors import InvalidModelError, did_you_mean
from ..common.diagnostics import place_of
from ..te.nest import parse_integer_lists

SCHEDULE = "simt.schedule"
"""The name of the stage's attribute."""

UNITS = ("fma", "mma")
"""What multiplies: each thread on its own, or each warp on the tensor cores."""


@dataclass(frozen=True)
class Elementwise:
    """A thread computes ``repeats`` vectors of neighbouring elements, reductions included."""

    keyword: ClassVar[str] = "elementwise"
    threads: int
    vector: int
    repeats: int


@dataclass(frozen=True)
class Transpose:
    """A block reads a tile along its height, and writes it along its width."""

    keyword: ClassVar[str] = "transpose"
    threads: int
    tile: tuple[int, int]


@dataclass(frozen=True)
class Rows:
    """A block has ``teams``, whose ``members`` are neighbours and reduce one row together."""

    keyword: ClassVar[str] = "rows"
    teams: int
    members: int
    vector: int


@dataclass(frozen=True)
class Columns(Rows):
    """Neighbouring threads are in different groups, and a group reduces a vector of columns."""

    keyword: ClassVar[str] = "columns"


@dataclass(frozen=True)
class Product:
    """A block computes a tile of rows by columns, a depth at a time, from ``stages`` buffers.

    ``workers`` divide the rows and the columns. They are threads, or warps for the unit ``mma``.
    """

    keyword: ClassVar[str] = "product"
    tile: tuple[int, int, int]
    workers: tuple[int, int]
    unit: str
    stages: int


@dataclass(frozen=True)
class Attention:
    """A block takes a tile of queries past the keys, a tile at a time, in one pass or in two."""

    keyword: ClassVar[str] = "attention"
    tile: tuple[int, int]
    workers: tuple[int, int]
    unit: str
    passes: int


@dataclass(frozen=True)
class Decoding:
    """A block takes a few queries past a part of the keys. Each team takes ``repeats`` at once."""

    keyword: ClassVar[str] = "decoding"
    teams: int
    members: int
    vector: int
    repeats: int


Lists = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Bound:
    """Loops that were bound by hand. A thread computes whole elements, reductions included.

    ``axes`` are fused axes, as in a ``#te.nest``. A loop is one of them, and the elements per step.
    """

    keyword: ClassVar[str] = "bound"
    axes: Lists
    blocks: Lists
    threads: Lists
    serial: Lists
    unrolled: Lists
    vector: int
    """Along the last run."""


Schedule = Elementwise | Transpose | Rows | Product | Attention | Decoding | Bound

_KINDS = {
    x.keyword: x
    for x in (Elementwise, Transpose, Rows, Columns, Product, Attention, Decoding, Bound)
}
_POWERS_OF_TWO = ("vector", "teams", "members")


@irdl_attr_definition
class ScheduleAttr(Data[Schedule]):
    """``#simt.schedule<product tile [128, 64, 16] workers [16, 8] unit fma stages 3>``."""

    name = "simt.schedule"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Schedule:
        with parser.in_angle_brackets():
            start, keyword = parser.pos, parser.parse_identifier()
            if keyword not in _KINDS:
                parser.raise_error(
                    f"no schedule is '{keyword}'{did_you_mean(keyword, _KINDS)}", start
                )
            kind = _KINDS[keyword]
            return kind(*(_parse_field(parser, x.name, str(x.type)) for x in fields(kind)))

    def print_parameter(self, printer: Printer) -> None:
        def listed(value: Any) -> Any:
            return list(map(listed, value)) if isinstance(value, tuple) else value

        shown = (f"{x.name} {listed(getattr(self.data, x.name))}" for x in fields(self.data))
        printer.print_string(f"<{self.data.keyword} {' '.join(shown)}>")


def _parse_field(parser: AttrParser, name: str, annotation: str) -> Any:
    def size() -> int:
        value = parser.parse_integer(allow_boolean=False)
        if value < 1 or (name in _POWERS_OF_TWO and value.bit_count() != 1):
            wanted = "a power of two" if name in _POWERS_OF_TWO else "positive"
            parser.raise_error(f"{name} must be {wanted}, got {value}", start)
        return value

    start = parser.pos
    parser.parse_keyword(name)
    if annotation == "int":
        return size()
    if annotation == "Lists":
        return parse_integer_lists(parser, 2)
    if annotation == "str":
        if (unit := parser.parse_identifier()) not in UNITS:
            parser.raise_error(f"{name} must be {' or '.join(UNITS)}, got '{unit}'", start)
        return unit
    sizes = tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, size))
    if len(sizes) != annotation.count("int"):
        parser.raise_error(f"{name} needs {annotation.count('int')} entries", start)
    return sizes


def schedule_of(stage: Operation) -> Schedule | None:
    if not isinstance(attribute := stage.attributes.get(SCHEDULE), ScheduleAttr | None):
        raise InvalidModelError(f"{place_of(stage)}: expected #{SCHEDULE}<...>, got {attribute}")
    return attribute.data if attribute else None
