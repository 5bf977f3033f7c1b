"""Scalar arithmetic as text. Each result binds at least as tightly as a cast does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ....core.dtypes import BOOL, F32, F64, I32, U32, U64, DType, is_float, is_float8, working_type
from ....core.index import Atom, Index, is_nonnegative, sorted_terms
from ....dialects.common.scalar import saturating_type
from ....errors import UnsupportedError
from .language import Language


def bare(text: str) -> str:
    """Without the parentheses around the whole of it."""
    depth = 0
    for place, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < place == len(text) - 1 else text
    return text


@dataclass(frozen=True)
class Expressions:
    language: Language

    def literal(self, value: np.ndarray) -> str:
        dtype, suffix = value.dtype, self.language.suffixes.get(value.dtype)
        if dtype == BOOL:
            return "true" if value else "false"
        if is_float(dtype) and (suffix is None or not np.isfinite(value)):
            bits = int(value.view(f"u{dtype.itemsize}"))
            unsigned = self.language.suffixes[U64 if dtype.itemsize == 8 else U32]
            template = self.language.from_bits.get(dtype, self.language.casts["plain"])
            return self._fill(template, [f"{bits:#x}{unsigned}"], dtype)
        if suffix is None:
            return self._fill(
                self.language.casts["plain"], [self.literal(value.astype(I32))], dtype
            )
        if dtype.kind == "i" and value == np.iinfo(dtype).min:
            return f"({value + 1}{suffix} - 1)"  # Its magnitude alone would be of a wider type.
        text = f"{value[()]!s}{suffix}"
        return f"({text})" if text.startswith("-") else text

    def function(self, name: str, operands: Sequence[str], dtype: DType, result: DType) -> str:
        """``dtype`` is the operands'. A narrow float is widened, and rounded afterwards."""
        if dtype == F64 and name in self.language.float32_only:
            raise UnsupportedError(
                f"{self.language.name} has no {name} for float64: compute it in float32"
            )
        wide = dtype if name == "select" else working_type(dtype)
        if wide != dtype:
            operands = [self.cast(x, dtype, wide) for x in operands]
        kind = "f" if is_float(wide) else wide.kind
        template = next(x for kinds, x in self.language.functions[name].items() if kind in kinds)
        text = self._fill(template, operands, wide)
        return self.cast(self._wrapped(text, wide), wide, result) if result == dtype else text

    def cast(self, x: str, source: DType, target: DType) -> str:
        casts = self.language.casts
        if source == target:
            return x
        if working_type(source) != source:
            return self.cast(self._fill(casts["widening"], [x], source), F32, target)
        if source == F64 and is_float8(target):
            x = f"round_to_odd({bare(x)})"
        if working_type(target) != target:
            return self._fill(casts["narrowing"], [self.cast(x, source, F32)], target)
        if target == BOOL:
            return self._fill(casts["to_bool"], [x], source)
        if source.kind != "f" or target.kind not in "iu":
            return self._wrapped(self._fill(casts["plain"], [x], target), target)
        limits = np.iinfo(wide := saturating_type(target))
        low, high = (self.literal(np.array(limit, wide)) for limit in (limits.min, limits.max))
        names = {"low": low, "high": high, "S": self.language.types[source]}
        return self.cast(self._fill(casts["saturating"], [x], wide, **names), wide, target)

    def bitcast(self, x: str, source: DType, target: DType) -> str:
        return self._fill(self.language.casts["bits"], [x], target, S=self.language.types[source])

    def index(self, index: Index, dtype: DType, name: Callable[[str], str]) -> str:
        """``name`` gives a variable or a symbolic dimension, in ``dtype``."""

        def factor(atom: Atom) -> str:
            if atom.is_name:
                return name(atom.text)
            x, y = (self.index(argument, dtype, name) for argument in atom.args)
            if atom.kind in ("floordiv", "mod"):
                if not is_nonnegative(atom.args[1] - 1):  # Zero where there is nothing to index.
                    y = self.function("max", [y, "1"], dtype, dtype)
                if is_nonnegative(atom.args[0]):
                    return f"({x} {'/' if atom.kind == 'floordiv' else '%'} {y})"
            return self.function(atom.kind, [x, y], dtype, dtype)

        text, factors = "", []
        # The largest strides first, as a person would write an offset.
        for monomial, scale in sorted(sorted_terms(index), key=lambda t: (not t[0], -t[1])):
            factors = [
                *map(factor, monomial),
                *[str(abs(scale))] * (abs(scale) != 1 or not monomial),
            ]
            sign = (" - " if scale < 0 else " + ") if text else "-" * (scale < 0)
            text += sign + " * ".join(factors)
        return text if [text] == factors else f"({text})"

    def _wrapped(self, x: str, dtype: DType) -> str:
        return self.language.wraps[dtype].format(bare(x)) if dtype in self.language.wraps else x

    def _fill(self, template: str, operands: Sequence[str], dtype: DType, **others: str) -> str:
        types = self.language.types
        is_call = template[:1].isalpha()
        return template.format(
            *(bare(x) if is_call else x for x in operands),
            T=types[dtype],
            U=types[U64 if dtype.itemsize == 8 else U32],
            bits=8 * dtype.itemsize,
            f="f" * (dtype == F32),
            **others,
        )
