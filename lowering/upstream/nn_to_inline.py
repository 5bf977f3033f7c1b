"""The graph's operations inside a loop kernel, fused as in a graph, as kernels that run inline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...core.index import bounds, estimate, free_names, product, substitute, symbol, var
from ...core.limits import MAX_ELEMENTS
from ...dialects import nn, plan
from ...dialects.common.types import decode_type, shape_of, tensor_type
from ...dialects.nn.regions import copy_body
from ...dialects.te.ops import is_variable
from ...dialects.te.stage_graph import Stage, StageGraph, write_kernel
from ...dialects.te.terms import TensorRef
from ...passes.affine.composition import dimension_key
from ...passes.nn.fusion.fuse import FusePass
from ...passes.nn.simplify.decompose import expand
from ...passes.te.inline import inline
from ..graph.nn_to_te import program_of, stem_of
from .builder import Builder
from .dimensions import Dimensions, inside_loop_kernel, require_same_sizes, stated_sizes
from .forwarding import forward_memrefs
from .legality import is_graph_operation
from .nn_to_scf import lower_control
from .operations import outer_ops
from .preparation import splice
from .signless import use_upstream_types

_SIZES = ("arith.constant", "memref.dim")


def lower_graph_operations(function: FuncOp, module: ModuleOp) -> None:
    for op in [x for block in function.body.blocks for x in block.ops]:
        splice(op)  # Only what the function itself defines can be a symbol of affine.
    for op in [x for x in _graph_operations(function) if isinstance(x, nn.SequentialOp)]:
        expand(op)  # Before control is lowered, since a long axis takes a loop.
    lower_control(function)
    _erase_unused(function)
    _hoist_slices(function)
    for block in dict.fromkeys(op.parent for op in _graph_operations(function)):
        if block and block.parent and len(block.parent.blocks) == 1:
            FusePass().fuse(block)
    _erase_unused(function)
    ops = sorted(_graph_operations(function), key=lambda op: not isinstance(op, nn.ReshapeOp))
    # Reshapes come last, since the kernels that read them or give their operands take them in.
    for op in reversed(ops):
        if op.parent and any(x.first_use for x in op.results):
            with inside_loop_kernel(op):
                _replace(function, op)
        elif op.parent:
            Rewriter.erase_op(op)
    use_upstream_types(function)
    if plan.is_loop_kernel(function):
        forward_memrefs(function, module)
    for op in reversed(list(outer_ops(function))):
        is_idle = op.name in _SIZES and not op.results[0].first_use and _cannot_fail(op)
        if is_idle or isinstance(op, nn.BindDimOp):
            Rewriter.erase_op(op)


def _cannot_fail(op: Operation) -> bool:
    return op.name != "memref.dim" or dimension_key(op.results[0]) is not None


def _graph_operations(outer: Operation) -> Iterator[Operation]:
    for op in (x for region in outer.regions for block in region.blocks for x in block.ops):
        if is_graph_operation(op):
            yield op
        elif not isinstance(op, plan.InlineOp):
            yield from _graph_operations(op)


def _erase_unused(function: FuncOp) -> None:
    for op in reversed(list(_graph_operations(function))):
        if not any(x.first_use for x in op.results):
            Rewriter.erase_op(op)


def _hoist_slices(function: FuncOp) -> None:
    """slice(a @ b) -> slice(a) @ slice(b), and so through elementwise work, for leading parts.

    Such a slice gives equal extents one name, and would part a product from its epilogue.
    """
    pending = list(_graph_operations(function))
    while pending:
        op = pending.pop()
        if not (op.parent and isinstance(op, nn.SliceOp)) or any(op.starts.data):
            continue
        source, graph = op.input.owner, nn.Graph(Builder.before(op).add)
        if (
            set(op.steps.ints) != {1}
            or not op.input.has_one_use()
            or source.parent is not op.parent
        ):
            continue
        if isinstance(source, nn.MatmulOp):
            *batch, rows, columns = op.shape
            depth = shape_of(source.lhs)[-1]
            shapes = [(*batch, rows, depth), (*batch, depth, columns)]
        elif isinstance(source, nn.ElementwiseOp):
            shapes = [op.shape] * len(source.operands)
        else:
            continue
        pairs = zip(source.operands, shapes, strict=True)
        operands = [graph(x).slice([0] * len(shape), shape).value for x, shape in pairs]
        new = type(source).create(
            operands=operands, result_types=op.result_types, properties=source.properties
        )
        Builder(graph.insert, source.location).add(new)
        Rewriter.replace_op(op, [], new.results)
        Rewriter.erase_op(source)
        pending += (x.owner for x in dict.fromkeys(operands) if isinstance(x.owner, nn.SliceOp))


def _adds_or_drops_axes(op: Operation) -> bool:
    if not isinstance(op, nn.ReshapeOp):
        return False
    return [x for x in op.shape if x != 1] == [x for x in shape_of(op.input) if x != 1]


def _replace(function: FuncOp, op: Operation) -> None:
    """It takes in the reshapes around it, since a slice of a memref cannot be reshaped."""
    block, inputs = Block(), dict[SSAValue, SSAValue]()
    graph = nn.Graph(block.add_op, op.location)

    def operand(x: SSAValue) -> SSAValue:
        if isinstance(x.owner, nn.ReshapeOp):
            return graph(operand(x.owner.input)).reshape(shape_of(x)).value
        if x not in inputs:
            inputs[x] = block.insert_arg(tensor_type(*decode_type(x.type)), len(block.args))
        return inputs[x]

    operands = list(map(operand, op.operands))
    if isinstance(op, nn.GroupOp):
        values = copy_body(op.body.block, block.add_op, operands)
    else:
        block.add_op(copy := op.clone(dict(zip(op.operands, operands, strict=True))))
        values = list(copy.results)
    results = list(op.results)
    user = results[0].get_user_of_unique_use() if len(results) == 1 else None
    if user and _adds_or_drops_axes(user):
        results, values = (
            list(user.results),
            [graph(values[0]).reshape(shape_of(user.results[0])).value],
        )
    block.add_op(nn.YieldOp.of(values))
    program = inline(program_of(block), on_slices=True)
    emitter = _Emitter(Dimensions(function, op, list(inputs)), Builder.before(op), stem_of(block))
    for x, tensor in zip(inputs, program.inputs, strict=True):
        emitter.add_input(tensor, x)
    emitter.emit(program)
    for old, tensor in zip(results, program.outputs, strict=True):
        old.replace_all_uses_with(emitter.values[tensor])
    for old in dict.fromkeys([results[0].owner, op]):
        assert isinstance(old, Operation)
        Rewriter.erase_op(old)


class _Emitter:
    def __init__(self, dimensions: Dimensions, b: Builder, name: str) -> None:
        self.dimensions, self.b, self.name = dimensions, b, name
        self.values: dict[TensorRef, SSAValue] = {}

    def add_input(self, tensor: TensorRef, x: SSAValue) -> None:
        """No operation but the graph's own is known to give the extents that its type names."""
        self.values[tensor] = x
        if not (isinstance(x.owner, Operation) and _gives_its_type(x.owner)):
            named = [n if isinstance(n, int) else self.dimensions.value(n) for n in tensor.shape]
            require_same_sizes(self.b, stated_sizes(self.b, x), named, "an operand and its type")

    def emit(self, program: StageGraph) -> None:
        """A stage whose size has no bound cannot lie in scratch memory, so each then runs alone."""
        inner = [x for stage in program.stages for x in stage.results if x not in program.outputs]
        if all(map(self._is_bounded, inner)):
            self._kernel(program)
            return
        for stage in program.stages:
            read = list(dict.fromkeys(load.tensor for load in stage.loads))
            self._kernel(StageGraph(read, [stage], list(stage.results)))

    def _is_bounded(self, tensor: TensorRef) -> bool:
        size = product(tensor.shape)
        own = {x: var(x, MAX_ELEMENTS) for x in self._own_names(free_names(size))}
        span = bounds(substitute(size, own))
        return span is not None and estimate(span[1], 1) < MAX_ELEMENTS // 1024

    def _own_names(self, names: set[str]) -> list[str]:
        return sorted(x for x in names if not (is_variable(x) or self.dimensions.is_the_plans(x)))

    def _kernel(self, program: StageGraph) -> None:
        b, value, outputs = self.b, self.dimensions.value, []
        for x in program.outputs:
            sizes = [value(n) for n in x.shape if not isinstance(n, int)]
            outputs.append(b.value("tensor.empty", sizes, tensor_type(x.shape, x.dtype)))
        names = self._own_names(_names_in(program.inputs, program.stages))
        operands = [*map(self.values.__getitem__, program.inputs), *outputs]
        op = plan.InlineOp.of(
            [*operands, *(value(symbol(x)) for x in names)],
            *(x.type for x in outputs),
            body=Block([write_kernel(program, self.name)]),
            names=list(map(symbol, names)),
        )
        self.values.update(zip(program.outputs, b.add(op).results, strict=True))


def _names_in(inputs: Sequence[TensorRef], stages: Sequence[Stage]) -> set[str]:
    extents = [n for x in (*inputs, *stages) for n in x.shape]
    return free_names(*extents).union(*(x.names for stage in stages for x in stage.expressions))


def _gives_its_type(op: Operation) -> bool:
    return is_graph_operation(op) or isinstance(op, plan.InlineOp)
