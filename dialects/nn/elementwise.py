"""Functions of each element, on tensors of one shape or, inside a kernel, on scalars."""

from __future__ import annotations

from abc import ABC
from typing import ClassVar, TypeVar

from xdsl.irdl import irdl_op_definition, var_operand_def
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import BOOL, DType
from ..common.scalar import FUNCTIONS, ScalarFunction
from ..common.syntax import require
from ..common.types import describe, dtype_of, is_tensor, shape_of
from .base import ValueOp
from .fusion import FusionKind

T = TypeVar("T")


class ElementwiseOp(ValueOp, ABC):
    """Nothing broadcasts implicitly: every operand has the shape of the result."""

    inputs = var_operand_def()
    FUSION: ClassVar[FusionKind] = FusionKind.ELEMENTWISE

    @property
    def function_name(self) -> str:
        return self.name.removeprefix("nn.")

    def require_operands(self, *dtypes: DType) -> None:
        require(len(self.operands) == len(dtypes), f"takes {len(dtypes)} operands")
        for value, dtype in zip(self.operands, dtypes, strict=True):
            same_kind = is_tensor(value) == is_tensor(self.result)
            if (shape_of(value), dtype_of(value)) != (self.shape, dtype) or not same_kind:
                operands = " and ".join(map(describe, self.operands))
                raise VerifyException(f"cannot give {describe(self.result)} from {operands}")


@irdl_op_definition
class CastOp(ElementwiseOp):
    """Converts to the result's element type. Floats saturate into integers; integers wrap."""

    name = "nn.cast"

    def verify_(self) -> None:
        self.require_operands(dtype_of(self.operands[0]) if self.operands else self.dtype)


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """The second operand where the first is true, and the third elsewhere."""

    name = "nn.select"

    def verify_(self) -> None:
        self.require_operands(BOOL, self.dtype, self.dtype)


@irdl_op_definition
class StopGradientOp(ElementwiseOp):
    """Its first operand, whose gradient is zero or goes to a second operand instead."""

    name = "nn.stop_gradient"

    def verify_(self) -> None:
        require(is_tensor(self.result), "it is defined on tensors only")
        self.require_operands(*[self.dtype] * (2 if len(self.operands) > 1 else 1))

    def decompose(self, x: T, *_: T) -> T:
        return x


class FunctionOp(ElementwiseOp, ABC):
    """One of the functions in ``scalar.FUNCTIONS``."""

    @property
    def function(self) -> ScalarFunction:
        return FUNCTIONS[self.function_name]

    def verify_(self) -> None:
        dtype = dtype_of(self.operands[0]) if self.operands else self.dtype
        self.require_operands(*[dtype] * self.function.arity)
        if not self.function.accepts(dtype):
            raise VerifyException(f"{self.function_name} is not defined on {dtype}")
        self.require_result(self.shape, BOOL if self.function.is_predicate else dtype)


def _define(name: str, function: ScalarFunction) -> type[FunctionOp]:
    """``erf`` gives ``ErfOp``."""
    members = {"name": f"nn.{name}", "__doc__": function.summary, "__module__": __package__}
    return irdl_op_definition(type(f"{name.title()}Op", (FunctionOp,), members))


FUNCTION_OPS = {name: _define(name, function) for name, function in FUNCTIONS.items()}
