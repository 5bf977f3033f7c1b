"""The meaning of ``arith`` and ``math``: a Python expression for each operation.

The operands are ``a``, ``b`` and ``c``. Integers are signed, or unsigned as ``ua`` and ``ub``, and
have so many ``bits``. The result is wrapped or rounded to its type. Translated loops hold these
expressions as they are, and for arrays they are rewritten to use NumPy.
"""

from __future__ import annotations

import ast
import ctypes
import math
import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ....core.dtypes import BOOL, F32, F64, I8, U8, U64, DType, is_float, is_float8, working_type
from ...common import scalar
from ...common.types import SCALAR_TYPES
from ...upstream.arith import ATOMIC_KINDS

_ROUNDS_AWAY = "a % b != 0 and (a < 0) != (b < 0)"
_SIGNS = "a < b or a == b and signbit(a)"
_IN_FLOAT64 = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 "
    "sin sinh tan tanh"
)

_VECTORISED = {
    **dict.fromkeys(("addi", "addf"), "a + b"),
    **dict.fromkeys(("subi", "subf"), "a - b"),
    **dict.fromkeys(("muli", "mulf"), "a * b"),
    "divsi": f"0 if b == 0 else a // b + ({_ROUNDS_AWAY})",
    "remsi": f"0 if b == 0 else a % b - b if {_ROUNDS_AWAY} else a % b",
    "floordivsi": "0 if b == 0 else a // b",
    "ceildivsi": "0 if b == 0 else a // b + (a % b != 0)",
    "divui": "0 if ub == 0 else ua // ub",
    "remui": "0 if ub == 0 else ua % ub",
    "ceildivui": "0 if ub == 0 else ua // ub + (ua % ub != 0)",
    "minsi": "a if a < b else b",
    "maxsi": "b if a < b else a",
    "minui": "a if ua < ub else b",
    "maxui": "b if ua < ub else a",
    "andi": "a & b",
    "ori": "a | b",
    "xori": "a ^ b",
    "shli": "a << b if ub < bits else 0",
    "shrui": "ua >> ub if ub < bits else 0",
    "shrsi": "a >> b if ub < bits else a >> bits - 1",
    **dict.fromkeys(("absi", "absf"), "abs(a)"),
    "divf": "a / b",
    "remf": "fmod(a, b)",
    "negf": "-a",
    "minimumf": f"a if {_SIGNS} or a != a else b",
    "maximumf": f"b if {_SIGNS} or b != b else a",
    "minnumf": f"a if {_SIGNS} or b != b else b",
    "maxnumf": f"b if {_SIGNS} or a != a else a",
    **dict.fromkeys(("extsi", "trunci", "index_cast", "extf", "truncf"), "a"),
    **dict.fromkeys(("extui", "index_castui"), "ua"),
    "sitofp": "int64(a)",
    "uitofp": "uint64(ua)",
    **{x: f"{x}(a)" for x in ("ceil", "floor", "trunc", "sqrt", "isnan", "isinf", "isfinite")},
    "roundeven": "rint(a)",
    "round": "trunc(a) + sign(a) if abs(a - trunc(a)) >= 0.5 else trunc(a)",
    "rsqrt": "1 / sqrt(a)",
    "copysign": "copysign(a, b)",
    **{x: f"{x}(float64(a))" for x in _IN_FLOAT64.split()},
    "atan2": "atan2(float64(a), float64(b))",
    **dict.fromkeys(("powf", "fpowi"), "power(float64(a), float64(b))"),
}

FMA = "fma(a, b, c)"
_ONE_BY_ONE = {
    "fma": FMA,
    "fptosi": "saturated(a, -(1 << result_bits - 1), (1 << result_bits - 1) - 1)",
    "fptoui": "saturated(a, 0, (1 << result_bits) - 1)",
    "ctlz": "bits - ua.bit_length()",
    "cttz": "(ua & -ua).bit_length() - 1 if ua else bits",
    "ctpop": "ua.bit_count()",
    "ipowi": "pow(a, b, 1 << bits) if b >= 0 else a ** (b & 1) if abs(a) == 1 else 0",
    "addui_extended": "a + b; ua + ub >> bits",
    "mulsi_extended": "a * b; a * b >> bits",
    "mului_extended": "a * b; ua * ub >> bits",
}
"""These need Python's numbers, so an array's elements take turns. A semicolon parts results."""

_ORDERS = ("<", "<=", ">", ">=")
_FLOAT_TESTS = ("a == b", "a > b", "a >= b", "a < b", "a <= b", "a < b or a > b")
_PREDICATES = {
    "cmpi": ["a == b", "a != b", *(f"{u}a {x} {u}b" for u in ("", "u") for x in _ORDERS)],
    "cmpf": [
        "a < a",
        *_FLOAT_TESTS,
        "a == a and b == b",
        *(f"{test} or a != a or b != b" for test in _FLOAT_TESTS),
        "a != a or b != b",
        "a == a or a != a",
    ],
}
"""In the order of MLIR's enumerations."""


def _saturated(x: np.floating[Any], least: int, most: int) -> int:
    return 0 if x != x else int(min(max(float(x), least), most))


@cache
def _c_fma(dtype: DType) -> Callable[..., float]:
    name, kind = ("fmaf", ctypes.c_float) if dtype == F32 else ("fma", ctypes.c_double)
    return ctypes.CFUNCTYPE(*[kind] * 4)((name, ctypes.CDLL(None)))


