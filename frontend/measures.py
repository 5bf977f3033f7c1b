"""What the importer does about a number that it needs and cannot work out.

An extent is measured when the model runs. Anything else, such as an axis, takes a specialisation of
the model for each value, provided that extents or a caller's small inputs decide it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, TypeAlias
from zlib import crc32

from xdsl.ir import Block, Operation, SSAValue

from ..core.dtypes import I64
from ..core.guards import Needs
from ..core.index import Index, free_names, product, symbol
from ..core.index_syntax import symbol_name
from ..dialects import nn
from ..dialects.common.arrays import INLINE_ELEMENTS
from ..dialects.common.types import shape_of
from ..dialects.interpreter.known import names_used
from ..dialects.nn.regions import captured
from ..errors import UnsupportedError

_LONGEST_NAME = 32

Key: TypeAlias = int | str
"""Tells the extents of one node apart, in their names: an axis, or a word."""


class UnknownError(UnsupportedError):
    """A rule needs the data of some ``values``, or of the symbolic dimensions in ``names``."""

    def __init__(
        self, message: str, values: Iterable[SSAValue] = (), names: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.values, self.names = tuple(values), tuple(names)


class NotNativeError(UnknownError):
    """The loops and conditionals around a node cannot stay native, as shapes in them vary."""


class Measures:
    """The extents that one import has measured, and what it knows of them from ``facts``."""

    def __init__(self, graph: nn.Graph, facts: Mapping[str, int]) -> None:
        self.facts = facts
        self.node = ""
        """The one being imported, after which its extents are named."""
        self.inputs: dict[SSAValue, str] = {}
        self.taken: set[str] = set()
        """The names of symbolic dimensions, whether or not they are bound."""
        self.positions: dict[SSAValue, nn.Tensor] = {}
        """Where each mask is true. An export of ``y[mask] = x[mask]`` asks again and again."""
        self._graph, self._insert_outermost = graph, graph.insert
        self._sources: dict[str, SSAValue] = {}
        self._numbers = defaultdict[str, "count[int]"](count)

    @property
    def is_possible(self) -> bool:
        """A loop or a branch has one place for each buffer, whatever happens in it."""
        return self._graph.insert is self._insert_outermost

    def measure(
        self, sizes: Mapping[Any, nn.Tensor], expected: Mapping[Any, int] | None = None
    ) -> dict[Key, Index]:
        """An extent for each scalar.

        One that is ``expected``, or is among the facts, becomes that number, under a guard.
        """
        if not sizes:
            return {}
        if not self.is_possible:
            values = (x.value for x in sizes.values())
            raise NotNativeError("a shape in its body depends on data", values)
        graph, names = self._graph, {key: self._new_name(key) for key in sizes}
        vector = graph.concat([x.astype(I64).reshape([1]) for x in sizes.values()], 0)
        op = nn.MeasureOp.of([vector.value], names=map(symbol, names.values()))
        op.location = graph.location
        graph.insert(op)
        extents: dict[Key, Index] = {}
        for key, name in names.items():
            self._sources[name] = sizes[key].value
            fact = self.facts.get(name, (expected or {}).get(key))
            extents[key] = symbol(name) if fact is None else fact
            graph.unify(symbol(name), extents[key])
        return extents

    def assume(self, key: str, flag: nn.Tensor, *, likely: bool) -> bool:
        """Takes a flag to have its ``likely`` value. A specialisation serves the other."""
        return self.measure({key: flag}, {key: int(likely)})[key] == 1

    def _new_name(self, key: Key) -> str:
        """It must be the same in every specialisation, so it does not count earlier nodes."""
        node = self.node
        if len(node) > _LONGEST_NAME:
            node = f"{node[5 - _LONGEST_NAME :]}_{crc32(node.encode()) & 0xFFFF:04x}"
        stem = f"{node}_{key}" if isinstance(key, str) else f"{node}_dim{key}"
        stem = symbol_name(stem).lstrip("_")
        candidates = (symbol_name(f"{stem}_{n}" if n else stem) for n in self._numbers[stem])
        self.taken.add(name := next(x for x in candidates if x not in self.taken))
        return name

    def is_measured(self, name: str) -> bool:
        return name in self._sources

    def needs_for(self, error: UnknownError) -> Needs | None:
        """What would settle it: what a caller tells, or else data-dependent dimensions."""
        return self._needs(error, self._sources) or self._needs(error, {})

    def _needs(self, error: UnknownError, sources: Mapping[str, SSAValue]) -> Needs | None:
        inputs, dimensions, seen = set[str](), set[str](), set[SSAValue]()
        pending: list[SSAValue | str] = [*error.values, *error.names]
        while pending:
            if isinstance(item := pending.pop(), str):
                if item in sources:
                    pending.append(sources[item])
                else:
                    dimensions.add(item)
            elif item not in seen:
                seen.add(item)
                if isinstance(op := item.owner, Operation):
                    pending += [*op.operands, *names_used(op)]
                elif item not in self.inputs or not _may_be_small(item):
                    return None
                elif open_names := free_names(*shape_of(item)):
                    dimensions |= open_names
                else:
                    inputs.add(self.inputs[item])
        needs = Needs(tuple(sorted(dimensions)), tuple(sorted(inputs)))
        return needs if any(needs) else None


def measures_a_constant_loop(op: Operation) -> bool:
    """Whether it measures what a loop makes with no input's data, which unrolling would tell."""
    if not isinstance(op, nn.MeasureOp):
        return False
    pending, sources = list(op.operands), set[Operation]()
    while pending:
        if not isinstance(source := pending.pop().owner, Operation):
            return False
        if source not in sources:
            sources.add(source)
            pending += [*source.operands, *captured(source)]
    return any(isinstance(source, nn.LoopOp) for source in sources)


def _may_be_small(value: SSAValue) -> bool:
    shape = shape_of(value)
    return size <= INLINE_ELEMENTS if isinstance(size := product(shape), int) else len(shape) == 1


def erase_unread(body: Block, guarded: set[str]) -> None:
    """Drops what only fed shape arithmetic, and the outputs and extents that nothing reads."""
    names, measures = set(guarded), any(isinstance(op, nn.MeasureOp) for op in body.ops)
    for op in list(reversed(body.ops)):
        is_read = isinstance(op, nn.MeasureOp) and not names.isdisjoint(op.bound)
        if not (is_read or op is body.last_op or any(result.first_use for result in op.results)):
            body.erase_op(op)
        elif measures:
            names.update(*map(names_used, op.walk()))
