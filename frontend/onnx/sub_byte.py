"""Integers of 4 and 2 bits, which only ``QuantizeLinear`` and ``DequantizeLinear`` take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from onnx import TensorProto

from ...core.dtypes import I8, U8, DType
from ...dialects.nn import Tensor
from ...dialects.nn.quantization import unpacked
from ...errors import UnsupportedError

READERS = ("QuantizeLinear", "DequantizeLinear", "GatherBlockQuantized", "Identity")


class SubByteType(NamedTuple):
    dtype: DType
    """The type that holds one in the graph."""
    bits: int


SUB_BYTE_TYPES: dict[int, SubByteType] = {
    TensorProto.INT4: SubByteType(I8, 4),
    TensorProto.UINT4: SubByteType(U8, 4),
    TensorProto.INT2: SubByteType(I8, 2),
    TensorProto.UINT2: SubByteType(U8, 2),
}


@dataclass(frozen=True, eq=False)
class SubByteTensor(Tensor):
    """A tensor of bytes that stands for one of fewer ``bits``."""

    bits: int

    @property
    def refusal(self) -> str:
        name = f"{'u' * (self.dtype == U8)}int{self.bits}"
        return f"the element type {name} is supported only as an input of DequantizeLinear"

    @staticmethod
    def of_packed(packed: Tensor, shape: Sequence[int], type: SubByteType) -> SubByteTensor:
        levels = unpacked(packed, type.bits, type.dtype).narrow(0, 0, prod(shape)).reshape(shape)
        return SubByteTensor(levels.graph, levels.value, type.bits)


def bits_of(x: Tensor | None) -> int | None:
    return x.bits if isinstance(x, SubByteTensor) else None


def refuse_sub_bytes(values: Iterable[object]) -> None:
    for x in values:
        if isinstance(x, SubByteTensor):
            raise UnsupportedError(x.refusal)
