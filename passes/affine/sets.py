"""Affine loops and conditions as isl's sets, and the bound on isl's work."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import islpy as isl
from xdsl.ir import Operation, SSAValue

from .composition import Composer
from .expressions import Affine, Function
from .loops import constraints_of, ranges_of

MAX_OPERATIONS = 2_000_000
"""isl's own count of the work that one pass may do on one nest. That takes about a second."""

_LOCK = threading.RLock()


class GaveUpError(Exception):
    """isl has spent its operations, or failed: its dataflow analysis does on some valid input."""


@cache
def context() -> isl.Context:
    """Not islpy's default one, whose options belong to the user."""
    return isl.Context()


@contextmanager
def bounded(operations: int) -> Iterator[None]:
    """All work with isl goes inside, since a context serves one thread at a time."""
    with _LOCK:
        context().reset_operations()
        context().set_max_operations(operations)
        try:
            yield
        except isl.Error as error:
            spent = f"isl needs more than {operations:,} operations"
            raise GaveUpError(spent if is_spent() else f"isl failed: {error}") from error
        finally:
            context().set_max_operations(0)


def is_spent() -> bool:
    try:
        isl.Set("{ [0] }", context())
    except isl.Error:
        return True
    return False


class Names(dict[SSAValue, str]):
    """isl's names for values. One that has none becomes a parameter."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters: dict[str, SSAValue] = {}

    def __missing__(self, value: SSAValue) -> str:
        self[value] = name = f"p{len(self.parameters)}"
        self.parameters[name] = value
        return name

    def text(self, x: Affine) -> str:
        def atom(x: SSAValue | Function) -> str:
            if isinstance(x, SSAValue):
                return self[x]
            inner, divisor = self.text(x.lhs), x.rhs.constant
            return (
                f"floor(({inner})/{divisor})"
                if x.kind == "floordiv"
                else f"(({inner}) mod {divisor})"
            )

        return " + ".join([*(f"{n}*{atom(a)}" for a, n in x.terms.items()), str(x.constant)])

    def conditions(
        self, op: Operation, around: Iterable[Operation], compose: Composer
    ) -> list[str]:
        """What the affine loops and conditionals among ``around`` say when ``op`` runs."""
        found: list[str] = []
        for outer in around:
            if outer.name in ("affine.for", "affine.parallel"):
                for x in ranges_of(outer):
                    name = self[x.variable]
                    lower, upper = (filter(None, map(compose, side)) for side in (x.lower, x.upper))
                    found += (f"{self.text(bound)} <= {name}" for bound in lower)
                    found += (f"{name} < {self.text(bound)}" for bound in upper)
            elif outer.name == "affine.if":
                given = constraints_of(outer)
                if expressions := compose.each(x.expression for x in given):
                    signs = ("=" if x.is_equality else ">=" for x in given)
                    holds = conjunction(
                        [f"{self.text(x)} {y} 0" for x, y in zip(expressions, signs, strict=True)]
                    )
                    found.append(holds if outer.regions[0].is_ancestor(op) else f"not ({holds})")
        return found

    def declared(self, pieces: Iterable[str]) -> str:
        """A set or a map of these pieces."""
        body = "; ".join(pieces)
        return f"[{', '.join(self.parameters)}] -> {{ {body} }}"


def conjunction(conditions: Sequence[str]) -> str:
    return " and ".join(f"({x})" for x in conditions) or "true"
