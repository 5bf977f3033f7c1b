"""The graph's loops, conditionals and tables inside a loop kernel, as upstream's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ...core.index import symbol
from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.common.types import element_dtype, shape_of, tensor_type
from .builder import INDEX, Builder, Size, window_of
from .dimensions import Dimensions, inside_loop_kernel
from .operations import element_of, integers, is_memref, sizes_of
from .signless import upstream_type


def lower_control(function: FuncOp) -> None:
    """Also makes a ``linalg.softmax`` the graph's own."""
    for op in list(function.walk()):
        if op.name == "linalg.softmax":
            _softmax_as_graph(op)
        elif isinstance(op, nn.ControlOp) or (isinstance(op, nn.ConstantOp) and not op.is_splat):
            with inside_loop_kernel(op):
                _Lowering(function, op).replace()


class _Lowering:
    def __init__(self, function: FuncOp, op: Operation) -> None:
        self.op, self.b, self.dimensions = op, Builder.before(op), Dimensions(function, op)

    def replace(self) -> None:
        # Operations that are yet to be lowered read their extents' names from the type.
        pairs = zip(self._results(self.op), self.op.result_types, strict=True)
        Rewriter.replace_op(self.op, [], [self.b.value("tensor.cast", [x], y) for x, y in pairs])

    def _results(self, op: Operation) -> Sequence[SSAValue]:
        match op:
            case nn.IfOp():
                regions = [self._region(block, inputs) for block, inputs in op.branches]
                return self.b.op(
                    "scf.if", [self._flag(self.b, op.condition)], op.result_types, regions
                ).results
            case nn.LoopOp():
                return self._loop(op)
            case _:
                assert isinstance(op, nn.ConstantOp)
                data = builtin.BytesAttr(op.value.data.read().tobytes())
                type = upstream_type(op.result.type)
                dense = builtin.DenseIntOrFPElementsAttr(type, data)
                return [self.b.value("arith.constant", [], type, value=dense)]

    @staticmethod
    def _flag(b: Builder, x: SSAValue) -> SSAValue:
        return b.value("tensor.extract", [x], builtin.i1)

    def _spliced(self, block: Block, arguments: Sequence[SSAValue], into: Block) -> list[SSAValue]:
        """Moves the operations of ``block``, and gives what it yields."""
        for old, new in zip(block.args, arguments, strict=True):
            old.name_hint = None
            old.replace_all_uses_with(new)
        *ops, end = block.ops
        into.add_ops([block.detach_op(x) for x in ops])
        return list(end.operands)

    def _region(self, block: Block, arguments: Sequence[SSAValue]) -> Region:
        self.b.inside(body := Block()).op("scf.yield", self._spliced(block, arguments, body))
        return Region(body)

    def _loop(self, op: nn.LoopOp) -> Sequence[SSAValue]:
        b, carried = self.b, len(op.initial)
        count = self.dimensions.value(op.count.data) if op.count else None
        stacks = [self._empty(x.type, shape_of(x)) for x in op.stacks]
        initial, body = [*op.initial, *stacks], Block(arg_types=[INDEX, *op.result_types])
        inner, (step, *states) = b.inside(body), body.args
        row: Size = step
        if op.backward and count is not None:
            row = inner.plus(count, inner.plus(inner.times(step, -1), -1))
        types = op.split(op.body.block.arg_types)[1]
        rows = [_row(inner, [x], row, type) for x, type in zip(op.scanned, types, strict=True)]
        given = self._spliced(op.body.block, [*states[:carried], *rows, *op.read], body)
        # A state keeps its shape, so it can keep its memory, as it must on a GPU.
        given[:carried] = map(partial(_overwrite, inner), given[:carried], states[:carried])
        pairs = zip(given[carried:], states[carried:], strict=True)
        given[carried:] = [_row(inner, [x, stack], row, stack.type) for x, stack in pairs]
        if count is not None and not op.conditional:
            inner.op("scf.yield", given)
            operands = [b.index(0), count, b.index(1), *initial]
            return b.op("scf.for", operands, op.result_types, [Region(body)]).results
        inner.op("scf.yield", [inner.index(inner.plus(step, 1)), *given])
        test = b.inside(before := Block(arg_types=body.arg_types))
        goes_on = self._flag(test, before.args[1])
        if count is not None:
            is_early = test.compare(before.args[0], "slt", count)
            goes_on = test.value("arith.andi", [goes_on, is_early], builtin.i1)
        test.op("scf.condition", [goes_on, *before.args])
        regions = [Region(before), Region(body)]
        return b.op("scf.while", [b.index(0), *initial], body.arg_types, regions).results[1:]

    def _empty(self, type: Attribute, shape: Shape) -> SSAValue:
        sizes = self.b.dynamic(type, map(self.dimensions.value, shape))
        return self.b.value("tensor.empty", sizes, type)


def _overwrite(b: Builder, x: SSAValue, state: SSAValue) -> SSAValue:
    if x is state:
        return x
    sizes = b.dims(state)
    operands, properties = window_of([x, state], [0] * len(sizes), sizes, [1] * len(sizes))
    return b.value("tensor.insert_slice", operands, state.type, **properties)


def _row(b: Builder, tensors: Sequence[SSAValue], row: Size, type: Attribute) -> SSAValue:
    """Takes a row from one tensor, or puts the first of two into the second."""
    sizes = [1, *b.dims(tensors[-1])[1:]]
    offsets = [row, *[0] * (len(sizes) - 1)]
    operands, properties = window_of(tensors, offsets, sizes, [1] * len(sizes))
    name = "tensor.insert_slice" if len(tensors) == 2 else "tensor.extract_slice"
    return b.value(name, operands, type, **properties)


def _softmax_as_graph(op: Operation) -> None:
    """Its extents get names of their own, which only its operand carries."""
    b, (source, destination) = Builder.before(op), op.operands
    sizes = enumerate(sizes_of(source.type))
    shape = [symbol(f"softmax_extent{axis}") if n == DYNAMIC_INDEX else n for axis, n in sizes]
    plain = TensorType(element_of(source.type), sizes_of(source.type))
    x = b.value("bufferization.to_tensor", [source], plain) if is_memref(source) else source
    named = nn.Graph(b.add)(b.value("tensor.cast", [x], tensor_type(shape, element_dtype(plain))))
    y = named.emit(nn.SoftmaxOp, shape, axis=integers(op, "dimension")[0]).value
    y = b.value("tensor.cast", [y], op.results[0].type if op.results else plain)
    name, writable = "bufferization.materialize_in_destination", builtin.UnitAttr()
    if not op.results:
        b.op(name, [y, destination], writable=writable)
    Rewriter.replace_op(op, [], [y][: len(op.results)])
