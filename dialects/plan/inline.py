"""A kernel of ``te`` inside a loop kernel."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import NoTerminator

from ...core.dtypes import DType
from ...core.shapes import Shape
from .. import te
from ..common.syntax import IndicesAttr, require
from ..common.types import decode_type, describe_type, element_dtype, is_tensor
from ..nn.measure import require_names
from .kernels import OptionalResultsOp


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
        require_names(self.names.data)
        types = [*self.kernel.body.block.arg_types, *self.kernel.output_types]
        require(len(self.body.block.ops) == 1, "it must hold nothing but its kernel")
        count = len(types) + len(self.names.data)
        require(len(self.arguments) == count, f"it needs {count} operands")
        require(all(x.type == IndexType() for x in self.sizes.values()), "a size must be an index")
        for x, (shape, dtype) in zip(self.arguments, map(decode_type, types), strict=False):
            wanted = describe_type(shape, dtype)
            require(_fits(x.type, shape, dtype), f"its kernel takes {wanted}, got {x.type}")
        given = [x.type for x in self.outputs if is_tensor(x)]
        require(given == list(self.result_types), "each tensor among its outputs needs a result")


def _fits(type: Attribute, shape: Shape, dtype: DType) -> bool:
    if not isinstance(type, MemRefType | TensorType) or len(type.shape) != len(shape):
        return False
    pairs = zip(type.get_shape(), shape, strict=True)
    has_shape = all(a in (b, DYNAMIC_INDEX) for a, b in pairs if isinstance(b, int))
    return has_shape and element_dtype(type).name.lstrip("u") == dtype.name.lstrip("u")
