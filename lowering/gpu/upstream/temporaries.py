"""Gives buffers of the plan to the allocations that no thread or block can hold."""

from __future__ import annotations

import math
from collections.abc import Iterator

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
    i8,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....core.index import Index, ceildiv, product, symbol
from ....core.shapes import Shape, is_static
from ....dialects.common.diagnostics import place_of
from ....dialects.common.syntax import IndicesAttr
from ....dialects.common.types import element_dtype
from ....dialects.entry import SHAPE
from ....dialects.simt.ops import WIDEST_ACCESS
from ....dialects.upstream import create
from ....errors import UnsupportedError
from ....passes.affine.loops import ALLOCATIONS, PARALLEL_LOOPS, body_of, ranges_of, shape_of
from ...upstream.builder import INDEX, Builder
from .sizes import Sizes, rounded_up
from .structure import MEASURED, Structure
from .workers import MOST_WORKERS, share_among_workers

MOST_PRIVATE_BYTES = 1 << 10
"""The driver reserves a thread's own arrays for every thread that the GPU can hold."""


def require_fixed_places(structure: Structure) -> None:
    """A GPU has no heap, so each allocation has one place, of a size that the shapes give."""
    for op in (x for x in structure.function.walk() if x.name in ALLOCATIONS):
        type = op.results[0].type
        assert isinstance(type, MemRefType)
        if not isinstance(type.layout, NoneAttr):
            raise UnsupportedError(f"{place_of(op)}: it must have the identity layout, got {type}")
        if structure.sizes.most_extents(op.results[0]) is None:
            raise _unbounded(op)
    for op in structure.carried_allocations():
        raise UnsupportedError(
            f"{place_of(op)}: on a GPU its memory cannot be passed to the next step of a loop"
        )


def most_elements(sizes: Sizes, allocation: Operation) -> Index:
    extents = sizes.most_extents(allocation.results[0])
    assert extents is not None
    return product(map(rounded_up, extents))


def most_bytes(sizes: Sizes, allocation: Operation) -> Index:
    size = most_elements(sizes, allocation) * element_dtype(allocation.results[0].type).itemsize
    return ceildiv(size, WIDEST_ACCESS) * WIDEST_ACCESS


def large_allocations(sizes: Sizes, op: Operation) -> list[Operation]:
    allocations = ((x, most_bytes(sizes, x)) for x in op.walk() if x.name in ALLOCATIONS)
    return [x for x, size in allocations if not isinstance(size, int) or size > MOST_PRIVATE_BYTES]


def measure_sizes(function: FuncOp, names: Iterator[str]) -> list[Shape]:
    """Bounds a size that data decides, outside all loops, by a new symbolic dimension.

    An empty argument is appended for each dimension. It gives their shapes.
    """
    shapes: list[Shape] = []
    while size := next(_unbounded_sizes(function), None):
        assert isinstance(size.owner, Operation) and size.owner.next_op
        shapes.append((symbol(name := next(names)), 0))
        b, empty = Builder.before(size.owner.next_op), _new_argument(function, shapes[-1])
        measured = b.add(create("arith.maxsi", [size, b.index(0)], [INDEX]))
        measured.attributes[MEASURED] = StringAttr(name)
        bounded = b.value("arith.minsi", [size, b.index(b.dim(empty, 0))], INDEX)
        size.replace_uses_with_if(bounded, lambda use: use.operation.name in ALLOCATIONS)
    if shapes and not Structure(function).is_cut(function):
        raise _unbounded(next(x for x in function.walk() if MEASURED in x.attributes))
    return shapes


def _unbounded_sizes(function: FuncOp) -> Iterator[SSAValue]:
    sizes = Sizes(function)
    for op in (x for x in function.walk() if x.name in ALLOCATIONS):
        axes = (axis for axis, n in enumerate(shape_of(op.results[0])) if n == DYNAMIC_INDEX)
        for axis, x in zip(axes, op.operands, strict=False):
            is_outermost = isinstance(x.owner, Operation) and x.owner.parent_op() is function
            if is_outermost and sizes.most_extent(op.results[0], axis) is None:
                yield x


def _unbounded(op: Operation) -> UnsupportedError:
    return UnsupportedError(
        f"{place_of(op)}: on a GPU its size needs a bound that is known before the loops around it"
    )


def _new_argument(function: FuncOp, shape: Shape) -> SSAValue:
    type = MemRefType(i8, [x if isinstance(x, int) else DYNAMIC_INDEX for x in shape])
    new = body_of(function).insert_arg(type, len(function.args))
    old = function.arg_attrs.data if function.arg_attrs else [DictionaryAttr({})] * new.index
    function.arg_attrs = ArrayAttr([*old, DictionaryAttr({SHAPE: IndicesAttr(shape)})])
    function.update_function_type()
    return new


def place_temporaries(function: FuncOp) -> list[Shape]:
    """Appends an argument of bytes for each, and gives their shapes.

    A parallel loop whose threads need some, or that reduces, is first shared among a bounded
    number of workers. A block's allocations stay, for shared memory.
    """
    require_fixed_places(structure := Structure(function))
    for loop in list(structure.host_operations(function)):
        is_grid = loop.name in PARALLEL_LOOPS and structure.is_for_the_grid(loop)
        if is_grid and (loop.results or _needs_slices(structure, loop)):
            share_among_workers(loop)
    structure = Structure(function)
    sizes, on_host = structure.sizes, list(structure.host_operations(function))
    grids = [x for x in on_host if x.name in PARALLEL_LOOPS and structure.is_for_the_grid(x)]
    wanted = {x: None for x in on_host if x.name in ALLOCATIONS}
    wanted |= dict.fromkeys(large_allocations(sizes, function))
    places: list[tuple[Operation, Index, Operation | None, Index]] = []
    for op in wanted:
        loop = next((x for x in grids if x.is_ancestor(op)), None)
        if loop is None or not structure.is_for_a_block(loop):
            workers = sizes.most_trips(ranges_of(loop)[0], MOST_WORKERS) if loop else 1
            places.append((op, most_bytes(sizes, op), loop, workers))
    for op in [x for x in function.walk() if x.name == "memref.dealloc"]:
        Rewriter.erase_op(op)
    for op, size, loop, workers in places:
        _view_of_new_argument(function, op, (workers, size), loop)
    return [(workers, size) for _, size, _, workers in places]


def _needs_slices(structure: Structure, loop: Operation) -> bool:
    return not structure.is_for_a_block(loop) and bool(large_allocations(structure.sizes, loop))


def _view_of_new_argument(
    function: FuncOp, allocation: Operation, shape: Shape, loop: Operation | None
) -> None:
    """Each iteration of ``loop`` has a row."""
    b, rows = Builder.before(allocation), _new_argument(function, shape)
    size = math.prod(shape_of(rows)) if is_static(shape) else DYNAMIC_INDEX
    joined = ArrayAttr([ArrayAttr(IntegerAttr(axis, i64) for axis in (0, 1))])
    flat = b.value("memref.collapse_shape", [rows], MemRefType(i8, [size]), reassociation=joined)
    start = b.times(body_of(loop).args[0], b.dim(rows, 1)) if loop else 0
    operands = [flat, b.index(start), *allocation.operands]
    Rewriter.replace_op(
        allocation, [], [b.value("memref.view", operands, allocation.results[0].type)]
    )
