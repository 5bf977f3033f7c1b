"""Solves index expressions for their variables: which positions read a given element.

``x[2 * i + r]`` is read at ``j`` by ``r = j mod 2 + 2 * t`` and ``i = j floordiv 2 - t``, for each
``t`` below half of r's extent. What cannot be solved stays as a condition, so the answer is always
exact, and is only less tight.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from ...core.index import (
    Atom,
    Index,
    bounds,
    ceildiv,
    estimate,
    free_names,
    is_nonnegative,
    map_atoms,
    recombine,
    substitute,
    var,
)
from .accesses import stride_of


@dataclass(frozen=True)
class Solution:
    free: dict[str, Index]
    """The variables that are left to range over, with their extents."""
    values: dict[str, Index]
    """For each given variable. A solution also needs each value to be in that variable's range."""
    conditions: list[Index]
    """What else must be zero or more."""


def solve(zeros: Iterable[Index], extents: Mapping[str, Index]) -> Solution:
    """Where all of ``zeros`` are 0, for the variables in ``extents``. Other names are known."""
    solver = _Solver(extents)
    for equation in zeros:
        solver.equations.append(solver.without_divisions(equation))
    while solver.equations:
        simplest = min(solver.equations, key=lambda x: len(solver.unknowns(x)))
        solver.equations.remove(simplest)
        solver.step(simplest)
    values = {name: recombine(value) for name, value in solver.values.items()}
    return Solution(solver.free, values, [recombine(x) for x in solver.conditions])


def linear_factors(index: Index, names: Iterable[str]) -> dict[str, Index] | None:
    """The factor of each of ``names`` that ``index`` has, if it is linear in them."""
    present = [name for name in names if name in free_names(index)]
    factors: dict[str, Index] = {}
    for name in present:
        factor = stride_of(index, name)
        if factor is None or not free_names(factor).isdisjoint(present):
            return None
        factors[name] = factor
    return factors


class _Solver:
    def __init__(self, extents: Mapping[str, Index]) -> None:
        self.free = {name: extent for name, extent in extents.items() if extent != 1}
        self.values = {name: var(name, extent) for name, extent in extents.items()}
        self.equations: list[Index] = []
        self.conditions: list[Index] = []
        self.remainders: set[str] = set()
        self.divisions: dict[tuple[Index, Index], tuple[Index, Index]] = {}
        self.numbers = count()

    def unknowns(self, index: Index) -> set[str]:
        return free_names(index) & self.free.keys()

    def fresh(self, extent: Index) -> Index:
        name = f"$t{next(self.numbers)}"
        if extent != 1:
            self.free[name] = extent
        return var(name, extent)

    def without_divisions(self, index: Index) -> Index:
        """Names each quotient and remainder, and adds the equation that defines them."""

        def replace(atom: Atom) -> Index:
            if atom.kind not in ("floordiv", "mod") or not self.unknowns(atom.args[0]):
                return atom.expr
            dividend, divisor = atom.args
            if self.unknowns(divisor) or (span := bounds(dividend // divisor)) is None:
                return atom.expr
            if (dividend, divisor) not in self.divisions:
                quotient = span[0] + self.fresh(span[1] - span[0] + 1)
                remainder = self.fresh(divisor)
                self.remainders |= self.unknowns(remainder)
                self.divisions[dividend, divisor] = quotient, remainder
                definition = self.without_divisions(dividend) - quotient * divisor - remainder
                self.equations.append(definition)
            return self.divisions[dividend, divisor][atom.kind == "mod"]

        return map_atoms(index, replace)

    def assign(self, name: str, value: Index) -> None:
        extent, values = self.free.pop(name), {name: value}
        self.values = {key: substitute(x, values) for key, x in self.values.items()}
        self.equations = [substitute(x, values) for x in self.equations]
        self.conditions = [substitute(x, values) for x in self.conditions]
        if name in self.remainders:  # The range of any other new name follows from an old one's.
            self.conditions += [value, extent - 1 - value]

    def step(self, zero: Index) -> None:
        """Removes a variable by the equation ``zero == 0``, or makes the equation simpler.

        The simpler one goes first, since two equations in turn could undo each other's progress.
        """
        factors = linear_factors(zero, self.free)
        if not factors or any(_magnitude(x) is None for x in factors.values()):
            self.conditions += [zero, -zero]
            return
        target = -substitute(zero, dict.fromkeys(factors, 0))
        if (common := _common_factor(list(factors.values()))) != 1:
            self.conditions.append(-(target % common))
            self.equations.insert(0, self.divided(factors, common) - target // common)
            return
        if any(self.take_residue(name, factors, target) for name in factors):
            return
        if units := [name for name, factor in factors.items() if factor in (1, -1)]:
            name = max(units, key=lambda name: estimate(self.free[name]))
            self.assign(name, -substitute(zero, {name: 0}) * factors[name])
        else:
            self.conditions += [zero, -zero]

    def divided(self, factors: Mapping[str, Index], divisor: Index) -> Index:
        return sum(var(name, self.free[name]) * (x // divisor) for name, x in factors.items())

    def take_residue(self, name: str, factors: Mapping[str, Index], target: Index) -> bool:
        """If all the other factors share a modulus, ``name`` is known up to a multiple of it."""
        own, others = factors[name], {key: x for key, x in factors.items() if key != name}
        if not others or (modulus := _common_factor(list(others.values()))) == 1:
            return False
        if own in (1, -1):
            residue, rest = (target * own) % modulus, (target * own) // modulus * own
        elif isinstance(own, int) and isinstance(modulus, int):
            residue = (target * pow(own, -1, modulus)) % modulus
            rest = (target - residue * own) // modulus
        else:
            return False
        multiple = self.fresh(ceildiv(self.free[name], modulus))
        self.equations.insert(0, self.divided(others, modulus) + multiple * own - rest)
        self.assign(name, residue + multiple * modulus)
        return True


def _magnitude(factor: Index) -> Index | None:
    return next((x for x in (factor, -factor) if is_nonnegative(x)), None)


def _common_factor(factors: Sequence[Index]) -> Index:
    integers = [x for x in factors if isinstance(x, int)]
    if len(integers) == len(factors):
        return math.gcd(*integers)
    candidates = filter(None, map(_magnitude, factors))
    return next((x for x in candidates if all(y // x * x == y for y in factors)), 1)
