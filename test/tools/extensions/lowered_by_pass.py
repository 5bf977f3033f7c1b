"""An operation that has no meaning until a pattern lowers it."""

from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def


@irdl_op_definition
class DoubleOp(IRDLOperation):
    name = "bare.double"
    input = operand_def()
    result = result_def()


def lower_double(op: DoubleOp, graph):
    return graph(op.input) * 2


def register(registry):
    registry.add_dialect(Dialect("bare", [DoubleOp]))
    registry.add_pass(lower_double)
