"""A structured operation, from its indexing maps and its expression to ``te.compute``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from ....core.dtypes import BOOL
from ....core.index import Index, ceildiv, is_nonnegative
from ....dialects.common.scalar import REDUCERS, identity
from ....dialects.common.syntax import require
from ....dialects.te import terms
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import TensorRef, Term
from ....errors import UnsupportedError
from .scalars import FUNCTIONS
from .values import Value, Values

ComputeExpression = Callable[[Sequence[Index], Sequence[Term]], Sequence[Term]]
"""From the loops' variables and an element of each operand, to one of each result."""


def affine_value(expression: AffineExpr, dims: Sequence[Index], symbols: Sequence[Index]) -> Index:
    match expression:
        case AffineConstantExpr():
            return expression.value
        case AffineDimExpr():
            return dims[expression.position]
        case AffineSymExpr():
            return symbols[expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    a, b = (affine_value(x, dims, symbols) for x in (expression.lhs, expression.rhs))
    if expression.kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul):
        return a + b if expression.kind == AffineBinaryOpKind.Add else a * b
    require(not is_nonnegative(-b), f"cannot divide by {b}")
    if expression.kind == AffineBinaryOpKind.CeilDiv:
        return ceildiv(a, b)
    return a % b if expression.kind == AffineBinaryOpKind.Mod else a // b


@dataclass(frozen=True)
class Structured:
    """Loops that no output is indexed by are reductions."""

    values: Values
    operands: Sequence[Value]
    maps: Sequence[AffineMap]
    expression: ComputeExpression

    def results(self, op: Operation) -> list[Value]:
        require(len(self.maps) == len(self.operands), "each operand needs an indexing map")
        extents, first = self._extents(), len(self.operands) - len(op.results)
        return [self._result(extents, first, number) for number in range(len(op.results))]

    def _extents(self) -> list[Index]:
        extents: dict[int, Index] = {}
        for operand, at in zip(self.operands, self.maps, strict=True):
            shape = operand.shape if isinstance(operand, TensorRef) else ()
            fits = (len(at.results), at.num_dims) == (len(shape), self.maps[0].num_dims)
            require(
                fits and not at.num_symbols, f"{at} does not suit an operand of rank {len(shape)}"
            )
            for index, extent in zip(at.results, shape, strict=True):
                if isinstance(index, AffineDimExpr):
                    known = extents.get(index.position, extent)
                    same = self.values.graph.unify(known, extent)
                    require(same is not None, f"{index} runs to both {known} and {extent}")
                    extents[index.position] = extent if isinstance(extent, int) else known
        require(len(extents) == self.maps[0].num_dims, "each loop must index an axis by itself")
        return [extents[loop] for loop in range(len(extents))]

    def _element(self, operand: Value, at: AffineMap, loops: Sequence[Index]) -> Term:
        indices = [affine_value(expression, loops, ()) for expression in at.results]
        if isinstance(operand, TensorRef) and 0 not in operand.shape:
            self.values.require_inside(indices, operand.shape)
        return self.values.element(operand, indices)

    def _result(self, extents: Sequence[Index], first: int, number: int) -> TensorRef:
        initial, at = self.operands[first + number], self.maps[first + number].results
        kept = [x.position for x in at if isinstance(x, AffineDimExpr)]
        if len(set(kept)) != len(at) or not isinstance(initial, TensorRef):
            raise UnsupportedError("each axis of an output must have a loop of its own")
        reduced = [loop for loop in range(len(extents)) if loop not in kept]
        shape = tuple(extents[loop] for loop in kept)
        outer = dict(zip(kept, axis_variables(shape), strict=True))

        def element(inner: Sequence[Index], *totals: Term) -> Term:
            bound = outer | dict(zip(reduced, inner, strict=True))
            loops = [bound[loop] for loop in range(len(extents))]
            elements = [
                self._element(*x, loops) for x in zip(self.operands, self.maps, strict=True)
            ]
            elements[first : first + len(totals)] = totals
            results = self.expression(loops, elements)
            require(
                len(results) == len(self.operands) - first, "it must yield one value per output"
            )
            return results[number]

        if not reduced:
            return self.values.compute(shape, element(()))
        totals = [terms.load(TensorRef((), x.dtype), ()) for x in self.operands[first:]]
        kind, _ = _split(element([0] * len(reduced), *totals), totals, number)
        total = terms.reduce(
            kind,
            [extents[loop] for loop in reduced],
            lambda *inner: _split(element(inner, *totals), totals, number)[1],
        )
        start = self.values.element(initial, axis_variables(shape))
        is_neutral = start is terms.constant(identity(kind, start.dtype), start.dtype)
        return self.values.compute(shape, total if is_neutral else start.apply(kind, total))


def _split(step: Term, totals: Sequence[Term], number: int) -> tuple[str, Term]:
    """The reducer and its term, of a step like ``total + term``."""
    total, others = totals[number], set(totals)
    candidates = (x for x in terms.walk(step) if isinstance(x, terms.Apply) and total in x.parts)
    for inner in (x for x in candidates if len(x.parts) == 2):
        kind, term = inner.function, inner.parts[inner.parts[0] is total]
        kind = {"or": "max", "and": "min"}.get(kind, kind) if step.dtype == BOOL else kind
        if kind not in REDUCERS or not others.isdisjoint(terms.walk(term)):
            continue
        if step is inner:
            return kind, term
        if (skipping := FUNCTIONS.get(f"{kind}numf")) and step is skipping(*inner.parts):
            neutral = terms.constant(identity(kind, term.dtype), term.dtype)
            return kind, term.apply("eq", term).select(term, neutral)
    raise UnsupportedError(
        "a graph's reduction must add, multiply, or take the largest or the least"
    )
