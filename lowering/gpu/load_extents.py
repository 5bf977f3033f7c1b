"""Lets one graph of launches serve a key-value cache as it grows."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...core.index import free_names
from ...dialects import plan, te
from ...dialects.common.types import shape_of, tensor_type
from ...dialects.entry import functions
from ...dialects.simt.ops import LOADED_EXTENTS
from ..dimensions import dimensions_in


@dataclass(frozen=True)
class GpuLoadExtentsPass(ModulePass):
    """Makes kernels read the length of a key-value cache from the buffer that it was measured in.

        plan.measure %sizes names [past]          plan.measure %sizes names [past]
        plan.launch @scores(%q, %k) into (%s) ->  plan.launch @scores(%q, %k, %sizes) into (%s)

    The extent that such a kernel is launched with, and its grid, then only have to be large enough.
    """

    name = "gpu-load-extents"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {x.sym_name: x for x in op.ops if isinstance(x, te.KernelOp)}
        for function in functions(op):
            ops = list(function.walk())
            if not (measure := _length_of_cache(ops)):
                continue
            type, names = tensor_type(*plan.layout_of(measure.sizes)), set(measure.bound)
            chosen = {
                name
                for name, kernel in kernels.items()
                if LOADED_EXTENTS not in kernel.attributes and names & _names_in(kernel)
            }
            for name in chosen:
                block = kernels[name].body.block
                block.insert_arg(type, len(block.args))
                kernels[name].attributes[LOADED_EXTENTS] = measure.names
            for launch in ops:
                if isinstance(launch, plan.LaunchOp) and launch.callee.root_reference in chosen:
                    inputs = [*launch.inputs, measure.sizes]
                    given = plan.LaunchOp.on(inputs, launch.outputs, **launch.properties)
                    given.location = launch.location
                    Rewriter.replace_op(launch, given)


def _length_of_cache(ops: list[Operation]) -> plan.MeasureOp | None:
    """It is the first that is measured. Unlike a variable, its buffer is never written again."""
    measure = next((x for x in ops if isinstance(x, plan.MeasureOp)), None)
    has_cache = any(isinstance(x, plan.VariableOp) and x.appended for x in ops)
    is_own = measure and isinstance(plan.memory_of(measure.sizes).owner, plan.AllocOp)
    return measure if has_cache and is_own else None


def _names_in(kernel: te.KernelOp) -> set[str]:
    extents = (extent for x in kernel.body.block.args for extent in shape_of(x))
    return dimensions_in(kernel) | free_names(*extents)
