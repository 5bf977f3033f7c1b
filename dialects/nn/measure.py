"""Extents that the data decide."""

from __future__ import annotations

from abc import ABC

from xdsl.dialects.builtin import IndexType
from xdsl.dialects.func import FuncOp
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, traits_def
from xdsl.traits import HasParent

from ...core.dtypes import I64, DType
from ...core.index import as_atom
from ...core.shapes import Shape, format_shape
from ..common.syntax import IndexAttr, IndicesAttr, KeywordOp, require
from ..common.types import decode_type, describe_type, is_tensor


def require_names(names: Shape) -> None:
    are_names = all((atom := as_atom(x)) and atom.is_name for x in names)
    are_distinct = len(set(names)) == len(names)
    require(are_names and are_distinct, f"it needs distinct names, got {format_shape(names)}")


class BindingOp(KeywordOp, ABC):
    """Gives symbolic dimensions their values, for all the operations after it."""

    names = prop_def(IndicesAttr)

    @property
    def bound(self) -> tuple[str, ...]:
        return tuple(map(str, self.names.data))

    def verify_sizes(self, shape: Shape, dtype: DType) -> None:
        require(names := self.names.data, "it needs distinct names, got []")
        require_names(names)
        wanted, got = describe_type([len(names)], I64), describe_type(shape, dtype)
        require(wanted == got, f"the sizes must be {wanted}, got {got}")


@irdl_op_definition
class MeasureOp(BindingOp):
    """``nn.measure %sizes names [n, m]``. A negative size fails the call.

    It has no result, since what depends on it is any type or property with one of its names.
    """

    name = "nn.measure"
    sizes = operand_def()
    traits = traits_def(HasParent(FuncOp))

    def verify_(self) -> None:
        require(is_tensor(self.sizes), "the sizes must be a tensor")
        self.verify_sizes(*decode_type(self.sizes.type))


@irdl_op_definition
class BindDimOp(KeywordOp):
    """``nn.bind_dim %size symbol rows``: a symbolic dimension, for the rest of its block.

    It stands among upstream's loops, which may give it another value at each step, as for the rows
    of a tile. The size is never negative.
    """

    name = "nn.bind_dim"
    size = operand_def(IndexType)
    symbol = prop_def(IndexAttr)

    @property
    def bound(self) -> str:
        return str(self.symbol.data)

    def verify_(self) -> None:
        require_names((self.symbol.data,))
