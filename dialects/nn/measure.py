"""Extents that the data decide."""

from __future__ import annotations

from abc import ABC

from xdsl.dialects.func import FuncOp
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, traits_def
from xdsl.traits import HasParent

from ...core.dtypes import I64, DType
from ...core.index import as_atom
from ...core.shapes import Shape, format_shape
from ..common.syntax import IndicesAttr, KeywordOp, require
from ..common.types import decode_type, describe_type, is_tensor


class BindingOp(KeywordOp, ABC):
    """Gives symbolic dimensions their values, for all the operations after it."""

    names = prop_def(IndicesAttr)

    @property
    def bound(self) -> tuple[str, ...]:
        return tuple(map(str, self.names.data))

    def verify_sizes(self, shape: Shape, dtype: DType) -> None:
        names, atoms = self.names.data, list(map(as_atom, self.names.data))
        are_names = all(atom and atom.is_name for atom in atoms) and len(set(names)) == len(names)
        require(names and are_names, f"it needs distinct names, got {format_shape(names)}")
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
