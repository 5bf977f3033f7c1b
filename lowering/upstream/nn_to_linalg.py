"""The graph's operations inside a loop kernel, by way of their expressions, as ``linalg``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.index import symbol
from ...core.shapes import Shape
from ...dialects import nn, plan
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import segment_sizes
from ...dialects.common.types import decode_type, element_dtype, shape_of, tensor_type
from ...dialects.te.stage_graph import StageGraph
from ...dialects.te.terms import TensorRef
from ...errors import UnsupportedError
from ..graph.nn_to_te import lower_block
from ..linalg.scalars import Scalars, scalar_type
from ..linalg.stages import StageWriter
from .builder import INDEX, SEGMENTS, Builder, Size
from .legality import is_graph_operation
from .operations import element_of, integers, is_memref, sizes_of


def lower_graph_operations(function: FuncOp) -> None:
    for op in [x for x in function.walk() if x.name == "linalg.softmax"]:
        _softmax_as_graph(op)
    pending = [x for block in function.body.blocks for x in block.ops]
    for op in pending:
        children = [x for region in op.regions for block in region.blocks for x in block.ops]
        is_control = isinstance(op, nn.ControlOp)
        if is_control or not is_graph_operation(op) or isinstance(op, nn.YieldOp):
            pending += children
        if is_graph_operation(op) and not isinstance(op, nn.YieldOp):
            try:
                _Lowering(function, op).replace()
            except UnsupportedError as error:
                message = str(error).removeprefix(f"{place_of(op)}: ")
                raise UnsupportedError(f"{place_of(op)}: inside a loop kernel: {message}") from None
    _use_upstream_types(function)


class _Lowering:
    def __init__(self, function: FuncOp, op: Operation) -> None:
        self.function, self.op, self.block = function, op, Block()
        self.b = Builder(self.block.add_op, op.location)
        self.scalars = Scalars(self.block, {}, self._dimension)

    def replace(self) -> None:
        op, results = self.op, self._results(self.op)
        for new in self.block.walk():
            if isinstance(new.location, builtin.UnknownLoc):
                new.location = op.location
        ops = [self.block.detach_op(x) for x in list(self.block.ops)]
        Rewriter.insert_op(ops, InsertPoint.before(op))
        for old, new in zip(op.results, results, strict=True):
            # Operations that are yet to be lowered read their extents' names from the type.
            typed = Builder.before(op).value("tensor.cast", [new], old.type)
            old.replace_all_uses_with(typed)
        Rewriter.erase_op(op)

    def _dimension(self, name: str) -> SSAValue:
        shapes = [(x, shape_of(x)) for x in self.op.operands]
        if plan.is_loop_kernel(self.function):
            numbered = enumerate(self.function.args)
            shapes[:0] = [(x, plan.argument_shape(self.function, n)) for n, x in numbered]
        for value, shape in shapes:
            if symbol(name) in shape:
                return self.b.index(self.b.dim(value, shape.index(symbol(name))))
        raise UnsupportedError(f"'{name}' is not the extent of any operand or argument")

    def _results(self, op: Operation) -> Sequence[SSAValue]:
        match op:
            case nn.IfOp():
                regions = [self._region(block, inputs) for block, inputs in op.branches]
                return self.b.op(
                    "scf.if", [self._flag(self.b, op.condition)], op.result_types, regions
                ).results
            case nn.LoopOp():
                return self._loop(op)
            case nn.BitcastOp():
                return [self.b.value("arith.bitcast", op.operands, op.result.type)]
            case nn.ConstantOp() if not op.is_splat:
                data = builtin.BytesAttr(op.value.data.read().tobytes())
                type = _upstream_type(op.result.type)
                dense = builtin.DenseIntOrFPElementsAttr(type, data)
                return [self.b.value("arith.constant", [], type, value=dense)]
            case _:
                return self._stages(op)

    def _stages(self, op: Operation) -> list[SSAValue]:
        alone = Block(arg_types=[tensor_type(*decode_type(x)) for x in op.operand_types])
        copy = op.clone(dict(zip(op.operands, alone.args, strict=True)))
        alone.add_ops([copy, nn.YieldOp.of(copy.results)])
        graph = StageGraph([TensorRef(*decode_type(x)) for x in op.operand_types])
        outputs = lower_block(graph, alone, graph.inputs)
        operands = [self.b.value("tensor.cast", [x], _upstream_type(x.type)) for x in op.operands]
        writer = StageWriter(self.scalars, dict(zip(graph.inputs, operands, strict=True)))
        for x, tensor in zip(operands, graph.inputs, strict=True):
            named = [self.scalars.index(n) if not isinstance(n, int) else n for n in tensor.shape]
            self.b.require_equal(self.b.dims(x), named, "an operand and its type")
        for stage in graph.stages:
            for result, expression in zip(stage.results, stage.expressions, strict=True):
                writer.tensors[result] = writer.stage(stage.shape, expression)
        return [writer.tensors[x] for x in outputs]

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
        count = self.scalars.index(op.count.data) if op.count else None
        stacks = [self._empty(x.type, shape_of(x)) for x in op.stacks]
        initial, body = [*op.initial, *stacks], Block(arg_types=[INDEX, *op.result_types])
        inner, (step, *states) = b.inside(body), body.args
        row: Size = step
        if op.backward and count is not None:
            row = inner.plus(count, inner.plus(inner.times(step, -1), -1))
        types = op.split(op.body.block.arg_types)[1]
        rows = [_row(inner, [x], row, type) for x, type in zip(op.scanned, types, strict=True)]
        given = self._spliced(op.body.block, [*states[:carried], *rows, *op.read], body)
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
        sizes = self.b.dynamic(type, map(self.scalars.index, shape))
        return self.b.value("tensor.empty", sizes, type)


def _row(b: Builder, tensors: Sequence[SSAValue], row: Size, type: Attribute) -> SSAValue:
    """Takes a row from one tensor, or puts the first of two into the second."""
    sizes = [1, *b.dims(tensors[-1])[1:]]
    lists = {"offsets": [row, *[0] * (len(sizes) - 1)], "sizes": sizes, "strides": [1] * len(sizes)}
    dynamic = [[x for x in items if isinstance(x, SSAValue)] for items in lists.values()]
    properties: dict[str, Any] = {
        f"static_{name}": DenseArrayBase.from_list(
            builtin.i64, [x if isinstance(x, int) else DYNAMIC_INDEX for x in items]
        )
        for name, items in lists.items()
    }
    properties[SEGMENTS] = segment_sizes(*[1] * len(tensors), *map(len, dynamic))
    name = "tensor.insert_slice" if len(tensors) == 2 else "tensor.extract_slice"
    return b.value(name, [*tensors, *(x for group in dynamic for x in group)], type, **properties)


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


def _upstream_type(type: Attribute) -> Any:
    """Without the names of its extents, and signless."""
    element = element_of(type)
    if isinstance(element, builtin.IntegerType) and element.bitwidth > 1:
        element = scalar_type(element_dtype(element))
    if isinstance(type, TensorType):
        return TensorType(element, type.get_shape())
    if isinstance(type, MemRefType):
        return MemRefType(element, type.shape, type.layout, type.memory_space)
    return type if isinstance(type, builtin.VectorType) else element


def _use_upstream_types(function: FuncOp) -> None:
    for op in list(function.walk()):
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        for value in (*op.results, *arguments):
            if (type := _upstream_type(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)
        data = op.properties.get("value") if op.name == "arith.constant" else None
        if isinstance(data, builtin.DenseIntOrFPElementsAttr) and data.type != op.results[0].type:
            op.properties["value"] = builtin.DenseIntOrFPElementsAttr(
                _upstream_type(data.type), data.data
            )
    for op in [x for x in function.walk() if x.name == "tensor.cast"]:
        if op.operand_types == op.result_types:
            Rewriter.replace_op(op, [], op.operands)
    sides = function.function_type.inputs, function.function_type.outputs
    types = ([*map(_upstream_type, side)] for side in sides)
    function.function_type = builtin.FunctionType.from_lists(*types)
