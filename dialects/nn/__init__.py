"""The ``nn`` dialect: a graph of operations on whole tensors."""

from xdsl.ir import Dialect, Operation

from ..common.array_syntax import DataAttr
from ..common.syntax import IndexAttr, IndicesAttr
from .base import TensorOp, ValueOp
from .builder import Graph, Tensor
from .collectives import AllReduceOp
from .composites import CompositeOp, GeluOp, LayerNormOp, SoftmaxOp
from .constants import ConstantOp, ExtentsOp, IotaOp
from .control import ControlOp, IfOp, LoopOp
from .elementwise import (
    AbsOp,
    AddOp,
    AndOp,
    CastOp,
    CeilOp,
    CosOp,
    DivOp,
    ElementwiseOp,
    EqOp,
    ErfOp,
    ExpOp,
    FloorOp,
    FunctionOp,
    LeOp,
    LogOp,
    LtOp,
    MaxOp,
    MinOp,
    MulOp,
    NegOp,
    NotOp,
    OrOp,
    PowOp,
    RemOp,
    RoundOp,
    SelectOp,
    SinOp,
    SqrtOp,
    StopGradientOp,
    SubOp,
    TanhOp,
    XorOp,
)
from .measure import BindingOp, MeasureOp
from .movement import (
    BitcastOp,
    BroadcastOp,
    ConcatOp,
    GatherOp,
    PackOp,
    PadOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
    UnpackOp,
)
from .packed import DotPairsOp, PairConvOp, PairMatmulOp, PairOp
from .reductions import (
    Contraction,
    Convolution,
    ConvOp,
    MatmulOp,
    MixedConvOp,
    MixedMatmulOp,
    PoolOp,
    ReduceOp,
)
from .regions import GroupOp, InitOp, YieldOp
from .sequential import ArgsortOp, ScanOp, ScatterOp, SequentialOp
from .winograd import WinogradOp

__all__ = [
    "NN",
    "AbsOp",
    "AddOp",
    "AllReduceOp",
    "AndOp",
    "ArgsortOp",
    "BindingOp",
    "BitcastOp",
    "BroadcastOp",
    "CastOp",
    "CeilOp",
    "CompositeOp",
    "ConcatOp",
    "ConstantOp",
    "Contraction",
    "ControlOp",
    "ConvOp",
    "Convolution",
    "CosOp",
    "DivOp",
    "DotPairsOp",
    "ElementwiseOp",
    "EqOp",
    "ErfOp",
    "ExpOp",
    "ExtentsOp",
    "FloorOp",
    "FunctionOp",
    "GatherOp",
    "GeluOp",
    "Graph",
    "GroupOp",
    "IfOp",
    "InitOp",
    "IotaOp",
    "LayerNormOp",
    "LeOp",
    "LogOp",
    "LoopOp",
    "LtOp",
    "MatmulOp",
    "MaxOp",
    "MeasureOp",
    "MinOp",
    "MixedConvOp",
    "MixedMatmulOp",
    "MulOp",
    "NegOp",
    "NotOp",
    "OrOp",
    "PackOp",
    "PadOp",
    "PairConvOp",
    "PairMatmulOp",
    "PairOp",
    "PoolOp",
    "PowOp",
    "ReduceOp",
    "RemOp",
    "ReshapeOp",
    "RoundOp",
    "ScanOp",
    "ScatterOp",
    "SelectOp",
    "SequentialOp",
    "SinOp",
    "SliceOp",
    "SoftmaxOp",
    "SqrtOp",
    "StopGradientOp",
    "SubOp",
    "TanhOp",
    "Tensor",
    "TensorOp",
    "TransposeOp",
    "UnpackOp",
    "ValueOp",
    "WinogradOp",
    "XorOp",
    "YieldOp",
]

NN = Dialect(
    "nn",
    [
        op
        for op in list(globals().values())
        if isinstance(op, type) and issubclass(op, Operation) and "name" in vars(op)
    ],
    [DataAttr, IndexAttr, IndicesAttr],
)
