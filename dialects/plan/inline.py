"""What lets tensors of ``nn`` and kernels of ``te`` stand inside a loop kernel."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import NoTerminator

from ...core.index import Index, as_atom
from .. import te
from ..common.syntax import IndexAttr, IndicesAttr, KeywordOp, require
from ..common.types import decode_type, describe_type, element_dtype, is_tensor
from .kernels import OptionalResultsOp


def _require_names(names: Sequence[Index]) -> None:
    are_names = all((atom := as_atom(x)) and atom.is_name for x in names)
    require(are_names and len(set(names)) == len(names), "it needs distinct names")


@irdl_op_definition
class BindDimOp(KeywordOp):
    """``plan.bind_dim %size symbol rows``: a symbolic dimension, for the rest of its block.

    A loop may give it another value at each step, as for the rows of a tile. That is never negative.
    """

    name = "plan.bind_dim"
    size = operand_def(IndexType)
    symbol = prop_def(IndexAttr)

    @property
    def bound(self) -> str:
        return str(self.symbol.data)

    def verify_(self) -> None:
        _require_names([self.symbol.data])


def names_bound_in(op: Operation) -> set[str]:
    return {x.bound for x in op.walk() if isinstance(x, BindDimOp)}


@irdl_op_definition
class InlineOp(OptionalResultsOp):
    """Runs the ``te.kernel`` that it holds, as a part of the loop kernel around it.

    It takes the kernel's inputs, then its outputs, and then a size for each of ``names``. A memref
    may have any strides, and must have the extents that the kernel gives it. An output may be the
    very memref of an input, if each element is read only for the one that replaces it. An output
    that is a tensor gives a result instead.
    """

    name = "plan.inline"
    arguments = var_operand_def()
    names = prop_def(IndicesAttr)
    body = region_def("single_block")
    values = var_result_def(TensorType)
    traits = traits_def(NoTerminator())

    @property
    def kernel(self) -> te.KernelOp:
        kernel = self.body.block.first_op
        require(isinstance(kernel, te.KernelOp), "it must hold a te.kernel")
        assert isinstance(kernel, te.KernelOp)
        return kernel

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.arguments[: len(self.kernel.body.block.args)]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.arguments[len(self.inputs) : len(self.arguments) - len(self.names.data)]

    @property
    def sizes(self) -> dict[str, SSAValue]:
        given = self.arguments[len(self.arguments) - len(self.names.data) :]
        return dict(zip(map(str, self.names.data), given, strict=True))

    def verify_(self) -> None:
        _require_names(self.names.data)
        types = [*self.kernel.body.block.arg_types, *self.kernel.output_types]
        require(len(self.body.block.ops) == 1, "it must hold nothing but its kernel")
        count = len(types) + len(self.names.data)
        require(len(self.arguments) == count, f"it needs {count} operands")
        require(all(x.type == IndexType() for x in self.sizes.values()), "a size must be an index")
        for x, (shape, dtype) in zip(self.arguments, map(decode_type, types), strict=False):
            sizes = x.type.get_shape() if isinstance(x.type, MemRefType | TensorType) else None
            pairs = zip(sizes or (), shape, strict=False)
            fits = sizes is not None and len(sizes) == len(shape)
            fits = fits and all(
                DYNAMIC_INDEX == a or a == b or not isinstance(b, int) for a, b in pairs
            )
            fits = fits and element_dtype(x.type).name.lstrip("u") == dtype.name.lstrip("u")
            require(fits, f"its kernel takes {describe_type(shape, dtype)}, got {x.type}")
        given = [x.type for x in self.outputs if is_tensor(x)]
        require(given == list(self.result_types), "each tensor among its outputs needs a result")
