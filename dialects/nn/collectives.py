"""Operations that every replica of a model takes part in."""

from __future__ import annotations

from xdsl.irdl import irdl_op_definition, traits_def, var_operand_def, var_result_def
from xdsl.traits import Pure

from ...core.dtypes import F32, F64
from ..common.syntax import KeywordOp, require
from ..common.types import dtype_of, is_tensor


@irdl_op_definition
class AllReduceOp(KeywordOp):
    """The mean of each operand over all the ranks. The operands travel as one message."""

    name = "nn.all_reduce"
    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(all(map(is_tensor, self.inputs)), "the operands must be tensors")
        dtypes = set(map(dtype_of, self.inputs))
        require(dtypes in ({F32}, {F64}), "the operands must be all f32 or all f64")
        same_types = tuple(self.operand_types) == tuple(self.result_types)
        require(same_types, "the results must have the operands' types")
