"""The ``simd`` dialect: what a CPU's loops need beyond the upstream dialects."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
from .ops import (
    AnyOp,
    CallOp,
    CheckOp,
    CompareOp,
    ConvertOp,
    DotPairsOp,
    ExtentOp,
    KernelOp,
    LanesOp,
    LoadOp,
    MulAddOp,
    PrefetchOp,
    RemOp,
    ScratchOp,
    SelectOp,
    StoreOp,
)

SIMD = Dialect("simd", operations_in(globals()))
