"""The ``plan`` dialect: the host program, as launches of kernels on buffers."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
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
from .inline import InlineOp
from .kernels import (
    CallOp,
    HandWrittenOp,
    OutlinedOp,
    RoutineOp,
    argument_shape,
    is_loop_kernel,
    tied_results,
)
from .order import commands, walk
from .work import AllReduceOp, BarrierOp, CopyOp, FillOp, KernelWorkOp, LaunchOp, SetupOp, WorkOp

PLAN = Dialect("plan", operations_in(globals()), [BufferType])
