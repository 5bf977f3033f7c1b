"""``arith``. xDSL's comparisons, ``select`` and casts take only scalars."""

from __future__ import annotations

from abc import ABC
from typing import Any, ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import I32, I64, AnyFloat, IndexType, IntegerAttr, IntegerType, i1, i32
from xdsl.ir import Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.printer import Printer
from xdsl.traits import HasCanonicalizationPatternsTrait, NoMemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException

from ..common.syntax import require
from ..common.xdsl_workarounds import TypeComparingOp
from . import forms
from .checks import MaskFor, element_of, mask_for, require_types, with_element
from .definition import amended, derive, extended_dialect, redefines

ATOMIC_KINDS = (
    *("addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins", "minu", "mulf"),
    *("muli", "ori", "andi", "maxnumf", "minnumf"),
)
"""``memref.atomic_rmw`` and the reductions of ``affine.parallel`` store positions in this list."""

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")

FASTMATH = "(`fastmath` `` $fastmath^)?"
NO_FASTMATH = arith.FastMathFlagsAttr("none")


def require_atomic_kind(number: int, type: Any) -> None:
    require(0 <= number < len(ATOMIC_KINDS), f"there is no reduction number {number}")
    kind, is_float = ATOMIC_KINDS[number], isinstance(element_of(type), AnyFloat)
    require(kind == "assign" or kind.endswith("f") == is_float, f"{kind} does not apply to {type}")


class _CompareScalarWithItself(RewritePattern):
    """xDSL's pattern gives a scalar, whatever the operands' shape."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.results[0].type == i1:
            for pattern in arith.CmpiHasCanonicalizationPatterns.get_canonicalization_patterns():
                pattern.match_and_rewrite(op, rewriter)


class _CmpiPatterns(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_CompareScalarWithItself(),)


class _Comparison(IRDLOperation, ABC):
    predicate = prop_def(IntegerAttr[I64])
    result = result_def(MaskFor("T"))

    def verify_(self) -> None:
        directive: Any = self.custom_directives[0]
        number = self.predicate.value.data
        require(0 <= number < len(directive.KEYWORDS), f"there is no predicate number {number}")


@redefines(arith.CmpiOp)
class CmpiOp(_Comparison):
    T: ClassVar = VarConstraint("T", arith.signlessIntegerLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    traits = traits_def(Pure(), _CmpiPatterns())
    custom_directives = (forms.numbered_keyword("Predicate", arith.CMPI_COMPARISON_OPERATIONS),)
    assembly_format = "custom<Predicate>($predicate) `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


@redefines(arith.CmpfOp)
class CmpfOp(_Comparison):
    T: ClassVar = VarConstraint("T", arith.floatingPointLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    fastmath = prop_def(arith.FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())
    custom_directives = (forms.numbered_keyword("Predicate", arith.CMPF_COMPARISON_OPERATIONS),)
    assembly_format = (
        f"custom<Predicate>($predicate) `,` $lhs `,` $rhs {FASTMATH} attr-dict `:` type($lhs)"
    )


@redefines(arith.SelectOp)
class SelectOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = arith.SelectOp.traits

    def verify_(self) -> None:
        if self.cond.type != i1:
            require_types("the condition", [self.cond.type], [mask_for(self.result.type)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, operands = parser.pos, forms.parse_operands(parser)
        attributes, (*mask, type) = parser.parse_optional_attr_dict(), forms.parse_types(parser)
        values = parser.resolve_operands(operands, [*(mask or [i1]), type, type], position)
        return cls.create(operands=values, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        forms.print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)
        forms.print_types(printer, self.operands[self.cond.type == i1 : 2])


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


_TYPES = "attr-dict `:` type($input) `to` type($result)"


class _Cast(IRDLOperation, ABC):
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        if with_element(source, element_of(target)) != target:
            raise VerifyException(f"{source} and {target} differ in shape")
        _, _, rule, holds = _CASTS[self.name.removeprefix("arith.")]
        if not holds(element_of(source), element_of(target)):
            raise VerifyException(f"it casts {rule}, not {source} to {target}")


@irdl_op_definition
class _PlainCast(_Cast):
    name = "cast"
    assembly_format = f"$input {_TYPES}"


@irdl_op_definition
class _ExtF(_Cast):
    name = "extf"
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    assembly_format = f"$input {FASTMATH} {_TYPES}"


@irdl_op_definition
class _TruncF(_Cast):
    name = "truncf"
    roundingmode = opt_prop_def(IntegerAttr[I32])
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    custom_directives = (forms.numbered_keyword("Rounding", ROUNDING_MODES, i32),)
    assembly_format = f"$input custom<Rounding>($roundingmode) {FASTMATH} {_TYPES}"

    def verify_(self) -> None:
        super().verify_()
        number = 0 if self.roundingmode is None else self.roundingmode.value.data
        require(0 <= number < len(ROUNDING_MODES), f"there is no rounding mode number {number}")


@irdl_op_definition
class _TruncI(_Cast):
    name = "trunci"
    overflowFlags = prop_def(arith.IntegerOverflowAttr, arith.IntegerOverflowAttr("none"))
    assembly_format = f"$input (`overflow` `` $overflowFlags^)? {_TYPES}"


def _between(source: Any, target: Any) -> Any:
    return lambda a, b: isinstance(a, source) and isinstance(b, target)


def _widens(kind: Any) -> Any:
    return lambda a, b: _between(kind, kind)(a, b) and a.bitwidth < b.bitwidth


def _narrows(kind: Any) -> Any:
    return lambda a, b: _widens(kind)(b, a)


def _with_index(a: Any, b: Any) -> bool:
    return {type(a), type(b)} == {IndexType, IntegerType}


_TO_INTEGER = "a float to an integer", _between(AnyFloat, IntegerType)
_TO_FLOAT = "an integer to a float", _between(IntegerType, AnyFloat)
_TO_WIDER = "an integer to a wider one", _widens(IntegerType)
_INDEX = "between index and an integer", _with_index

_CASTS: dict[str, tuple[type[_Cast], type | None, str, Any]] = {
    "extf": (_ExtF, arith.ExtFOp, "a float to a wider one", _widens(AnyFloat)),
    "extsi": (_PlainCast, arith.ExtSIOp, *_TO_WIDER),
    "extui": (_PlainCast, arith.ExtUIOp, *_TO_WIDER),
    "fptosi": (_PlainCast, arith.FPToSIOp, *_TO_INTEGER),
    "fptoui": (_PlainCast, arith.FPToUIOp, *_TO_INTEGER),
    "index_cast": (_PlainCast, arith.IndexCastOp, *_INDEX),
    "index_castui": (_PlainCast, None, *_INDEX),
    "sitofp": (_PlainCast, arith.SIToFPOp, *_TO_FLOAT),
    "truncf": (_TruncF, arith.TruncFOp, "a float to a narrower one", _narrows(AnyFloat)),
    "trunci": (_TruncI, arith.TruncIOp, "an integer to a narrower one", _narrows(IntegerType)),
    "uitofp": (_PlainCast, arith.UIToFPOp, *_TO_FLOAT),
}
"""The definition, xDSL's class, the rule, and its test on the two element types."""

ARITH = extended_dialect(
    arith.Arith,
    globals(),
    [
        amended(arith.BitcastOp),
        amended(arith.RemUIOp, NoMemoryEffect()),
        *(
            derive(f"arith.{name}", kind, *filter(None, [base]), TypeComparingOp)
            for name, (kind, base, _, _) in _CASTS.items()
        ),
    ],
)
