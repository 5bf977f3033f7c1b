"""Affine expressions of SSA values, in a canonical form.

Unlike an ``Index``, whose names are never negative, these assume nothing about their values.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
}
_KINDS = {
    "mul": AffineBinaryOpKind.Mul,
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "mod": AffineBinaryOpKind.Mod,
}


class Function(NamedTuple):
    """A product, a quotient or a remainder that is not linear."""

    kind: str
    lhs: Affine
    rhs: Affine


Atom: TypeAlias = SSAValue | Function


class Affine:
    """A constant plus multiples of atoms."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Atom, int] | None = None, constant: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in (terms or {}).items() if factor}
        self.constant = constant

    @staticmethod
    def of(x: Affine | SSAValue | int) -> Affine:
        if isinstance(x, SSAValue):
            number = constant_of(x)
            return Affine({x: 1}) if number is None else Affine(constant=number)
        return x if isinstance(x, Affine) else Affine(constant=x)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Affine) and self.constant == other.constant
        return is_alike and isinstance(other, Affine) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: Affine | int) -> Affine:
        terms, other = self.terms.copy(), Affine.of(other)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Affine(terms, self.constant + other.constant)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __mul__(self, other: Affine | int) -> Affine:
        if (other := Affine.of(other)).terms:
            return self._apply("mul", other) if self.terms else other * self
        scale = other.constant
        return Affine({x: n * scale for x, n in self.terms.items()}, self.constant * scale)

    def __floordiv__(self, other: Affine | int) -> Affine:
        return self if other in (1, Affine.of(1)) else self._apply("floordiv", Affine.of(other))

    def __mod__(self, other: Affine | int) -> Affine:
        return self._apply("mod", Affine.of(other))

    def _apply(self, kind: str, other: Affine) -> Affine:
        if not (self.terms or other.terms) and (kind == "mul" or other.constant > 0):
            return Affine.of(_FUNCTIONS[kind](self.constant, other.constant))
        return Affine({Function(kind, self, other): 1})

    @property
    def is_linear(self) -> bool:
        return not any(isinstance(atom, Function) for atom in self.terms)

    @property
    def is_affine(self) -> bool:
        """Whether it multiplies no two values, and divides only by positive constants."""
        return all(
            x.kind != "mul" and not x.rhs.terms and x.rhs.constant > 0 and x.lhs.is_affine
            for x in self.terms
            if isinstance(x, Function)
        )

    def values(self) -> Iterator[SSAValue]:
        for atom in self.terms:
            if isinstance(atom, Function):
                yield from (*atom.lhs.values(), *atom.rhs.values())
            else:
                yield atom

    def substitute(self, replace: Callable[[SSAValue], Affine]) -> Affine:
        total = Affine(constant=self.constant)
        for atom, factor in self.terms.items():
            if isinstance(atom, Function):
                sides = (x.substitute(replace) for x in (atom.lhs, atom.rhs))
                total += _OPERATORS[atom.kind](*sides) * factor
            else:
                total += replace(atom) * factor
        return total

    def expression(self, names: Mapping[SSAValue, AffineExpr]) -> AffineExpr:
        parts: list[AffineExpr] = []
        for atom, factor in self.terms.items():
            if isinstance(atom, Function):
                sides = (x.expression(names) for x in (atom.lhs, atom.rhs))
                part = AffineBinaryOpExpr(_KINDS[atom.kind], *sides)
            else:
                part = names[atom]
            parts.append(part if factor == 1 else part * factor)
        return (
            sum(parts[1:], parts[0]) + self.constant
            if parts
            else AffineExpr.constant(self.constant)
        )


_OPERATORS: Mapping[str, Callable[[Affine, Affine], Affine]] = {
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
}


def constant_of(value: SSAValue) -> int | None:
    if isinstance(op := value.owner, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None


def evaluate(expression: AffineExpr, dims: int, operands: Sequence[Affine]) -> Affine:
    """``operands`` are so many dimensions, and then the symbols."""
    match expression:
        case AffineConstantExpr():
            return Affine.of(expression.value)
        case AffineDimExpr():
            return operands[expression.position]
        case AffineSymExpr():
            return operands[dims + expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    a, b = (evaluate(x, dims, operands) for x in (expression.lhs, expression.rhs))
    if expression.kind == AffineBinaryOpKind.Add:
        return a + b
    if expression.kind == AffineBinaryOpKind.CeilDiv:
        return (a + b - 1) // b
    return _OPERATORS[next(k for k, kind in _KINDS.items() if kind == expression.kind)](a, b)


def apply_map(map: AffineMap, operands: Iterable[SSAValue]) -> list[Affine]:
    given = [Affine.of(x) for x in operands]
    return [evaluate(x, map.num_dims, given) for x in map.results]


def definition(op: Operation) -> Affine | None:
    """What an operation computes from its own operands, if that is an index expression."""
    if op.name == "affine.apply":
        return apply_map(op.properties["map"].data, op.operands)[0]  # pyright: ignore[reportAttributeAccessIssue]
    if op.name in _ARITHMETIC and op.results[0].type in (IndexType(), i64):
        return _ARITHMETIC[op.name](*map(Affine.of, op.operands))
    return None


_ARITHMETIC: Mapping[str, Callable[[Affine, Affine], Affine]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
}
