"""A formula as one operation of an ``nn`` graph."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping, Sequence

from xdsl.ir import Block
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import IsolatedFromAbove, Pure

from ...core.shapes import Shape
from .. import nn
from ..common.syntax import require
from ..common.types import SCALAR_TYPES, decode_type, is_tensor, tensor_type
from ..nn.regions import WrappingOp
from . import terms
from .adjoint import add_adjoints
from .ops import UNLIKELY, DefinesElements, is_variable, require_formula
from .stage_graph import Program, Stage, read_formulas, write_formulas
from .terms import Tensor, Term


@irdl_op_definition
class ComputeOp(WrappingOp, nn.ValueOp):
    """A tensor that is given by a formula: ``te.compute (%a = %x) { ... } : type``.

    The region is that of a ``te.stage``. Unlike a kernel, it is fused and differentiated.
    """

    name = "te.compute"
    traits = traits_def(IsolatedFromAbove(), Pure(), DefinesElements())

    def verify_(self) -> None:
        require(all(map(is_tensor, (*self.inputs, self.result))), "takes and gives tensors")
        self.require_arguments()
        require_formula(self.body.block, [SCALAR_TYPES[self.dtype]], arguments=len(self.inputs))

    def formula_on(self, operands: Sequence[Tensor]) -> Term:
        block = self.body.block
        return read_formulas(block, dict(zip(block.args, operands, strict=True)), self.shape)[0]

    def read(self) -> tuple[list[Tensor], Term]:
        """A tensor for each operand, and the formula in terms of those."""
        operands = [Tensor(*decode_type(x.type)) for x in self.inputs]
        return operands, self.formula_on(operands)

    @property
    def is_fallback(self) -> bool:
        """Whether it is what ``fallbacks.with_fallback`` makes."""
        return any(UNLIKELY in op.attributes for op in self.body.block.ops)

    @property
    def open_dimensions(self) -> set[str]:
        """Those that the formula names."""
        return {name for name in self.read()[1].names if not is_variable(name)}

    def vjp(
        self,
        adjoints: Sequence[nn.Tensor | None],
        operands: Sequence[nn.Tensor],
        results: Sequence[nn.Tensor],
        wanted: Sequence[bool],
    ) -> Sequence[nn.Tensor | None]:
        """The rule of ``nn-autodiff``: each gradient is a formula again."""
        (seed,), (inputs, formula) = adjoints, self.read()
        assert seed is not None
        result, head = Tensor(self.shape, self.dtype), Tensor(self.shape, self.dtype)
        program = Program([*inputs, result, head])
        wrt = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        gradients = add_adjoints(program, result, formula.likely, head, wrt)
        values = dict(zip(program.inputs, [*operands, *results, seed], strict=True))
        emit_stages(seed.graph, program.stages, values)
        return [values[gradients[x]] if x in gradients else None for x in inputs]


Values = MutableMapping[Tensor, nn.Tensor]
"""What stands for each tensor in a graph under construction."""


def emit_formula(graph: nn.Graph, shape: Shape, formula: Term, values: Values) -> nn.Tensor:
    read = list(dict.fromkeys(load.tensor for load in terms.loads(formula)))
    body = Block(arg_types=[tensor_type(x.shape, x.dtype) for x in read])
    write_formulas([formula], dict(zip(read, body.args, strict=True)), body)
    return graph.emit(ComputeOp, [values[x] for x in read], shape, formula.dtype, body=body)


def emit_stages(graph: nn.Graph, stages: Iterable[Stage], values: Values) -> None:
    """Adds their results to ``values``."""
    for stage in stages:
        for tensor, formula in zip(stage.results, stage.formulas, strict=True):
            values[tensor] = emit_formula(graph, stage.shape, formula, values)
