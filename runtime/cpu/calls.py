"""What the CPU needs for a call, once the extents are known: tables, and sizes of memory."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.dtypes import DType, bytes_of
from ...core.index import evaluator
from ...errors import DeviceError
from ..phases import Phase, phases_of
from ..program import Program, Region
from ..system.memory import RECYCLED_BYTES, Recycler
from .table import Table, TableTemplate

_REMEMBERED_PHASES = 256


class Output(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    size: int
    recycler: Recycler | None
    """What makes it, if it is large."""

    def empty(self) -> np.ndarray:
        shape, dtype, size, recycler = self
        return recycler.empty(shape, dtype, size) if recycler else np.empty(shape, dtype)


@dataclass(frozen=True, slots=True)
class Call:
    """One phase of a call, which for most models is all of it."""

    table: Table
    arena_bytes: int = 0
    outputs: tuple[Output, ...] = ()
    """Those whose shapes became known with this phase."""
    arena: int = Region.ARENA
    symbols: Mapping[str, int] = field(default_factory=dict)
    sequel: tuple[Calls, int] | None = None
    """What makes the next phase, and its number."""


class Calls:
    """Makes each ``Call`` of a program."""

    def __init__(self, program: Program, addresses: Mapping[str, int]) -> None:
        self.phases: Sequence[Phase] = phases_of(program)
        self._signature = program.signature
        self._templates = [TableTemplate(phase.steps, addresses) for phase in self.phases]
        self._arenas = [evaluator([phase.arena_bytes]) for phase in self.phases]
        self._recyclers = [Recycler() for _ in program.signature.outputs]
        self._later: OrderedDict[tuple[int, ...], Call] = OrderedDict()

    def make(self, number: int, symbols: Mapping[str, int]) -> Call:
        phase = self.phases[number]
        outputs = tuple(self._output(output, symbols) for output in phase.outputs)
        try:
            table = self._templates[number].fill(symbols)
        except OverflowError:
            raise DeviceError(f"out of memory: the extents are {dict(symbols)}") from None
        (arena_bytes,) = self._arenas[number](symbols)
        sequel = (self, number + 1) if number + 1 < len(self.phases) else None
        return Call(table, arena_bytes, outputs, phase.arena, symbols, sequel)

    def later(self, number: int, symbols: Mapping[str, int]) -> Call:
        """``make``, remembered. The model does that for the first phase."""
        if (call := self._later.get(key := (number, *symbols.values()))) is None:
            call = self._later[key] = self.make(number, symbols)
            if len(self._later) > _REMEMBERED_PHASES:
                self._later.popitem(last=False)
        return call

    def _output(self, number: int, symbols: Mapping[str, int]) -> Output:
        shape = self._signature.output_shape(number, symbols)
        dtype = self._signature.outputs[number].dtype
        size = bytes_of(shape, dtype)
        recycler = self._recyclers[number] if size >= RECYCLED_BYTES else None
        return Output(shape, dtype, size, recycler)
