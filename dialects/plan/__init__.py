"""The ``plan`` dialect: the host program, as launches of kernels on buffers."""

from xdsl.ir import Dialect

from .buffers import (
    AllocOp,
    BindOp,
    BufferType,
    OutputOp,
    ResultOp,
    SlotOp,
    StateOp,
    ViewOp,
    buffer_like,
    bytes_of,
    is_fixed,
    layout_of,
    memory_of,
)
from .control import BreakUnlessOp, ControlOp, IfOp, LoopOp
from .kernels import CallOp, HandWrittenOp, OutlinedOp, RoutineOp
from .order import commands, walk
from .work import BarrierOp, CopyOp, FillOp, KernelWorkOp, LaunchOp, SetupOp, WorkOp

__all__ = [
    "PLAN",
    "AllocOp",
    "BarrierOp",
    "BindOp",
    "BreakUnlessOp",
    "BufferType",
    "CallOp",
    "ControlOp",
    "CopyOp",
    "FillOp",
    "HandWrittenOp",
    "IfOp",
    "KernelWorkOp",
    "LaunchOp",
    "LoopOp",
    "OutlinedOp",
    "OutputOp",
    "ResultOp",
    "RoutineOp",
    "SetupOp",
    "SlotOp",
    "StateOp",
    "ViewOp",
    "WorkOp",
    "buffer_like",
    "bytes_of",
    "commands",
    "is_fixed",
    "layout_of",
    "memory_of",
    "walk",
]

PLAN = Dialect(
    "plan",
    [
        *(BindOp, AllocOp, StateOp, OutputOp, ResultOp, ViewOp, SlotOp),
        *(LaunchOp, SetupOp, CopyOp, FillOp, BarrierOp),
        *(LoopOp, BreakUnlessOp, IfOp),
        *(HandWrittenOp, RoutineOp, CallOp),
    ],
    [BufferType],
)
