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


@irdl_op_definition
class NegOp(FunctionOp):
    """-x."""

    name = "nn.neg"


@irdl_op_definition
class AbsOp(FunctionOp):
    """The magnitude of x."""

    name = "nn.abs"


@irdl_op_definition
class NotOp(FunctionOp):
    """Every bit inverted."""

    name = "nn.not"


@irdl_op_definition
class SqrtOp(FunctionOp):
    """The square root."""

    name = "nn.sqrt"


@irdl_op_definition
class FloorOp(FunctionOp):
    """Rounds down."""

    name = "nn.floor"


@irdl_op_definition
class CeilOp(FunctionOp):
    """Rounds up."""

    name = "nn.ceil"


@irdl_op_definition
class RoundOp(FunctionOp):
    """Rounds to the nearest integer, and halves to even."""

    name = "nn.round"


@irdl_op_definition
class ExpOp(FunctionOp):
    """e to the power x."""

    name = "nn.exp"


@irdl_op_definition
class LogOp(FunctionOp):
    """The natural logarithm."""

    name = "nn.log"


@irdl_op_definition
class TanhOp(FunctionOp):
    """The hyperbolic tangent."""

    name = "nn.tanh"


@irdl_op_definition
class ErfOp(FunctionOp):
    """The error function."""

    name = "nn.erf"


@irdl_op_definition
class SinOp(FunctionOp):
    """The sine."""

    name = "nn.sin"


@irdl_op_definition
class CosOp(FunctionOp):
    """The cosine."""

    name = "nn.cos"


@irdl_op_definition
class AddOp(FunctionOp):
    """a + b. Integers wrap."""

    name = "nn.add"


@irdl_op_definition
class SubOp(FunctionOp):
    """a - b. Integers wrap."""

    name = "nn.sub"


@irdl_op_definition
class MulOp(FunctionOp):
    """a * b. Integers wrap."""

    name = "nn.mul"


@irdl_op_definition
class DivOp(FunctionOp):
    """a / b. Integers round towards zero, and give 0 when b is 0."""

    name = "nn.div"


@irdl_op_definition
class RemOp(FunctionOp):
    """The remainder, with the sign of a. Integers give 0 when b is 0."""

    name = "nn.rem"


@irdl_op_definition
class PowOp(FunctionOp):
    """a to the power b."""

    name = "nn.pow"


@irdl_op_definition
class MaxOp(FunctionOp):
    """The larger operand, or NaN if either is."""

    name = "nn.max"


@irdl_op_definition
class MinOp(FunctionOp):
    """The smaller operand, or NaN if either is."""

    name = "nn.min"


@irdl_op_definition
class AndOp(FunctionOp):
    """Bitwise and."""

    name = "nn.and"


@irdl_op_definition
class OrOp(FunctionOp):
    """Bitwise or."""

    name = "nn.or"


@irdl_op_definition
class XorOp(FunctionOp):
    """Bitwise exclusive or."""

    name = "nn.xor"


@irdl_op_definition
class EqOp(FunctionOp):
    """a == b."""

    name = "nn.eq"


@irdl_op_definition
class LtOp(FunctionOp):
    """a < b."""

    name = "nn.lt"


@irdl_op_definition
class LeOp(FunctionOp):
    """a <= b."""

    name = "nn.le"


FUNCTION_OPS = {op.name.removeprefix("nn."): op for op in FunctionOp.__subclasses__()}
