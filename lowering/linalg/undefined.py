"""Gives Lamina's results, those of ``dialects/common/scalar.py``, where ``arith`` defines none."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.dtypes import DType, is_float, is_integer, working_type
from ...dialects.common.scalar import saturating_type
from ...dialects.te import terms
from ...dialects.te.terms import Term


@dataclass(frozen=True, eq=False, repr=False)
class _Defined(terms.Apply):
    """Upstream's operation is defined for whatever its operands may be."""


def without_undefined(term: terms.Apply) -> Term | None:
    """Nothing, if upstream's operation will do as it is."""
    x = term.operands[0]
    if isinstance(term, _Defined) or not is_integer(term.dtype):
        return None
    if term.function in ("div", "rem"):
        return _divided(term.function, *term.operands)
    if term.function in ("shl", "shr"):
        return _shifted(term.function, *term.operands)
    return _saturated(x, term.dtype) if term.function == "cast" and is_float(x.dtype) else None


def _divided(function: str, a: Term, b: Term) -> Term | None:
    if isinstance(b, terms.Constant) and int(b.value) not in (0, -1):
        return None
    is_special = b.apply("eq", 0)
    if b.dtype.kind == "i":
        is_special = is_special.apply("or", b.apply("eq", -1))
    result = _Defined(a.dtype, function, (a, is_special.select(1, b)))
    # For both divisors the quotient is the product, which wraps.
    return is_special.select(a * b, result) if function == "div" else result


def _shifted(function: str, a: Term, count: Term) -> Term | None:
    last = 8 * a.dtype.itemsize - 1
    if isinstance(count, terms.Constant) and 0 <= int(count.value) <= last:
        return None
    fits = terms.cast(count, np.dtype(f"u{a.dtype.itemsize}")).apply("le", last)
    result = _Defined(a.dtype, function, (a, fits.select(count, last)))
    return result if function == "shr" and a.dtype.kind == "i" else fits.select(result, 0)


def _saturated(x: Term, dtype: DType) -> Term:
    x, wide = terms.cast(x, working_type(x.dtype)), saturating_type(dtype)
    limits = np.iinfo(wide)
    low, high = (terms.constant(float(limit), x.dtype) for limit in (limits.min, limits.max))
    fits = low.apply("lt", x).apply("and", x.apply("lt", high))
    result = _Defined(wide, "cast", (fits.select(x, 0),))
    result = x.apply("le", low).select(limits.min, high.apply("le", x).select(limits.max, result))
    return terms.cast(result, dtype)
