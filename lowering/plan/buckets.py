"""Lays the operands of an all-reduce end to end, so that one message carries them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.index import Index
from ...dialects import nn, plan, te
from ...dialects.common.types import dtype_of
from ...runtime.system.memory import aligned


def lower_all_reduce(
    op: nn.AllReduceOp, buffers: Sequence[SSAValue], emit: Callable[[Operation], Operation]
) -> list[SSAValue]:
    """The buffers of its results. Kernels write straight into the bucket where they can."""
    dtype, block = dtype_of(op.inputs[0]), op.parent_block()
    assert block is not None
    offsets: list[Index] = [0, *accumulate(aligned(plan.bytes_of(x)) for x in buffers)]
    bucket = plan.AllocOp.of([], plan.BufferType(((offsets[-1] // dtype.itemsize,), dtype)))
    Rewriter.insert_op(bucket, InsertPoint.at_start(block))
    parts = []
    for tensor, buffer, offset in zip(op.inputs, buffers, offsets, strict=False):
        part = emit(plan.ViewOp.of([bucket.buffer], buffer.type, offset=offset)).results[0]
        memory = plan.memory_of(buffer)
        if isinstance(memory.owner, plan.AllocOp) and _is_made_only_for_it(tensor):
            view = plan.ViewOp.of([bucket.buffer], memory.type, offset=offset)
            Rewriter.replace_op(memory.owner, view)
        else:
            emit(plan.CopyOp.of([buffer, part]))
        parts.append(part)
    emit(plan.AllReduceOp.of([bucket.buffer]))
    return parts


def _is_made_only_for_it(tensor: SSAValue) -> bool:
    while tensor.has_one_use() and isinstance(tensor.owner, nn.ReshapeOp):
        tensor = tensor.owner.input
    return tensor.has_one_use() and isinstance(tensor.owner, te.CallOp)
