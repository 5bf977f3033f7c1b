"""Passes that each go wrong in one way, for the tests of the tools that find faults."""

from dataclasses import dataclass

from lamina.dialects import nn, plan
from lamina.dialects.common.syntax import IndexAttr
from xdsl.dialects import arith
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Crash(ModulePass):
    name = "crash"
    message: str = "no reason"

    def apply(self, ctx, op):
        next(x for x in op.walk() if isinstance(x, nn.ValueOp)).operands = []
        raise RuntimeError(self.message)


@dataclass(frozen=True)
class DropTanh(ModulePass):
    name = "drop-tanh"

    def apply(self, ctx, op):
        for tanh in [x for x in op.walk() if isinstance(x, nn.TanhOp)]:
            tanh.result.replace_all_uses_with(tanh.operands[0])


@dataclass(frozen=True)
class OverlapBuffers(ModulePass):
    name = "overlap-buffers"

    def apply(self, ctx, op):
        for view in op.walk():
            if isinstance(view, plan.ViewOp):
                view.offset = IndexAttr(0)


@dataclass(frozen=True)
class InvertDivisions(ModulePass):
    """In the loops of the kernel that has the tanh."""

    name = "invert-divisions"

    def apply(self, ctx, op):
        kernel = next(x for x in op.ops if x.name == "simd.kernel" and "tanh" in x.sym_name.data)
        for divide in [x for x in kernel.walk() if isinstance(x, arith.DivfOp)]:
            divide.operands = divide.operands[::-1]


@dataclass(frozen=True)
class SwapSubtractions(ModulePass):
    name = "swap-subtractions"

    def apply(self, ctx, op):
        for subtract in [x for x in op.walk() if isinstance(x, arith.SubfOp)]:
            subtract.operands = subtract.operands[::-1]


def register(registry):
    for kind in (Crash, DropTanh, OverlapBuffers, InvertDivisions, SwapSubtractions):
        registry.add_pass(kind)
