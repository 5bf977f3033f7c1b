"""Canonical integer expressions, for extents and indices.

An ``Index`` is an ``int`` or a polynomial in atoms. An atom is a name, or a floor division,
remainder, minimum or maximum that could not be simplified away. Names are never negative, and
divisors are positive. Equal polynomials compare equal, so ``==`` is a proof and ``!=`` is not.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

Index: TypeAlias = "int | Expr"
Monomial: TypeAlias = "tuple[Atom, ...]"
Interval: TypeAlias = "tuple[Index, Index]"

_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    # A divisor is zero only in the index of an empty tensor, where any value will do.
    "floordiv": lambda x, divisor: x // max(divisor, 1),
    "mod": lambda x, divisor: x % max(divisor, 1),
    "min": min,
    "max": max,
}


class Atom:
    """A factor that polynomial arithmetic does not look into. Interned, so compared by identity.

    ``kind`` is ``symbol``, ``var`` (a name below the extent in ``args``) or a function of ``args``.
    """

    __slots__ = ("__weakref__", "args", "is_name", "kind", "names", "text")
    _interned: WeakValueDictionary[object, Atom] = WeakValueDictionary()  # noqa: RUF012
    kind: str
    args: tuple[Index, ...]
    text: str
    is_name: bool
    names: frozenset[Atom]

    @staticmethod
    def get(kind: str, *args: Index, name: str = "") -> Atom:
        key = (kind, name, args)
        if (atom := Atom._interned.get(key)) is not None:
            return atom
        atom = Atom()
        atom.kind, atom.args, atom.is_name = kind, args, kind in ("symbol", "var")
        if name:
            atom.text, atom.names = name, frozenset([atom])
            return Atom._interned.setdefault(key, atom)
        atom.names = names_in(*args)
        if kind in ("min", "max"):
            atom.text = f"{kind}({args[0]}, {args[1]})"
        else:
            atom.text = f"{_operand(args[0])} {kind} {_operand(args[1])}"
        return Atom._interned.setdefault(key, atom)

    @property
    def expr(self) -> Expr:
        return Expr({(self,): 1})

    def __repr__(self) -> str:
        return self.text


_text = operator.attrgetter("text")
_NO_NAMES = frozenset[Atom]()


class Expr:
    """A polynomial that is not a constant."""

    __slots__ = ("_hash", "_names", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._names: frozenset[Atom] | None = None

    @property
    def names(self) -> frozenset[Atom]:
        if self._names is None:
            self._names = _NO_NAMES.union(*[a.names for monomial in self.terms for a in monomial])
        return self._names

    def __eq__(self, other: object) -> bool:
        # Not by name: the table of atoms still compares keys while the module is torn down.
        return isinstance(other, type(self)) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int):
            return from_terms({**self.terms, (): self.terms.get((), 0) + other}) if other else self
        if not isinstance(other, Expr):
            return NotImplemented
        terms = self.terms.copy()
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Index) -> Index:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return Expr({monomial: factor * other for monomial, factor in self.terms.items()})
        if not isinstance(other, Expr):
            return NotImplemented
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                monomial = tuple(sorted(left + right, key=_text))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return from_terms(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Index) -> Index:
        return floordiv(other, self)

    def __mod__(self, other: Index) -> Index:
        return mod(self, other)

    def __rmod__(self, other: Index) -> Index:
        return mod(other, self)

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted_terms(self):
            alone = len(monomial) == 1 and (factor == 1 or (factor == -1 and text != ""))
            parts = [a.text if alone else _operand(a.expr) for a in monomial]
            if abs(factor) != 1 or not parts:
                parts.append(str(abs(factor)))
            sign = ("-" if factor < 0 else "") if not text else (" - " if factor < 0 else " + ")
            text += sign + " * ".join(parts)
        return text


def _operand(e: Index) -> str:
    atom = as_atom(e)
    bare = (isinstance(e, int) and e >= 0) or (atom and atom.kind not in ("floordiv", "mod"))
    return (atom.text if atom else str(e)) if bare else f"({e})"


def symbol(name: str) -> Expr:
    """A name for any value from zero up."""
    return Atom.get("symbol", name=name).expr


def var(name: str, extent: Index) -> Index:
    """A name for any value in ``range(extent)``."""
    return 0 if extent == 1 else Atom.get("var", extent, name=name).expr


def terms_of(e: Index) -> dict[Monomial, int]:
    return e.terms if isinstance(e, Expr) else {(): e}


def split_constant(e: Index) -> tuple[Index, int]:
    """``(rest, constant)``, whose sum is ``e``."""
    if isinstance(e, int):
        return 0, e
    if () not in e.terms:
        return e, 0
    terms = e.terms.copy()
    constant = terms.pop(())
    return Expr(terms), constant


def sorted_terms(e: Index) -> list[tuple[Monomial, int]]:
    """The terms in an order that depends only on the value, with the constant last."""
    return sorted(terms_of(e).items(), key=lambda t: (not t[0], [a.text for a in t[0]]))


def from_terms(terms: dict[Monomial, int]) -> Index:
    if 0 in terms.values():
        terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expr(terms) if any(terms) else terms.get((), 0)


def as_atom(e: Index) -> Atom | None:
    if isinstance(e, Expr) and len(e.terms) == 1:
        ((monomial, factor),) = e.terms.items()
        if factor == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def atoms_in(e: Index) -> Iterator[Atom]:
    """The outermost atoms."""
    return (atom for monomial, _ in sorted_terms(e) for atom in monomial)


def names_in(*indices: Index) -> frozenset[Atom]:
    return _NO_NAMES.union(*[e.names for e in indices if isinstance(e, Expr)])


def free_names(*indices: Index) -> set[str]:
    return {atom.text for e in indices if isinstance(e, Expr) for atom in e.names}


def total(parts: Iterable[Index]) -> Index:
    """``sum``, in linear time."""
    terms: dict[Monomial, int] = {}
    for part in parts:
        if isinstance(part, Expr):
            for monomial, factor in part.terms.items():
                terms[monomial] = terms.get(monomial, 0) + factor
        elif part:
            terms[()] = terms.get((), 0) + part
    return from_terms(terms)


def product(factors: Iterable[Index]) -> Index:
    result: Index = 1
    for factor in factors:
        result = result * factor
    return result


def map_atoms(e: Index, replace: Callable[[Atom], Index]) -> Index:
    """Rebuilds the polynomial from replacements for its outermost atoms."""
    total: dict[Monomial, int] = {}
    for monomial, factor in terms_of(e).items():
        value = replace(monomial[0]) if len(monomial) == 1 else product(map(replace, monomial))
        for new, new_factor in terms_of(value).items():
            total[new] = total.get(new, 0) + factor * new_factor
    return from_terms(total)


def substitute(e: Index, values: Mapping[str, Index]) -> Index:
    """Replaces names, and simplifies with what is known about their replacements."""
    if isinstance(e, int):
        return e
    if (atom := as_atom(e)) and atom.is_name:
        return values.get(atom.text, e)
    return _substitute(e, tuple([(a.text, values[a.text]) for a in e.names if a.text in values]))


@lru_cache(1 << 14)
def _substitute(e: Expr, replacements: tuple[tuple[str, Index], ...]) -> Index:
    values = dict(replacements)

    def replace(atom: Atom) -> Index:
        if atom.is_name:
            return values.get(atom.text, atom.expr)
        return _FUNCTIONS[atom.kind](*[recombine(substitute(x, values)) for x in atom.args])

    return map_atoms(e, replace)


def evaluate(e: Index, values: Mapping[str, int]) -> int:
    if isinstance(e, int):
        return e

    def value(atom: Atom) -> int:
        if atom.is_name:
            return values[atom.text]
        return _ON_INTEGERS[atom.kind](*(evaluate(arg, values) for arg in atom.args))

    return sum(factor * math.prod(map(value, monomial)) for monomial, factor in e.terms.items())


def evaluator(indices: Sequence[Index]) -> Callable[[Mapping[str, int]], list[int]]:
    """``evaluate`` of each, as Python code that computes an atom once. It is for repeated use."""
    lines: list[str] = []
    numbers: dict[Atom, int] = {}
    atoms: list[Atom] = []

    def of_atom(atom: Atom) -> str:
        if atom not in numbers:
            call = "" if atom.is_name else f"{atom.kind}({', '.join(map(text, atom.args))})"
            numbers[atom] = len(atoms)
            lines.append(f"a{len(atoms)} = {call or f'values[atoms[{len(atoms)}].text]'}")
            atoms.append(atom)
        return f"a{numbers[atom]}"

    def text(e: Index) -> str:
        terms = ("*".join([str(n), *map(of_atom, m)]) for m, n in terms_of(e).items())
        return str(e) if isinstance(e, int) else f"sum([{', '.join(terms)}])"

    results = ", ".join(map(text, indices))
    scope: dict[str, Any] = {**_ON_INTEGERS, "atoms": atoms}
    exec("\n ".join(["def run(values):", *lines, f"return [{results}]"]), scope)
    return scope["run"]


def estimate(e: Index, typical: int = 64) -> int:
    """A likely value, for heuristics. Correctness never depends on it."""
    return evaluate(e, dict.fromkeys(free_names(e), typical))


def interval(e: Index, ranges: Callable[[Atom], Interval | None]) -> Interval | None:
    """Inclusive bounds on ``e`` as names vary over ``ranges``; other names stay as they are."""
    lows: list[Index] = []
    highs: list[Index] = []
    for monomial, factor in terms_of(e).items():
        least: Index = 1
        most: Index = 1
        spans = [_atom_interval(atom, ranges) for atom in monomial]
        varies = any(span is None or span[0] != span[1] for span in spans)
        for atom, span in zip(monomial, spans, strict=True):
            if span is None or (varies and len(monomial) > 1 and not _atom_is_nonnegative(atom)):
                return None
            least, most = least * span[0], most * span[1]
        if factor < 0:
            least, most = most, least
        lows.append(least * factor)
        highs.append(most * factor)
    return total(lows), total(highs)


def _atom_interval(atom: Atom, ranges: Callable[[Atom], Interval | None]) -> Interval | None:
    if atom.is_name:
        return ranges(atom) or (atom.expr, atom.expr)
    if not any(map(ranges, atom.names)):
        return atom.expr, atom.expr
    left, right = (interval(arg, ranges) for arg in atom.args)
    if right is not None and atom.kind == "mod":
        return 0, right[1] - 1
    if left is None or right is None or (atom.kind == "floordiv" and right[0] != right[1]):
        return None
    function = _FUNCTIONS[atom.kind]
    return function(left[0], right[0]), function(left[1], right[1])


def _declared_range(atom: Atom) -> Interval | None:
    if atom.kind != "var":
        return None
    last = bounds(atom.args[0] - 1)
    return None if last is None else (0, last[1])


@lru_cache(1 << 14)
def bounds(e: Index) -> Interval | None:
    """Inclusive bounds in terms of symbols alone."""
    return interval(e, _declared_range)


def _atom_is_nonnegative(atom: Atom) -> bool:
    if atom.kind == "floordiv":
        return is_nonnegative(atom.args[0])
    if atom.kind in ("min", "max"):
        return (all if atom.kind == "min" else any)(map(is_nonnegative, atom.args))
    return True


@lru_cache(1 << 14)
def is_nonnegative(e: Index) -> bool:
    """Whether ``e >= 0`` is proven."""
    if isinstance(e, int):
        return e >= 0
    if all(f > 0 and all(map(_atom_is_nonnegative, m)) for m, f in e.terms.items()):
        return True
    for atom in atoms_in(e):
        if atom.kind in ("min", "max"):
            cases = (is_nonnegative(_replace(e, atom, arg)) for arg in atom.args)
            factor = _linear_factor(e, atom)
            one_suffices = factor is not None and (factor > 0) == (atom.kind == "max")
            return any(cases) if one_suffices else all(cases)
    if any(name.kind == "var" for name in names_in(e)):
        return (span := bounds(e)) is not None and span[0] != e and is_nonnegative(span[0])
    for atom in atoms_in(e):
        if atom.is_name or (factor := _linear_factor(e, atom)) is None:
            continue
        rest, (x, divisor) = _replace(e, atom, 0), atom.args
        if atom.kind == "mod":
            return is_nonnegative(rest + min(factor, 0) * (divisor - 1))
        if isinstance(divisor, int):
            # divisor * atom lies in [x - divisor + 1, x], and e is an integer.
            worst = x - (divisor - 1) if factor > 0 else x
            return is_nonnegative(rest * divisor + worst * factor + divisor - 1)
    return False


def _linear_factor(e: Expr, atom: Atom) -> int | None:
    appearances = [monomial for monomial in e.terms if atom in monomial]
    return e.terms[(atom,)] if appearances == [(atom,)] else None


def _replace(e: Index, old: Atom, new: Index) -> Index:
    return map_atoms(e, lambda atom: new if atom is old else atom.expr)


def _split(e: Index, divisor: Index) -> tuple[Index, Index]:
    """``(q, r)`` with ``e == q * divisor + r``, where q takes the terms that divide exactly."""
    leading, scale = max(sorted_terms(divisor), key=lambda term: len(term[0]))
    quotient: dict[Monomial, int] = {}
    for monomial, factor in terms_of(e).items():
        rest = list(monomial)
        for atom in leading:
            if atom not in rest:
                break
            rest.remove(atom)
        else:
            if factor % scale == 0 or not monomial:
                quotient[tuple(rest)] = factor // scale
    q = from_terms(quotient)
    r = e - q * divisor
    return (q, r) if len(terms_of(r)) <= len(terms_of(e)) else (0, e)


def _fixed_quotient(e: Index, divisor: Index) -> int | None:
    """The quotient, if it is the same for every value of ``e``."""
    if e in (0, -1):
        return 0 if e == 0 else -1
    guess = 0
    if isinstance(divisor, int) and (span := bounds(e)) and isinstance(span[0], int):
        guess = span[0] // divisor
    rest = e - guess * divisor
    return guess if is_nonnegative(rest) and is_nonnegative(divisor - 1 - rest) else None


def _common_step(e: Index, divisor: Index) -> tuple[int, Index, Index] | None:
    """``(step, coarse, fine)`` with ``e == step * coarse + fine`` and fine in ``range(step)``."""
    if not isinstance(divisor, int):
        return None
    steps = {math.gcd(factor, divisor) for monomial, factor in terms_of(e).items() if monomial}
    steps |= {math.gcd(a, b) for a in steps for b in steps}
    for step in sorted(steps - {1, divisor}, reverse=True):
        coarse, fine = _split(e, step)
        if (carry := _fixed_quotient(fine, step)) is not None:
            return step, coarse + carry, fine - carry * step
    return None


@lru_cache(1 << 14)
def floordiv(e: Index, divisor: Index) -> Index:
    if isinstance(divisor, int) and (isinstance(e, int) or divisor <= 1):
        return e // max(divisor, 1) if isinstance(e, int) else e
    quotient, rest = _split(e, divisor)
    if (fixed := _fixed_quotient(rest, divisor)) is not None:
        return quotient + fixed
    if isinstance(divisor, int) and (found := _common_step(rest, divisor)):
        return quotient + floordiv(found[1], divisor // found[0])
    if (inner := as_atom(rest)) and inner.kind == "floordiv":
        return quotient + floordiv(inner.args[0], inner.args[1] * divisor)
    return quotient + Atom.get("floordiv", rest, divisor).expr


@lru_cache(1 << 14)
def mod(e: Index, divisor: Index) -> Index:
    if isinstance(divisor, int) and (isinstance(e, int) or divisor <= 1):
        return e % max(divisor, 1) if isinstance(e, int) else 0
    _, rest = _split(e, divisor)
    if (fixed := _fixed_quotient(rest, divisor)) is not None:
        return rest - fixed * divisor
    if isinstance(divisor, int) and (found := _common_step(rest, divisor)):
        step, coarse, fine = found
        return mod(coarse, divisor // step) * step + fine
    if (inner := as_atom(rest)) and inner.kind == "mod" and _split(inner.args[1], divisor)[1] == 0:
        return mod(inner.args[0], divisor)
    return Atom.get("mod", rest, divisor).expr


def ceildiv(e: Index, divisor: Index) -> Index:
    return floordiv(e + divisor - 1, divisor)


@lru_cache(1 << 14, typed=True)
def minimum(a: Index, b: Index) -> Index:
    if is_nonnegative(b - a):
        return a
    return b if is_nonnegative(a - b) else Atom.get("min", *sorted((a, b), key=str)).expr


@lru_cache(1 << 14, typed=True)
def maximum(a: Index, b: Index) -> Index:
    if is_nonnegative(a - b):
        return a
    return b if is_nonnegative(b - a) else Atom.get("max", *sorted((a, b), key=str)).expr


_FUNCTIONS: dict[str, Callable[[Index, Index], Index]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
}


@lru_cache(1 << 14)
def recombine(e: Index) -> Index:
    """Joins quotients with their remainders: ``(i floordiv n) * n + i mod n`` becomes ``i``."""
    if not any(atom.kind == "mod" for monomial in terms_of(e) for atom in monomial):
        return e
    for atom in atoms_in(e):
        if atom.kind == "mod":
            x, divisor = atom.args
            quotient = floordiv(x, divisor)
            if set(atoms_in(quotient)) & set(atoms_in(e)):
                joined = _replace(e, atom, x - quotient * divisor)
                if _weight(joined) < _weight(e):
                    return recombine(joined)
    return e


def _weight(e: Index) -> int:
    """How many functions evaluating ``e`` calls."""
    calls = (a for monomial in terms_of(e) for a in monomial if not a.is_name)
    return sum(1 + sum(map(_weight, atom.args)) for atom in calls)
