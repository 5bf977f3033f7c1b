"""From a kernel of loops in upstream's dialects to a ``simd.kernel``."""

from __future__ import annotations

from functools import reduce

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from ....core.dtypes import I64
from ....core.targets.cpu import CpuTarget
from ....dialects import plan, simd
from ....dialects.simd.builder import Builder
from ....dialects.simd.ops import OPTIMIZE
from ..loops.indices import Indices
from ..loops.memory import memref_type
from . import accesses, allocations, control, inline, loops, memrefs, scalars, vectors
from .emitter import Emitter, MemRef, Shared, dtype_of

RULES = reduce(
    dict.__or__,
    (x.RULES for x in (scalars, accesses, allocations, memrefs, control, loops, vectors, inline)),
)


def function_to_loops(function: FuncOp, target: CpuTarget) -> simd.KernelOp:
    """The kernel has one task, and its parallel loops bring in the other threads."""
    dtypes = [dtype_of(x.type) for x in function.args]
    block = Block(arg_types=[i64, *map(memref_type, dtypes)])
    makes_calls = any(op.name == "func.call" for op in function.walk())
    e = Emitter(shared := Shared(target, RULES, makes_calls), Indices(Builder(block)))
    arguments = []
    for number, (memory, dtype) in enumerate(zip(block.args[1:], dtypes, strict=True)):
        shape = plan.argument_shape(function, number)
        sizes = [x if isinstance(x, int) else e.indices.value(x) for x in shape]
        strides = memrefs.row_major(e, sizes)
        arguments.append(MemRef(e.builder.wrap(memory, I64), dtype, 0, sizes, strides))
    control.run_region(e, function.body, arguments, ())
    block.add_ops(simd.FuncOp.of(body=x, sym_name=name) for name, x in shared.functions.items())
    kernel = simd.KernelOp.of(
        body=block,
        sym_name=function.sym_name,
        tasks=1,
        scratch_bytes=shared.scratch_bytes,
        flops=0,
    )
    kernel.location, kernel.attributes[OPTIMIZE] = function.location, UnitAttr()
    return kernel
