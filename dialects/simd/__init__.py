"""The ``simd`` dialect: what a CPU's loops need beyond the upstream dialects."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
from .ops import (
    AllocaOp,
    AllocOp,
    AnyOp,
    AssertOp,
    CallOp,
    CheckOp,
    CompareOp,
    ConvertOp,
    DotPairsOp,
    ExtentOp,
    FreeOp,
    FuncOp,
    InvokeOp,
    KernelOp,
    LanesOp,
    LdexpOp,
    LoadOp,
    MulAddOp,
    ParallelOp,
    PrefetchOp,
    PrintOp,
    RemOp,
    ReturnOp,
    ScratchOp,
    SdotOp,
    SelectOp,
    StoreOp,
    UsdotOp,
)

SIMD = Dialect("simd", operations_in(globals()))
