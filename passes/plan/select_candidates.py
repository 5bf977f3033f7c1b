"""Puts Lamina's own hand-written kernels for ROCm in the place of the groups that they suit."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from string import Template

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...core.dtypes import bytes_of
from ...core.index import ceildiv, product
from ...dialects import nn
from ...dialects.common.types import shape_of
from ...dialects.nn.regions import yielded
from ...runtime.gpu_kernel import BUFFER_ALIGNMENT
from ...runtime.registry import RegisteredKernel
from .select_kernels import free_kernel_names, outline, replace_with_call

_THREADS, _COPIES = 256, 8


@dataclass(frozen=True)
class SelectCandidatesPass(ModulePass):
    """Outlines each operation that fusion has left alone, if a built-in HIP kernel suits it.

    %y = nn.group (%a = %x) { nn.broadcast %a }   ->   %y = plan.call %x callee @hand_written0
    """

    name = "plan-select-candidates"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = free_kernel_names(op)
        for group in [x for x in op.walk() if isinstance(x, nn.GroupOp)]:
            block = group.body.block
            only = block.first_op
            assert only is not None
            is_whole = (tuple(only.operands), only.results) == (block.args, tuple(yielded(block)))
            if is_whole and candidate_kernel(only):
                outline(only, name := next(names))
                replace_with_call(group, name)


def candidate_kernel(op: Operation) -> RegisteredKernel | None:
    return _repeat_rows(op) if isinstance(op, nn.BroadcastOp) else None


def _repeat_rows(op: nn.BroadcastOp) -> RegisteredKernel | None:
    """For ``[rows, width]`` to ``[rows, repeats, width]``, where only ``repeats`` may be open."""
    given = {a: n for a, n in zip(op.axes.ints, shape_of(op.input), strict=True) if n != 1}
    repeated = [a for a, n in enumerate(op.shape) if a not in given and n != 1]
    if not repeated or list(given) != sorted(given):
        return None
    first, end = repeated[0], repeated[-1] + 1
    rows, repeats, width = map(product, (op.shape[:first], op.shape[first:end], op.shape[end:]))
    if any(first < axis < end for axis in given):
        return None
    if not (isinstance(rows, int) and isinstance(width, int) and rows * width):
        return None
    pieces, rest = divmod(bytes_of([width], op.dtype), BUFFER_ALIGNMENT)
    if rest:
        return None
    source = Template(Path(__file__).with_name("broadcast.hip").read_text()).substitute(
        rows=rows, pieces=pieces, row_elements=width, copies=_COPIES
    )
    grid = ceildiv(rows * pieces * ceildiv(repeats, _COPIES), _THREADS)
    return RegisteredKernel(op.name, "rocm", (op.dtype,), source, None, (grid,), _THREADS)
