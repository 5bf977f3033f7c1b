"""Affine expressions as MLIR spells them. xDSL refuses products of symbols, and ``symbol()``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRToken

_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


class SemiAffineParser(AffineParser):
    """Shares the position of ``parser``. It turns ``a <= b`` into ``b >= a``, as MLIR does."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser._parser_state)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if binop.text in ("+", "-"):
            return super()._create_binop_expr(lhs, rhs, binop)
        if binop.text == "*" and (isinstance(lhs, AffineConstantExpr) or rhs.used_dims()):
            lhs, rhs = rhs, lhs
        if rhs.used_dims():
            reason = f"not affine: '{binop.text}' needs a constant or a symbol on its right"
            self.raise_error(reason, binop.span)
        if not isinstance(rhs, AffineConstantExpr):
            return AffineBinaryOpExpr(_KINDS[binop.text], lhs, rhs)
        if binop.text != "*" and rhs.value <= 0:
            self.raise_error(f"'{binop.text}' needs a positive divisor, got {rhs}", binop.span)
        return super()._create_binop_expr(lhs, rhs, binop)

    def _parse_affine_constraint(self, parse_optional_bare_id: Any) -> AffineConstraintExpr:
        parsed = super()._parse_affine_constraint(parse_optional_bare_id)
        if parsed.kind is not AffineConstraintKind.le:
            return parsed
        return AffineConstraintExpr(AffineConstraintKind.ge, parsed.rhs, parsed.lhs)


class SubscriptParser(SemiAffineParser):
    """Parses expressions such as ``%i + symbol(%n)``, and collects the values that they name."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser)
        self._parser = parser
        self._dimensions: dict[SSAValue, int] = {}
        self._symbols: dict[SSAValue, int] = {}

    def parse_expression(self) -> AffineExpr:
        return self._parse_affine_expr(self._parse_optional_value)

    def map_of(self, results: Sequence[AffineExpr]) -> tuple[AffineMap, list[SSAValue]]:
        counts = len(self._dimensions), len(self._symbols)
        return AffineMap(*counts, tuple(results)), [*self._dimensions, *self._symbols]

    def _parse_optional_value(self) -> AffineExpr | None:
        if self.parse_optional_keyword("symbol"):
            with self.in_parens():
                value = self._parser.parse_operand(IndexType())
            return AffineExpr.symbol(self._symbols.setdefault(value, len(self._symbols)))
        if (value := self._parser.parse_optional_operand(IndexType())) is None:
            return None
        return AffineExpr.dimension(self._dimensions.setdefault(value, len(self._dimensions)))


def print_expression(
    printer: Printer,
    expression: AffineExpr,
    operands: Sequence[SSAValue] | None = None,
    dimensions: int = 0,
) -> None:
    """Names ``operands``, of which the first ``dimensions`` are no symbols, or else d0 and s0."""

    def write(x: AffineExpr | str, is_factor: bool = False) -> None:
        match x:
            case AffineDimExpr() if operands is not None:
                printer.print_operand(operands[x.position])
            case AffineSymExpr() if operands is not None:
                with printer.delimited("symbol(", ")"):
                    printer.print_operand(operands[dimensions + x.position])
            case AffineBinaryOpExpr() if is_factor:
                with printer.in_parens():
                    write(x)
            case AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, rhs):
                subtrahend = _negated(rhs)
                write(lhs)
                write(" + " if subtrahend is None else " - ")
                term = rhs if subtrahend is None else subtrahend
                write(term, getattr(term, "kind", None) is AffineBinaryOpKind.Add)
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(-1)):
                write("-")
                write(lhs, True)
            case AffineBinaryOpExpr(kind, lhs, rhs):
                write(lhs, True)
                write(f" {kind.get_token()} ")
                write(rhs, True)
            case _:
                printer.print_string(str(x))

    write(expression)


def _negated(term: AffineExpr) -> AffineExpr | None:
    """If it has a minus sign to lose."""
    match term:
        case AffineConstantExpr(value) if value < 0:
            return -term
        case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(by)) if by < 0:
            return lhs if by == -1 else AffineBinaryOpExpr(term.kind, lhs, AffineConstantExpr(-by))
    return None


def print_map_or_set(printer: Printer, affine: AffineMap | AffineSet) -> None:
    """``affine_map<(d0)[s0] -> (d0 - s0)>``, where xDSL has ``((d0 + (s0 * -1)))``."""

    def print_constraint(constraint: AffineConstraintExpr) -> None:
        print_expression(printer, constraint.lhs)
        printer.print_string(f" {constraint.kind.value} ")
        print_expression(printer, constraint.rhs)

    dimensions = ", ".join(f"d{n}" for n in range(affine.num_dims))
    symbols = ", ".join(f"s{n}" for n in range(affine.num_symbols))
    space = f"({dimensions})[{symbols}]" if symbols else f"({dimensions})"
    if isinstance(affine, AffineMap):
        with printer.delimited(f"affine_map<{space} -> (", ")>"):
            printer.print_list(affine.results, lambda x: print_expression(printer, x))
    else:
        with printer.delimited(f"affine_set<{space} : (", ")>"):
            printer.print_list(affine.constraints, print_constraint)
