"""Whether a loop's body can be computed for several iterations at once, one in each lane."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import MemRefType, VectorType, f64, i64
from xdsl.ir import Operation, SSAValue

from ...core.targets.cpu import CpuTarget
from .loops import LOADS, STORES, ranges_of, subscripts_of
from .reductions import reducers_of

ACCUMULATORS = 4
"""Vectors of partial results, so that an addition need not wait for the last one."""

_BY_LANE = (
    *(*LOADS, *STORES, "memref.dim", "cf.assert", "ub.poison", "scf.reduce", "scf.reduce.return"),
    *("affine.apply", "affine.min", "affine.max", "affine.if", "affine.yield"),
    *("scf.if", "scf.yield", "scf.forall.in_parallel"),
)


def why_not_vectorizable(loop: Operation) -> str | None:
    """It takes the iterations of the loop's last variable to be independent in memory."""
    if reducers_of(loop) is None:
        return "it carries a value that is no reduction, or that lacks fastmath<reassoc>"
    varying: set[SSAValue] = {ranges_of(loop)[-1].variable}
    for op in loop.regions[0].walk():
        if any(isinstance(x, MemRefType | VectorType) for x in op.result_types):
            return f"its {op.name} gives no number"
        if op.name in ("affine.for", "scf.for"):
            if not varying.isdisjoint(x for e in ranges_of(op)[0].bounds for x in e.values()):
                return "the bounds of an inner loop differ from one iteration to the next"
            varying.update(op.regions[0].block.args[1:])
        elif op.name not in _BY_LANE and op.dialect_name() not in ("arith", "math"):
            return f"it holds a {op.name}"
        if op.regions or not varying.isdisjoint(op.operands):
            varying.update(op.results)
    return None


def walks_across_rows(loop: Operation) -> bool:
    """Whether neighbouring iterations access elements that lie a fixed distance apart."""
    x = ranges_of(loop)[-1]
    for op in loop.walk():
        if op.name in (*LOADS, *STORES) and (at := subscripts_of(op)):
            *outer, last = (subscript.terms.get(x.variable, 0) for subscript in at)
            if any(outer) or abs(last * x.step.constant) > 1:
                return True
    return False


def lanes_for(ops: Iterable[Operation], target: CpuTarget) -> int:
    is_wide = any(x in (f64, i64) for op in ops for x in (*op.operand_types, *op.result_types))
    return target.vector_bytes // (8 if is_wide else 4)
