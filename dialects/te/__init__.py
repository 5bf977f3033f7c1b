"""The ``te`` dialect: kernels, as stages that each give an expression for a tensor's elements."""

from xdsl.ir import Dialect

from ..common.syntax import operations_in
from . import terms
from .compute import ComputeOp
from .nest import Nest, NestAttr
from .ops import (
    CallOp,
    ChooseOp,
    DynamicReduceOp,
    IfOp,
    IndexOp,
    KernelOp,
    LoadOp,
    ReduceOp,
    StageOp,
    YieldOp,
)
from .stage_graph import Stage, StageGraph, read_kernel, rewrite_kernel

__all__ = [
    "TE",
    "CallOp",
    "ChooseOp",
    "ComputeOp",
    "DynamicReduceOp",
    "IfOp",
    "IndexOp",
    "KernelOp",
    "LoadOp",
    "Nest",
    "NestAttr",
    "ReduceOp",
    "Stage",
    "StageGraph",
    "StageOp",
    "YieldOp",
    "read_kernel",
    "rewrite_kernel",
    "terms",
]

TE = Dialect("te", operations_in(globals()), [NestAttr])
