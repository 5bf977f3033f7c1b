"""The variables that the iterations of a parallel loop accumulate into."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import BOOL, is_float
from ...errors import UnsupportedError
from .kinds import NumberKind

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.add,
    ast.Mult: np.multiply,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
}
_CALLS: dict[Any, np.ufunc] = {
    **dict.fromkeys((max, np.maximum), np.maximum),
    **dict.fromkeys((min, np.minimum), np.minimum),
}


class Reduction(NamedTuple):
    ufunc: np.ufunc
    step: Any
    """The class of the operator that the source uses, or its function."""

    def identity(self, kind: NumberKind) -> Any:
        dtype, name = kind.dtype, self.ufunc.__name__
        if dtype == BOOL:
            number: Any = self.operation(kind) == "arith.andi"
        elif name in ("maximum", "minimum"):
            limits = (
                (-math.inf, math.inf)
                if is_float(dtype)
                else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            )
            number = limits[name == "minimum"]
        else:
            number = -0.0 if name == "add" else self.ufunc.identity
        x = np.array(number).astype(dtype)[()]
        return x.item() if kind.is_weak else x

    def operation(self, kind: NumberKind) -> str:
        name, dtype = self.ufunc.__name__, kind.dtype
        if name.startswith("bitwise"):
            return f"arith.{name.removeprefix('bitwise_')}i"
        if dtype == BOOL:
            return "arith.ori" if name in ("add", "maximum") else "arith.andi"
        if name in ("add", "multiply"):
            if name == "multiply" and kind.is_integer:
                raise UnsupportedError("a parallel product needs a NumPy type, such as np.int64")
            return f"arith.{name[:3]}{'f' if is_float(dtype) else 'i'}"
        return (
            f"arith.{name}f"
            if is_float(dtype)
            else f"arith.{name[:3]}{'u' if dtype.kind == 'u' else 's'}i"
        )


def reduction_of(
    name: str, body: Sequence[ast.stmt], evaluate: Callable[[ast.expr], Any]
) -> Reduction | None:
    """Nothing, unless every mention of the variable is a step of one reduction."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    steps = [x for node in nodes for x in _steps(name, node, evaluate)]
    mentions = sum(_is_name(node, name) for node in nodes)
    is_whole = sum(count for _, count in steps) == mentions
    return steps[0][0] if is_whole and len({x.ufunc for x, _ in steps}) == 1 else None


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _steps(
    name: str, node: ast.AST, evaluate: Callable[[ast.expr], Any]
) -> Iterator[tuple[Reduction, int]]:
    """With how often the step mentions the variable."""

    def of_operator(op: ast.operator) -> Reduction:
        return Reduction(_OPERATORS[type(op)], ast.Add if isinstance(op, ast.Sub) else type(op))

    match node:
        case ast.AugAssign(target, op) if _is_name(target, name) and type(op) in _OPERATORS:
            yield of_operator(op), 1
        case ast.Assign([target], ast.BinOp(left, op, right)) if _is_name(target, name):
            is_step = _is_name(left, name) or (
                _is_name(right, name) and not isinstance(op, ast.Sub)
            )
            if is_step and type(op) in _OPERATORS:
                yield of_operator(op), 2
        case ast.Assign([target], ast.Call(function, args, [])) if _is_name(target, name):
            if any(_is_name(x, name) for x in args) and (called := evaluate(function)) in _CALLS:
                yield Reduction(_CALLS[called], called), 2
        case _:
            pass
