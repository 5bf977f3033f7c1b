"""The ``plan`` dialect: the host program, as launches of kernels on buffers."""

from xdsl.ir import Dialect

from .buffers import (
    AllocOp,
    BindOp,
    BufferType,
    OutputOp,
    ResultOp,
    StateOp,
    ViewOp,
    buffer_like,
    bytes_of,
    is_fixed,
    layout_of,
    locate,
)
from .kernels import CallOp, HandWrittenOp, find_kernel
from .work import BarrierOp, CopyOp, FillOp, KernelWorkOp, LaunchOp, SetupOp, WorkOp, steps

__all__ = [
    "PLAN",
    "AllocOp",
    "BarrierOp",
    "BindOp",
    "BufferType",
    "CallOp",
    "CopyOp",
    "FillOp",
    "HandWrittenOp",
    "KernelWorkOp",
    "LaunchOp",
    "OutputOp",
    "ResultOp",
    "SetupOp",
    "StateOp",
    "ViewOp",
    "WorkOp",
    "buffer_like",
    "bytes_of",
    "find_kernel",
    "is_fixed",
    "layout_of",
    "locate",
    "steps",
]

PLAN = Dialect(
    "plan",
    [
        *(BindOp, AllocOp, StateOp, OutputOp, ResultOp, ViewOp),
        *(LaunchOp, SetupOp, CopyOp, FillOp, BarrierOp),
        *(HandWrittenOp, CallOp),
    ],
    [BufferType],
)
