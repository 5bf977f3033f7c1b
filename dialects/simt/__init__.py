"""The ``simt`` dialect: the program of one thread of a GPU, and the schedules that lead to it."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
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

SIMT = Dialect("simt", operations_in(globals()), [ScheduleAttr])
