"""``math``, with the functions that xDSL lacks."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects import arith, math
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from .arith import FASTMATH, NO_FASTMATH
from .checks import MaskFor
from .definition import derive, extended_dialect


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"
    traits = traits_def(Pure())


@irdl_op_definition
class _Classification(IRDLOperation):
    name = "classification"
    T: ClassVar = VarConstraint("T", math.floatingPointLike)
    operand = operand_def(T)
    result = result_def(MaskFor("T"))
    fastmath = prop_def(arith.FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())
    assembly_format = f"$operand {FASTMATH} attr-dict `:` type($operand)"


MATH = extended_dialect(
    math.Math,
    globals(),
    [derive(f"math.is{name}", _Classification) for name in ("finite", "inf", "nan", "normal")],
)
