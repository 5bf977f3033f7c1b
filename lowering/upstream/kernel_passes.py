"""The passes that bring loop kernels from ``nn`` and tensors down to loops on memrefs.

Each imports its work only for a module that has a loop kernel, since most have none.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ...dialects import plan
from ...dialects.common.xdsl_workarounds import every_op
from ...dialects.entry import is_private


def loop_functions(module: ModuleOp) -> list[FuncOp]:
    """The loop kernels, and the private functions that they may call."""
    if not any(map(plan.is_loop_kernel, module.ops)):
        return []
    return [x for x in module.ops if isinstance(x, FuncOp) and is_private(x) and x.body.blocks]


@dataclass(frozen=True)
class NnToInlinePass(ModulePass):
    """Fuses the ``nn`` operations of loop kernels into ``te`` kernels that run inline.

        %x = bufferization.to_tensor %a
        %y = nn.tanh %x                                      ->   plan.inline %a, %b { te.kernel }
        bufferization.materialize_in_destination %y in %b

    A kernel reads and writes the memrefs themselves, unless they change or are read in between.
    """

    name = "nn-to-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            from .nn_to_inline import lower_graph_operations

            lower_graph_operations(function, op)


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Gives each tensor of a loop kernel a memref, which is updated in place once it is dead.

        %u = tensor.insert %x into %t[%i]   ->   memref.store %x, %t[%i]

    Otherwise the update goes to a copy. Every temporary has a ``memref.dealloc``.
    """

    name = "bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            from .bufferize.control import bufferize

            bufferize(function, op)


@dataclass(frozen=True)
class LinalgToAffinePass(ModulePass):
    """Writes each structured operation on memrefs as its loops, in their order.

        linalg.copy ins(%a) outs(%b)   ->   affine.for %i = 0 to 4 { affine.load, affine.store }

    Extents that the types leave open are compared first. Where ``affine`` cannot have them as
    bounds, because an enclosing loop computes them, the loops are ``scf.for``.
    """

    name = "linalg-to-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in (x for x in op.ops if isinstance(x, FuncOp)):
            if found := [x for x in every_op(function) if x.name.startswith("linalg.")]:
                from .linalg_to_affine import lower_to_loops

                for structured in reversed(found):
                    lower_to_loops(structured)
