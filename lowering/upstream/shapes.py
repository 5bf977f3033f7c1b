"""The extents of upstream's values, in the symbolic dimensions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, SSAValue

from ...core.index import Index, free_names
from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.common.types import shape_of
from ...dialects.upstream.linalg import structured
from .legality import is_graph_operation
from .operations import (
    Functions,
    constant_index,
    flows,
    groups_of,
    integers,
    is_scalar,
    kept_axes,
    mixed,
    padding,
    reached,
    sizes_of,
    window,
)

Extents: TypeAlias = "Sequence[Index | None]"
"""``None`` is an extent that only running the program tells."""

SIZED = (
    *("bufferization.alloc_tensor", "memref.alloc", "memref.alloca"),
    *("tensor.empty", "tensor.generate", "tensor.splat"),
)
"""They take an operand for each ``?`` of their result."""

_ARITHMETIC = {"arith.addi": operator.add, "arith.muli": operator.mul, "arith.subi": operator.sub}
_LIKE_OPERAND = {
    **dict.fromkeys(("bufferization.clone", "bufferization.materialize_in_destination"), 0),
    **dict.fromkeys(("bufferization.to_buffer", "bufferization.to_tensor", "linalg.softmax"), 0),
    **dict.fromkeys(("memref.assume_alignment", "memref.cast", "tensor.bitcast", "tensor.cast"), 0),
    **dict.fromkeys(("tensor.insert", "tensor.insert_slice", "vector.transfer_write"), 1),
}
_DEEPEST = 8
"""Of the arithmetic that is followed inside loops."""


def size_operands(op: Operation) -> Sequence[SSAValue]:
    """Those that are extents of its result."""
    if op.name == "tensor.extract_slice":
        return [x for x in window(op, op.operands)[1] if isinstance(x, SSAValue)]
    is_sized = op.name in SIZED and not any(map(is_shaped, op.operands))
    return op.operands[op.name == "tensor.splat" :] if is_sized else ()


def is_shaped(value: SSAValue) -> bool:
    return not is_scalar(value)


class Shapes:
    def __init__(self, functions: Functions, index_of: Callable[[SSAValue], Index | None]) -> None:
        """``index_of`` gives what the graph knows of an integer."""
        self._functions, self._index_of = functions, index_of
        self.found: dict[SSAValue, Extents] = {}
        ops = (op for function in functions.values() for op in function.walk())
        self.local_names = {x.bound for x in ops if isinstance(x, nn.BindDimOp)}
        """The symbolic dimensions that only a loop kernel knows."""

    def get(self, value: SSAValue) -> Shape | None:
        """Nothing, unless every extent is known."""
        extents = self.extents(value)
        known = tuple(extent for extent in extents if extent is not None)
        return known if len(known) == len(extents) else None

    def extents(self, value: SSAValue) -> Extents:
        sizes = sizes_of(value.type)
        found = self.found.get(value) or [None] * len(sizes)
        return [b if a == DYNAMIC_INDEX else a for a, b in zip(sizes, found, strict=True)]

    def infer(self, outer: Operation) -> None:
        """Assumes that a loop keeps its shapes, and goes round again wherever it does not."""
        ops, has_changed = list(reached([outer], self._functions)), True
        while has_changed:
            has_changed = False
            for op in ops:
                facts = [(target, self.extents(x)) for x, target in self._known_flows(op)]
                for value, extents in (*facts, *self._results(op)):
                    has_changed |= self._meet(value, extents)

    def _known_flows(self, op: Operation) -> Iterable[tuple[SSAValue, SSAValue]]:
        pairs = flows(op, self._functions)
        return (x for x in pairs if x[0] in self.found or not _is_dynamic(x[0]))

    def _meet(self, value: SSAValue, extents: Extents) -> bool:
        if not _is_dynamic(value):
            return False
        old = self.found.get(value)
        pairs = zip(extents, old or extents, strict=True)
        self.found[value] = [a if a == b else None for a, b in pairs]
        return self.found[value] != old

    def _results(self, op: Operation) -> Iterable[tuple[SSAValue, Extents]]:
        is_control = op.regions and op.dialect_name() in ("affine", "scf")
        if not any(map(_is_dynamic, op.results)) or is_control or op.name == "func.call":
            return ()
        if is_graph_operation(op):
            return ((x, self._named(x)) for x in op.results if isinstance(x.type, TensorType))
        if parts := structured(op):
            return zip(op.results, map(self.extents, parts.outputs), strict=True)
        found = self._rule(op)
        return ((x, found or [None] * len(sizes_of(x.type))) for x in op.results)

    def _named(self, x: SSAValue) -> Extents:
        return [None if free_names(n) & self.local_names else n for n in shape_of(x)]

    def _rule(self, op: Operation) -> Extents | None:
        name, result = op.name.partition(".")[2], op.results[0]
        shaped = [self.extents(x) for x in op.operands if is_shaped(x)]
        if op.name in _LIKE_OPERAND:
            return self.extents(op.operands[_LIKE_OPERAND[op.name]])
        if op.name == "arith.select" and is_scalar(op.operands[0]):
            return [a if a == b else None for a, b in zip(*shaped, strict=True)]
        if op.dialect_name() in ("arith", "math") or (op.name in SIZED and shaped):
            return shaped[0]
        if op.name in SIZED:
            return self._indices(mixed(sizes_of(result.type), size_operands(op)))
        if name in ("extract_slice", "subview"):
            sizes = self._indices(window(op, op.operands)[1])
            return [sizes[axis] for axis in kept_axes(op, result)]
        if name == "expand_shape":
            return self._indices(mixed(integers(op, "static_output_shape"), op.operands[1:]))
        if name == "collapse_shape":
            return [_fold(operator.mul, [shaped[0][a] for a in group]) for group in groups_of(op)]
        if op.name == "tensor.pad":
            parts = zip(shaped[0], *map(self._indices, padding(op, op.operands)), strict=True)
            return [_fold(operator.add, amounts) for amounts in parts]
        if op.name == "tensor.concat":
            (axis,), extents = integers(op, "dim"), list(shaped[0])
            extents[axis] = _fold(operator.add, [part[axis] for part in shaped])
            return extents
        return None

    def _indices(self, sizes: Iterable[int | SSAValue]) -> Extents:
        return [x if isinstance(x, int) else self.index(x) for x in sizes]

    def index(self, value: SSAValue, depth: int = 0) -> Index | None:
        for found in (constant_index(value), self._index_of(value)):
            if found is not None:
                return found
        if not isinstance(op := value.owner, Operation) or depth > _DEEPEST:
            return None
        if op.name in ("memref.dim", "tensor.dim"):
            extents, axis = self.extents(op.operands[0]), constant_index(op.operands[1])
            return extents[axis] if axis is not None and 0 <= axis < len(extents) else None
        if op.name in _ARITHMETIC:
            return _fold(_ARITHMETIC[op.name], [self.index(x, depth + 1) for x in op.operands])
        return None


def _is_dynamic(value: SSAValue) -> bool:
    return DYNAMIC_INDEX in sizes_of(value.type)


def _fold(function: Callable[[Any, Any], Index], parts: Extents) -> Index | None:
    return None if any(part is None for part in parts) else reduce(function, parts)
