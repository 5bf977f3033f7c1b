"""The ``simt`` dialect: the program of one thread of a GPU, and the schedules that lead to it."""

from xdsl.ir import Dialect

from .ops import (
    AllocOp,
    BarrierOp,
    BlockOp,
    CommitOp,
    CopyAsyncOp,
    IndexOp,
    KernelOp,
    LoadMatricesOp,
    LoadOp,
    MmaOp,
    ReportOp,
    ShuffleOp,
    StoreOp,
    ThreadOp,
    WaitOp,
)
from .schedule import ScheduleAttr

__all__ = [
    "SIMT",
    "AllocOp",
    "BarrierOp",
    "BlockOp",
    "CommitOp",
    "CopyAsyncOp",
    "IndexOp",
    "KernelOp",
    "LoadMatricesOp",
    "LoadOp",
    "MmaOp",
    "ReportOp",
    "ScheduleAttr",
    "ShuffleOp",
    "StoreOp",
    "ThreadOp",
    "WaitOp",
]

SIMT = Dialect("simt", [globals()[name] for name in __all__ if name.endswith("Op")], [ScheduleAttr])
