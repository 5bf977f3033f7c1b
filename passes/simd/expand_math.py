"""Replaces calls to the maths library by vector arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import math
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...core.dtypes import F32
from ...core.targets.cpu import CpuTarget
from ...dialects import simd
from ...dialects.common.xdsl_workarounds import every_op
from ...dialects.settings import cpu_target_of
from ...dialects.simd.builder import Builder
from ...dialects.simd.ops import element_of
from . import approximations

_EXPANSIONS = {
    math.LogOp: approximations.log,
    math.TanhOp: approximations.tanh,
    math.ErfOp: approximations.erf,
    math.SinOp: approximations.sin,
    math.CosOp: approximations.cos,
}


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Expands exp, log, tanh, erf, sin and cos on float32 into polynomials.

    Float64 keeps the C library's, which are exact to the last bit or so.
    """

    name = "simd-expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, simd.KernelOp):
                expand_math(kernel, cpu_target_of(op))


def expand_math(kernel: simd.KernelOp | simd.FuncOp, target: CpuTarget) -> None:
    for function in kernel.body.block.ops:
        if isinstance(function, simd.FuncOp):  # It cannot use the kernel's constants.
            expand_math(function, target)
    expansions = {
        math.ExpOp: partial(approximations.exp, has_ldexp=target.has_masks),
        **_EXPANSIONS,
    }
    builder = Builder(constants := Block())
    for op in every_op(kernel):
        if type(op) in expansions and element_of(op.results[0].type) == f32:
            expand = expansions[type(op)]
            ops, result = builder.aside(expand, op.operands[0], F32)
            Rewriter.replace_op(op, ops, [result.ssa])
    if first := kernel.body.block.first_op:
        shared = [constants.detach_op(op) for op in list(constants.ops)]
        kernel.body.block.insert_ops_before(shared, first)
