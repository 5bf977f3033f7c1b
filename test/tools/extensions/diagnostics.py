"""A pattern that gives each kind of diagnostic."""

from lamina.dialects import nn
from lamina.dialects.common.diagnostics import note
from lamina.passes.nn.rewriting import remark, warning


def warn_of_overflow(op: nn.FunctionOp, graph):
    if getattr(inner := op.operands[0].owner, "name", "") == op.name == "nn.exp":
        warning(op, "this may overflow" + note(inner, "its operand is large"))
    else:
        remark(op, "this is safe")


def register(registry):
    registry.add_pass(warn_of_overflow)
