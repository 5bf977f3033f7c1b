"""Builds and runs the Python function that a piece of IR is translated to.

The source holds only names and numbers that are made here. Anything from the user's text is an
object in the function's namespace.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from ....core.limits import MAX_CALL_DEPTH
from ....errors import InputError
from ...common.diagnostics import place_of
from ..core import PlacedInputError
from .scalars import NAMESPACE

_OWN_FRAMES = 1000
_OPS = "__ops__"
"""In a function's namespace: the operation that each line is part of."""
_AFFINE = {
    "Add": "({} + {})",
    "Mul": "({} * {})",
    "Mod": "({} % {})",
    "FloorDiv": "({} // {})",
    "CeilDiv": "-(-{} // {})",
}


def affine_source(expression: AffineExpr, operands: Sequence[str], dims: int) -> str:
    match expression:
        case AffineConstantExpr():
            return f"({expression.value})"
        case AffineDimExpr():
            return operands[expression.position]
        case AffineSymExpr():
            return operands[dims + expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    left, right = (affine_source(x, operands, dims) for x in (expression.lhs, expression.rhs))
    text = _AFFINE[expression.kind.name].format(left, right)
    divides = expression.kind.name not in ("Add", "Mul")
    is_safe = isinstance(expression.rhs, AffineConstantExpr) and expression.rhs.value
    return f"({text} if {right} else 0)" if divides and not is_safe else text


def listed(items: Iterable[str]) -> str:
    """A tuple, of any length."""
    return f"({''.join(f'{x}, ' for x in items)})"


class Source:
    def __init__(self, scope: Operation | Region | Block) -> None:
        self.scope, self.depth = scope, 1
        self.op: Operation | None = None
        self._lines: list[tuple[str, Operation | None]] = []
        self._names: dict[SSAValue, str] = {}
        self._namespace = dict(NAMESPACE)
        self._count = 0

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def name(self, value: SSAValue) -> str:
        if value not in self._names:
            self._names[value] = self.fresh()
        return self._names[value]

    def names(self, values: Iterable[SSAValue]) -> list[str]:
        return [self.name(value) for value in values]

    def constant(self, thing: object) -> str:
        self._namespace[name := self.fresh()] = thing
        return name

    def line(self, text: str) -> None:
        self._lines.append((" " * self.depth + text, self.op))

    def assign(self, targets: Iterable[SSAValue], sources: Sequence[str]) -> None:
        """All at once, since they may swap."""
        if sources:
            self.line(f"{', '.join(self.names(targets))} = {', '.join(sources)}")

    @contextmanager
    def indented(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self.depth, start = self.depth + 1, len(self._lines)
        yield
        if len(self._lines) == start:
            self.line("pass")
        self.depth -= 1

    def free_values(self) -> list[SSAValue]:
        return [value for value in self._names if not self.scope.is_ancestor(value.owner)]

    def function(self, parameters: Sequence[str]) -> Callable[..., tuple[Any, ...]]:
        lines = [(f"def function({', '.join(parameters)}):", None), *self._lines]
        self._namespace[_OPS] = [op for _, op in lines]
        exec("\n".join(text for text, _ in lines), self._namespace)
        return self._namespace["function"]


@contextmanager
def running() -> Iterator[None]:
    """Around translated code. Gives an error the place of the operation whose line raised it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, MAX_CALL_DEPTH + _OWN_FRAMES))
    try:
        with np.errstate(all="ignore"):
            yield
    except PlacedInputError:
        raise
    except (InputError, RecursionError, ValueError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        ops = [x.f_globals[_OPS][line - 1] for x, line in frames if _OPS in x.f_globals]
        if not ops or not (reason := _reason(error)):
            raise
        calls = [op for op in ops if op.name == "func.call" and isinstance(error, RecursionError)]
        raise PlacedInputError(f"{place_of((calls or ops)[-1])}: {reason}") from None
    finally:
        sys.setrecursionlimit(limit)


READ_ONLY = (
    "cannot write to a constant, or to an input that is read-only, has another element type or "
    "shares memory with another"
)


def _reason(error: Exception) -> str | None:
    if isinstance(error, RecursionError):
        return f"calls nest more than {MAX_CALL_DEPTH:,} deep"
    if isinstance(error, InputError):
        return str(error)
    return READ_ONLY if "read-only" in str(error) else None
