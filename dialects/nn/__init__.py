"""The ``nn`` dialect: a graph of operations on whole tensors."""

from typing import TYPE_CHECKING

from xdsl.ir import Dialect

from ..common.array_syntax import DataAttr
from ..common.syntax import IndexAttr, IndicesAttr, operations_in
from .attention import AttentionOp
from .base import TensorOp, ValueOp
from .blocks import BlockMatmulOp, PackLevelsOp
from .builder import Graph, Tensor
from .collectives import AllReduceOp
from .composites import CompositeOp, GeluOp, LayerNormOp, SoftmaxOp
from .constants import ConstantOp, ExtentsOp, IotaOp
from .control import ControlOp, IfOp, LoopOp
from .elementwise import FUNCTION_OPS, CastOp, ElementwiseOp, FunctionOp, SelectOp, StopGradientOp
from .measure import BindDimOp, BindingOp, MeasureOp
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
from .packed import (
    DotPairsOp,
    PairConvOp,
    PairMatmulOp,
    PairOp,
    SdotConvOp,
    SdotMatmulOp,
    SdotOp,
    UsdotConvOp,
    UsdotMatmulOp,
    UsdotOp,
)
from .quantization import DequantizeOp, QuantizationOp, QuantizeOp
from .reductions import (
    Contraction,
    Convolution,
    ConvOp,
    GenericReduceOp,
    MatmulOp,
    MixedConvOp,
    MixedMatmulOp,
    PoolOp,
    ReduceOp,
)
from .regions import GroupOp, InitOp, YieldOp
from .sequential import ArgsortOp, ScanOp, ScatterOp, SequentialOp, UpdateSliceOp
from .winograd import WinogradOp

__all__ = [
    "NN",
    "AllReduceOp",
    "ArgsortOp",
    "AttentionOp",
    "BindDimOp",
    "BindingOp",
    "BitcastOp",
    "BlockMatmulOp",
    "BroadcastOp",
    "CastOp",
    "CompositeOp",
    "ConcatOp",
    "ConstantOp",
    "Contraction",
    "ControlOp",
    "ConvOp",
    "Convolution",
    "DequantizeOp",
    "DotPairsOp",
    "ElementwiseOp",
    "ExtentsOp",
    "FunctionOp",
    "GatherOp",
    "GeluOp",
    "GenericReduceOp",
    "Graph",
    "GroupOp",
    "IfOp",
    "InitOp",
    "IotaOp",
    "LayerNormOp",
    "LoopOp",
    "MatmulOp",
    "MeasureOp",
    "MixedConvOp",
    "MixedMatmulOp",
    "PackLevelsOp",
    "PackOp",
    "PadOp",
    "PairConvOp",
    "PairMatmulOp",
    "PairOp",
    "PoolOp",
    "QuantizationOp",
    "QuantizeOp",
    "ReduceOp",
    "ReshapeOp",
    "ScanOp",
    "ScatterOp",
    "SdotConvOp",
    "SdotMatmulOp",
    "SdotOp",
    "SelectOp",
    "SequentialOp",
    "SliceOp",
    "SoftmaxOp",
    "StopGradientOp",
    "Tensor",
    "TensorOp",
    "TransposeOp",
    "UnpackOp",
    "UpdateSliceOp",
    "UsdotConvOp",
    "UsdotMatmulOp",
    "UsdotOp",
    "ValueOp",
    "WinogradOp",
    "YieldOp",
]

globals().update({op.__name__: op for op in FUNCTION_OPS.values()})
__all__ += [op.__name__ for op in FUNCTION_OPS.values()]  # pyright: ignore[reportUnsupportedDunderAll]

if TYPE_CHECKING:  # Those that passes name, since a type checker cannot see into the table.

    class AddOp(FunctionOp): ...

    class AndOp(FunctionOp): ...

    class DivOp(FunctionOp): ...

    class ErfOp(FunctionOp): ...

    class ExpOp(FunctionOp): ...

    class LeOp(FunctionOp): ...

    class MaxOp(FunctionOp): ...

    class MinOp(FunctionOp): ...

    class MulOp(FunctionOp): ...

    class NegOp(FunctionOp): ...

    class NotOp(FunctionOp): ...

    class OrOp(FunctionOp): ...

    class PowOp(FunctionOp): ...

    class SqrtOp(FunctionOp): ...

    class SubOp(FunctionOp): ...

    class TanhOp(FunctionOp): ...

    class XorOp(FunctionOp): ...


NN = Dialect("nn", operations_in(globals()), [DataAttr, IndexAttr, IndicesAttr])
