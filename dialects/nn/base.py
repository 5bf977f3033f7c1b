"""What the operations of ``nn`` have in common."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.irdl import result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import DType
from ...core.index import Index, is_nonnegative
from ...core.shapes import Shape, format_shape
from ..common.syntax import KeywordOp, require
from ..common.types import describe, describe_type, dtype_of, is_tensor, shape_of
from ..common.xdsl_workarounds import result_of
from .fusion import FusableProducers, FusionKind, IndexingMap


class ValueOp(KeywordOp, ABC):
    """A pure operation with one result."""

    result = result_def()
    traits = traits_def(Pure())
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE

    @property
    def fusion_kind(self) -> FusionKind:
        """``FUSION``, unless an operation's operands or properties decide it."""
        return self.FUSION

    def indexing_map(self, operand: int) -> IndexingMap:
        """By default any element may be read, so the operand is in memory or a view of it."""
        return IndexingMap(fusable=FusableProducers.VIEWS)

    @property
    def shape(self) -> Shape:
        return shape_of(result_of(self))

    @property
    def dtype(self) -> DType:
        return dtype_of(result_of(self))

    def require_result(self, shape: Sequence[Index], dtype: DType) -> None:
        if (self.shape, self.dtype) != (tuple(shape), dtype):
            raise VerifyException(
                f"the result must be {describe_type(shape, dtype)}, got {describe(self.result)}"
            )


class TensorOp(ValueOp, ABC):
    """An operation that only whole tensors have."""

    def verify_(self) -> None:
        for value in (*self.operands, self.result):
            require(is_tensor(value), "operands and results must be tensors")
        self.verify_shapes()

    def verify_shapes(self) -> None:
        raise NotImplementedError

    def describe_operands(self) -> str:
        return " and ".join(map(describe, self.operands))


def provably_differ(a: Index, b: Index) -> bool:
    """Symbolic extents that only may differ are left to the module's guards."""
    return is_nonnegative(a - b - 1) or is_nonnegative(b - a - 1)


def require_axes(axes: Sequence[int], rank: int) -> None:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < rank for axis in axes):
        raise VerifyException(f"axes must increase and be below {rank}, got {format_shape(axes)}")


def require_per_axis(rank: int, **lists: Sequence[Index]) -> None:
    for name, values in lists.items():
        require(len(values) == rank, f"{name} needs {rank} entries, got {format_shape(values)}")
