"""Reductions: by a sum, a product, a maximum, a minimum, or any other combiner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from ..core.dtypes import BOOL, I64, DType
from ..core.index import symbol
from ..dialects.common.scalar import FUNCTIONS, REDUCERS, identity
from ..dialects.te import terms
from ..dialects.te.terms import Term
from ..errors import InvalidModelError
from .conditions import choice, holds
from .expressions import Expr, apply, as_expr, number
from .functions import as_condition
from .tensors import placeholder
from .variables import Axis, DataAxis

_ONLY_BUILTIN = "only sums, products, maxima and minima can meet bounds that come from data"


def _axes_of(axis: Any) -> list[Axis | DataAxis]:
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    for given in axes:
        if not (isinstance(given, DataAxis) or (isinstance(given, Axis) and given.is_reduction)):
            raise InvalidModelError(f"a reduction runs over a te.reduce_axis, got {given!r}")
    if len({x.key for x in axes}) != len(axes):
        raise InvalidModelError(f"a reduction cannot run over an axis twice, got {axes!r}")
    return axes


def _masked(term: Term, neutral: Term, axes: Sequence[Axis | DataAxis], where: Any) -> Term:
    chosen = term if where is None else choice(as_condition(where).term, term, neutral)
    return choice(
        holds(limit for axis in axes if isinstance(axis, Axis) for limit in axis.limits),
        chosen,
        neutral,
    )


def _nested(kind: str, axes: Sequence[Axis | DataAxis], body: Term) -> Term:
    """From the last axis out. Neighbours with fixed bounds make one reduction."""
    if not axes:
        return body
    if isinstance(last := axes[-1], DataAxis):

        def step(counter: Term) -> Term:
            return terms.replaced([body], {terms.position(symbol(last.key)): counter})[0]

        return _nested(kind, axes[:-1], terms.dynamic_reduce(kind, last.count, step))
    fixed = [x for x in takewhile(lambda x: isinstance(x, Axis), axes[::-1]) if isinstance(x, Axis)]
    total = terms.Reduce(body.dtype, kind, tuple((x.key, x.extent) for x in fixed[::-1]), body)
    return _nested(kind, axes[: -len(fixed)], total)


def _builtin(kind: str) -> Callable[..., Expr]:
    def reduction(expr: Any, axis: Any, where: Any = None, init: Any = None) -> Expr:
        """Over one ``reduce_axis`` or several, only ``where`` a condition holds, from ``init``."""
        axes, term = _axes_of(axis), as_expr(expr).term
        if not FUNCTIONS[kind].accepts(term.dtype):
            term = terms.cast(term, I64)  # It counts bools.
        body = _masked(term, number(identity(kind, term.dtype), term.dtype), axes, where)
        total = Expr(_nested(kind, axes, body))
        return total if init is None else apply(kind, total, init)

    return reduction


sum, prod, max, min = map(_builtin, ("add", "mul", "max", "min"))


@dataclass(frozen=True)
class CommReducer:
    """What ``comm_reducer`` gives. It is called like ``te.sum``, on a value or a tuple of them."""

    fcombine: Callable[..., Any]
    fidentity: Callable[..., Any]
    name: str

    def __call__(self, expr: Any, axis: Any, where: Any = None) -> Any:
        is_tuple = isinstance(expr, tuple | list)
        values = [as_expr(x).term for x in (expr if is_tuple else [expr])]
        axes, dtypes = _axes_of(axis), [x.dtype for x in values]
        neutral = self._typed(self.fidentity(*map(str, dtypes)), dtypes, "identity")

        def combine(a: Sequence[Term], b: Sequence[Term]) -> list[Term]:
            operands = (tuple(map(Expr, x)) if is_tuple else Expr(x[0]) for x in (a, b))
            return self._typed(self.fcombine(*operands), dtypes, "combination")

        values = [_masked(x, y, axes, where) for x, y in zip(values, neutral, strict=True)]
        if not is_tuple and (kind := _kind_of(combine, neutral[0])):
            return _builtin(kind)(Expr(values[0]), axes)
        fixed = [x for x in axes if isinstance(x, Axis)]
        if len(fixed) < len(axes):
            raise InvalidModelError(f"{self.name}: {_ONLY_BUILTIN}")
        total = terms.generic_reduction(
            combine, neutral, [(x.key, x.extent) for x in fixed], values
        )
        if any(isinstance(x, terms.If | terms.Reduce) for x in terms.walk(total.combiner)):
            raise InvalidModelError(f"{self.name}: a combiner cannot test a position, or reduce")
        totals = tuple(map(Expr, total.results))
        return totals if is_tuple else totals[0]

    def _typed(self, given: Any, dtypes: Sequence[DType], what: str) -> list[Term]:
        values = given if isinstance(given, tuple | list) else [given]
        if len(values) != len(dtypes):
            raise InvalidModelError(f"{self.name}: the {what} must have {len(dtypes)} values")
        return [
            number(x, dtype) if isinstance(x, int | float) else terms.cast(as_expr(x).term, dtype)
            for x, dtype in zip(values, dtypes, strict=True)
        ]


def comm_reducer(
    fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> CommReducer:
    """A reduction by ``fcombine(x, y)``, which must be associative. Ties keep their order.

    ``fidentity(*dtypes)`` gives the value that changes nothing.
    """
    return CommReducer(fcombine, fidentity, name)


def _kind_of(combine: terms.Combiner, neutral: Term) -> str | None:
    """The built-in reduction that it is, if any."""
    a, b = (as_expr(placeholder((), neutral.dtype)).term for _ in range(2))
    (result,) = combine([a], [b])
    if neutral.dtype == BOOL:
        true, false = number(True, BOOL), number(False, BOOL)
        kind = {a.select(b, false): "min", a.select(true, b): "max"}.get(result)
    elif isinstance(result, terms.Apply) and set(result.operands) == {a, b}:
        kind = result.function
    else:
        return None
    if kind not in REDUCERS or not isinstance(neutral, terms.Constant):
        return None
    return kind if np.array_equal(neutral.value, identity(kind, neutral.dtype)) else None
