"""The CPU's loops for the sequential operations of ``nn``."""

from __future__ import annotations

from collections.abc import Callable

from ....dialects import nn, plan, simd
from ....dialects.common.diagnostics import place_of
from ....errors import UnsupportedError
from .argsort import argsort
from .routine import Routine
from .scan import scan
from .scatter import scatter
from .update_slice import update_slice

ROUTINES: dict[type, Callable[..., None]] = {
    nn.ArgsortOp: argsort,
    nn.ScanOp: scan,
    nn.ScatterOp: scatter,
    nn.UpdateSliceOp: update_slice,
}
"""Each takes a ``Routine``, the operation, and the buffers of its untied operands and result."""


def routine_to_loops(kernel: plan.RoutineOp) -> simd.KernelOp:
    if (op := kernel.operation).prev_op:
        raise UnsupportedError(f"{place_of(kernel)}: only a GPU's routine can compute its operand")
    routine = Routine([*op.operands[: len(op.operands) - op.TIED], op.result])
    ROUTINES[type(op)](routine, op, *routine.buffers)
    loops = routine.kernel(kernel.sym_name.data)
    loops.location = kernel.location
    return loops
