"""An expression as one operation of an ``nn`` graph."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping, Sequence

from xdsl.ir import Block
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import IsolatedFromAbove, Pure

from ...core.index import Index
from ...core.shapes import Shape
from .. import nn
from ..common.syntax import require
from ..common.types import SCALAR_TYPES, decode_type, is_tensor, tensor_type
from ..nn.fusion import FusableProducers, FusionKind, IndexingMap
from ..nn.regions import WrappingOp
from . import terms
from .accesses import accesses
from .adjoint import add_adjoints
from .ops import (
    UNLIKELY,
    DefinesElements,
    DynamicReduceOp,
    ReduceOp,
    is_variable,
    require_expression,
)
from .stage_graph import (
    Stage,
    StageGraph,
    axis_variables,
    read_combiner,
    read_expressions,
    write_expressions,
)
from .terms import TensorRef, Term
from .trees import with_trees


@irdl_op_definition
class ComputeOp(WrappingOp, nn.ValueOp):
    """A tensor that is given by an expression: ``te.compute (%a = %x) { ... } : type``.

    The region is that of a ``te.stage``. Unlike a kernel, it is fused and differentiated.
    """

    name = "te.compute"
    traits = traits_def(IsolatedFromAbove(), Pure(), DefinesElements())

    def verify_(self) -> None:
        require(all(map(is_tensor, (*self.inputs, self.result))), "takes and gives tensors")
        self.require_arguments()
        require_expression(self.body.block, [SCALAR_TYPES[self.dtype]], arguments=len(self.inputs))

    def expression_on(self, operands: Sequence[TensorRef]) -> Term:
        block = self.body.block
        return read_expressions(block, dict(zip(block.args, operands, strict=True)), self.shape)[0]

    def read(self) -> tuple[list[TensorRef], Term]:
        """A tensor for each operand, and the expression in terms of those."""
        operands = [TensorRef(*decode_type(x.type)) for x in self.inputs]
        return operands, self.expression_on(operands)

    @property
    def is_fallback(self) -> bool:
        """Whether it is what ``fallbacks.with_fallback`` makes."""
        return any(UNLIKELY in op.attributes for op in self.body.block.ops)

    @property
    def has_combiner(self) -> bool:
        return any(isinstance(op, ReduceOp) and op.combiner for op in self.walk())

    def as_trees(self, graph: nn.Graph) -> nn.Tensor:
        """The same without a combiner, by ``trees.with_trees``."""
        (inputs, expression), operands = self.read(), map(graph, self.inputs)
        program = StageGraph(inputs)
        expression = with_trees(program, self.shape, expression)
        emit_stages(graph, program.stages, values := dict(zip(inputs, operands, strict=True)))
        return emit_expression(graph, self.shape, expression, values)

    @property
    def symbolic_dimensions(self) -> set[str]:
        """Those that the expression names."""
        return {name for name in self.read()[1].names if not is_variable(name)}

    @property
    def fusion_kind(self) -> FusionKind:
        reduces = any(isinstance(op, ReduceOp | DynamicReduceOp) for op in self.walk())
        return FusionKind.REDUCTION if reduces else FusionKind.INJECTIVE

    def indexing_map(self, operand: int) -> IndexingMap:
        (operands, expression), at = self.read(), axis_variables(self.shape)
        own = [x for x in accesses(expression) if x.load.tensor is operands[operand]]
        straight = [
            {(at.index(i), axis) for axis, i in enumerate(x.load.indices) if i != 0 and i in at}
            for x in own
        ]
        is_gathered = any(x.load.parts for x in own)
        return IndexingMap(
            dict(set.intersection(*straight)) if straight else {},
            reused=any(x.load.indices != at or x.reduced for x in own),
            fusable=FusableProducers.NOTHING if is_gathered else FusableProducers.ANYTHING,
        )

    def vjp(
        self,
        adjoints: Sequence[nn.Tensor | None],
        operands: Sequence[nn.Tensor],
        results: Sequence[nn.Tensor],
        wanted: Sequence[bool],
    ) -> Sequence[nn.Tensor | None]:
        """The rule of ``nn-autodiff``: each gradient is an expression again."""
        (seed,), (inputs, expression) = adjoints, self.read()
        assert seed is not None
        result, head = TensorRef(self.shape, self.dtype), TensorRef(self.shape, self.dtype)
        program = StageGraph([*inputs, result, head])
        wrt = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        gradients = add_adjoints(program, result, expression.likely, head, wrt)
        values = dict(zip(program.inputs, [*operands, *results, seed], strict=True))
        emit_stages(seed.graph, program.stages, values)
        return [values[gradients[x]] if x in gradients else None for x in inputs]


Values = MutableMapping[TensorRef, nn.Tensor]
"""What stands for each tensor in a graph under construction."""


def emit_expression(graph: nn.Graph, shape: Shape, expression: Term, values: Values) -> nn.Tensor:
    read = list(dict.fromkeys(load.tensor for load in terms.loads(expression)))
    body = Block(arg_types=[tensor_type(x.shape, x.dtype) for x in read])
    write_expressions([expression], dict(zip(read, body.args, strict=True)), body)
    return graph.emit(ComputeOp, [values[x] for x in read], shape, expression.dtype, body=body)


def emit_reduction(graph: nn.Graph, op: nn.GenericReduceOp) -> list[nn.Tensor]:
    """An expression for each result. A kernel that has several computes the reduction once."""
    operands, expressions = reduction_expressions(op)
    values = dict(zip(operands, map(graph, op.operands), strict=True))
    return [emit_expression(graph, op.shape, x, values) for x in expressions]


def reduction_expressions(op: nn.GenericReduceOp) -> tuple[list[TensorRef], Sequence[Term]]:
    """A tensor for each operand, and each result in terms of those."""
    operands = [TensorRef(*decode_type(x.type)) for x in op.operands]
    inputs, identities = operands[: len(op.results)], operands[len(op.results) :]
    shape, axes = inputs[0].shape, op.axes.ints

    def elements(*reduced: Index) -> list[Term]:
        sources = {True: iter(reduced), False: iter(axis_variables(op.shape))}
        at = [next(sources[axis in axes]) for axis in range(len(shape))]
        return [terms.load(x, at) for x in inputs]

    neutral, extents = [terms.load(x, ()) for x in identities], [shape[axis] for axis in axes]
    return operands, terms.generic_reduce(read_combiner(op.body.block), neutral, extents, elements)


def emit_stages(graph: nn.Graph, stages: Iterable[Stage], values: Values) -> None:
    """Adds their results to ``values``."""
    for stage in stages:
        for tensor, expression in zip(stage.results, stage.expressions, strict=True):
            values[tensor] = emit_expression(graph, stage.shape, expression, values)