NAMESPACE: dict[str, Any] = {
    **{
        name: getattr(np, name, None) or np.vectorize(getattr(math, name), [F64])
        for row in _VECTORISED.values()
        for name in re.findall(r"(\w+)\(", row)
        if name != "abs"
    },
    "saturated": _saturated,
    "fma": lambda a, b, c: _c_fma(a.dtype)(a, b, c),
    "cast": lambda x, dtype: scalar.cast(np.asarray(x), dtype)[()],
    "where": np.where,
    "dtype": np.dtype,
    **{x.name: x.type for x in SCALAR_TYPES if is_float(x)},
}
"""What the expressions may call."""


def meaning(op: Operation) -> str | None:
    dialect, _, name = op.name.partition(".")
    if dialect not in ("arith", "math"):
        return None
    if name in _PREDICATES:
        predicate: Any = op.properties["predicate"]
        return _PREDICATES[name][predicate.value.data]
    return _VECTORISED.get(name) or _ONE_BY_ONE.get(name)


def _bits(dtype: DType) -> int:
    return 1 if dtype == BOOL else 8 * dtype.itemsize


@cache
def templates(row: str, operands: tuple[DType, ...], results: tuple[DType, ...]) -> list[str]:
    """For each result, Python on scalars, where ``{0}`` stands for the first operand."""
    words = {"bits": str(_bits(operands[0])), "result_bits": str(_bits(results[0]))}
    for number, (word, dtype) in enumerate(zip("abc", operands, strict=False)):
        x = f"{{{number}}}"
        if dtype == BOOL:
            words |= {word: f"(-1 if {x} else 0)", f"u{word}": f"(1 if {x} else 0)"}
        elif is_float(dtype):
            words[word] = x if working_type(dtype) == dtype else f"float32({x})"
        else:
            words |= {word: x, f"u{word}": f"({x} & {2 ** _bits(dtype) - 1})"}

    def converted(text: str, dtype: DType) -> str:
        if dtype == BOOL:
            return text if is_float(operands[0]) and "saturated" not in row else f"({text}) & 1"
        if not is_float(dtype):
            half = 2 ** (_bits(dtype) - 1)
            return f"(({text}) + {half} & {2 * half - 1}) - {half}"
        if working_type(dtype) != dtype:
            if is_float8(dtype):
                return f"cast({text}, dtype({dtype.name}))"
            return f"{dtype.name}(float32({text}))"
        is_typed = set(operands) == {dtype} and not re.search(r"float64|fma", text)
        return text if is_typed else f"{dtype.name}({text})"

    parts = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), row).split("; ")
    return list(map(converted, parts, results))


class _ForArrays(ast.NodeTransformer):
    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(ast.Name("where"), [node.test, node.body, node.orelse], [])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda left, right: ast.BinOp(left, operator, right), node.values)


@cache
def _for_arrays(row: str) -> Any:
    return compile(ast.unparse(_ForArrays().visit(ast.parse(row))), "<arith>", "eval")


@cache
def _for_elements(template: str) -> Callable[..., Any]:
    return eval(f"lambda a, b=0, c=0: {template.format(*'abc')}", NAMESPACE)


def on_arrays(row: str, operands: Sequence[np.ndarray], *results: DType) -> list[np.ndarray]:
    """The operands broadcast."""
    if row in _ONE_BY_ONE.values():
        spread = np.broadcast_arrays(*operands)
        columns = [[*x.flat] if is_float(x.dtype) else x.reshape(-1).tolist() for x in spread]
        functions = map(_for_elements, templates(row, tuple(x.dtype for x in spread), results))
        return [
            np.array([*map(function, *columns)], dtype).reshape(spread[0].shape)
            for function, dtype in zip(functions, results, strict=True)
        ]
    words: dict[str, Any] = {"bits": _bits(operands[0].dtype)}
    for word, x in zip("abc", operands, strict=False):
        if x.dtype == BOOL:
            words |= {word: -x.astype(I8), f"u{word}": x.astype(U8)}
        elif is_float(x.dtype):
            words[word] = x.astype(working_type(x.dtype), copy=False)
        else:
            words |= {word: x, f"u{word}": x.view(f"u{x.itemsize}")}
    result, (dtype,) = np.asarray(eval(_for_arrays(row), NAMESPACE, words)), results
    if dtype == BOOL and result.dtype != BOOL:
        result = np.asarray(result.astype(U64) & 1)
    return [scalar.cast(result, dtype)]


def combiner(kind: Any, dtype: DType) -> str:
    """The name of the operation for a ``vector.kind`` or an ``arith::AtomicRMWKind``."""
    if hasattr(kind, "value"):
        name = ATOMIC_KINDS[kind.value.data]
    else:
        name = getattr(kind.data, "value", kind.data)
    if name in ("add", "mul"):
        return name + ("f" if is_float(dtype) else "i")
    return name if name == "assign" or name in _VECTORISED else f"{name}i"


def combining_row(name: str) -> str:
    return _VECTORISED.get(name, "b")  # To assign is no operation of arith.


def identity(name: str, dtype: DType) -> np.ndarray:
    """What a reduction over nothing gives."""
    if name in ("minnumf", "maxnumf"):
        return np.array(math.nan, dtype)
    if name in ("andi", "minui") or (name, dtype) == ("maxsi", BOOL):
        return np.array(-1).astype(dtype)
    if name in ("ori", "xori", "maxui", "assign") or (name, dtype) == ("minsi", BOOL):
        return np.zeros((), dtype)
    return scalar.identity(name[:3], dtype)
