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
    VariableOp,
    ViewOp,
    buffer_like,
    bytes_of,
    is_fixed,
    layout_of,
    memory_of,
)
from .control import BreakUnlessOp, CommitOp, ControlOp, IfOp, LoopOp, MeasureOp
from .kernels import CallOp, HandWrittenOp, OutlinedOp, RoutineOp
from .order import commands, walk
from .work import AllReduceOp, BarrierOp, CopyOp, FillOp, KernelWorkOp, LaunchOp, SetupOp, WorkOp

__all__ = [
    "PLAN",
    "AllReduceOp",
    "AllocOp",
    "BarrierOp",
    "BindOp",
    "BreakUnlessOp",
    "BufferType",
    "CallOp",
    "CommitOp",
    "ControlOp",
    "CopyOp",
    "FillOp",
    "HandWrittenOp",
    "IfOp",
    "KernelWorkOp",
    "LaunchOp",
    "LoopOp",
    "MeasureOp",
    "OutlinedOp",
    "OutputOp",
    "ResultOp",
    "RoutineOp",
    "SetupOp",
    "SlotOp",
    "StateOp",
    "VariableOp",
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
        *(BindOp, AllocOp, StateOp, VariableOp, OutputOp, ResultOp, ViewOp, SlotOp),
        *(LaunchOp, SetupOp, CopyOp, FillOp, AllReduceOp, BarrierOp),
        *(LoopOp, BreakUnlessOp, IfOp, MeasureOp, CommitOp),
        *(HandWrittenOp, RoutineOp, CallOp),
    ],
    [BufferType],
)
