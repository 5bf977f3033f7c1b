"""The values of the symbolic dimensions that a graph's operation uses inside a loop kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...core.index import Index, as_atom, symbol
from ...dialects import nn, plan
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import shape_of
from ...errors import UnsupportedError
from ...passes.affine.composition import dimension_key, stated_extent
from ..linalg.scalars import Scalars
from .builder import Builder, Size
from .operations import constant_index, is_memref, mixed, sizes_of

_KEEPING_SIZES = ("bufferization.to_tensor", "tensor.cast")


@contextmanager
def inside_loop_kernel(op: Operation) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        message = str(error).removeprefix(f"{place_of(op)}: ")
        raise UnsupportedError(f"{place_of(op)}: inside a loop kernel: {message}") from None


def is_minimum_with(value: SSAValue, most: int) -> bool:
    op = value.owner
    is_minimum = isinstance(op, Operation) and op.name == "arith.minsi"
    return is_minimum and isinstance(op, Operation) and most in map(constant_index, op.operands)


def stated_sizes(b: Builder, x: SSAValue) -> list[Size]:
    """Of a tensor or a memref. Where its producer was given a size, it is that very value."""
    while isinstance(op := x.owner, Operation) and op.name in _KEEPING_SIZES:
        x = op.operands[0]
    if isinstance(op, Operation) and op.name == "tensor.empty":
        return mixed(sizes_of(x.type), op.operands)

    def size(axis: int) -> Size:
        match stated_extent(x, axis) if is_memref(x) else None:
            case None:
                return b.dim(x, axis)
            case stated:
                return next(stated.values(), stated.constant)

    return list(map(size, range(len(sizes_of(x.type)))))


def require_same_sizes(
    b: Builder, first: Sequence[Size], second: Sequence[Size], what: str
) -> None:
    def key(size: Size) -> object:
        return size if isinstance(size, int) else dimension_key(size) or size

    same = [x if key(x) == key(y) else y for x, y in zip(first, second, strict=True)]
    b.require_equal(first, same, what)


class Dimensions:
    """A name is bound by a ``nn.bind_dim``, or by the shape of an argument or of an operand."""

    def __init__(self, function: FuncOp, op: Operation, tensors: Sequence[SSAValue] = ()) -> None:
        """What it computes goes before ``op``. ``tensors`` stand in for the operands."""
        self._op, self._b, self._tensors = op, Builder.before(op), tensors or op.operands
        self._scalars = Scalars(Block(), {}, self._named)
        numbered = enumerate(function.args if plan.is_loop_kernel(function) else ())
        self._arguments = [(x, plan.argument_shape(function, n)) for n, x in numbered]

    def value(self, extent: Index) -> SSAValue:
        if (atom := as_atom(extent)) and atom.kind == "min" and isinstance(atom.args[0], int):
            size = self.value(atom.args[1])
            if is_minimum_with(size, atom.args[0]):
                return size
        value, block = self._scalars.index(extent), self._scalars.block
        for op in list(block.ops):
            self._b.add(block.detach_op(op))
        return value

    def is_the_plans(self, name: str) -> bool:
        return self._binding(name) is None and any(symbol(name) in x for _, x in self._arguments)

    def _binding(self, name: str) -> SSAValue | None:
        op: Operation | None = self._op
        while op and not (isinstance(op, nn.BindDimOp) and op.bound == name):
            op = op.prev_op or op.parent_op()
        return op.operands[0] if op else None

    def _named(self, name: str) -> SSAValue:
        if (bound := self._binding(name)) is not None:
            return bound
        for value, shape in (*self._arguments, *((x, shape_of(x)) for x in self._tensors)):
            if symbol(name) in shape:
                return self._b.index(self._b.dim(value, shape.index(symbol(name))))
        raise UnsupportedError(f"'{name}' is not the extent of any operand or argument")
