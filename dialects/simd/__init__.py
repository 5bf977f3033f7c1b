"""The ``simd`` dialect: what a CPU's loops need beyond the upstream dialects."""

from xdsl.ir import Dialect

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

__all__ = [
    "SIMD",
    "AnyOp",
    "CallOp",
    "CheckOp",
    "CompareOp",
    "ConvertOp",
    "DotPairsOp",
    "ExtentOp",
    "KernelOp",
    "LanesOp",
    "LoadOp",
    "MulAddOp",
    "PrefetchOp",
    "RemOp",
    "ScratchOp",
    "SelectOp",
    "StoreOp",
]

SIMD = Dialect("simd", [globals()[name] for name in __all__ if name.endswith("Op")])
