"""The ``simt`` dialect: the program of one thread of a GPU, and the schedules that lead to it."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
from .ops import (
    AllocOp,
    BarrierOp,
    BlockOp,
    CommitOp,
    CopyAsyncOp,
    ExitOp,
    HasFailedOp,
    IndexOp,
    KernelOp,
    LoadMatricesOp,
    LoadOp,
    MathOp,
    MmaOp,
    PackOp,
    PointerOp,
    ReportOp,
    SharedOp,
    ShuffleOp,
    StoreOp,
    ThreadOp,
    WaitOp,
)
from .schedule import ScheduleAttr

SIMT = Dialect("simt", operations_in(globals()), [ScheduleAttr])
