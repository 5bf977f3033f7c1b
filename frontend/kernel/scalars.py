"""NumPy's scalars, and Python's floats and bools.

NumPy itself says which types an operation computes in, and ``nn``'s vocabulary what it computes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Block, SSAValue

from ...core.dtypes import BOOL, DTYPE_NAMES, F64, I64, U64, DType, is_float, is_integer
from ...core.index import Index
from ...dialects import nn
from ...dialects.common.types import tensor_type
from ...dialects.nn import vocabulary
from ...dialects.te import terms
from ...dialects.te.stage_graph import StageGraph
from ...dialects.te.terms import TensorRef, Term
from ...errors import UnsupportedError
from ...lowering.graph.nn_to_te import lower_block
from ...lowering.linalg.scalars import Scalars, scalar_type
from ...lowering.upstream.builder import INDEX
from . import integers
from .code import ENTRY, Code
from .integers import Int, Integer, index_of


@dataclass(frozen=True)
class Scalar:
    value: SSAValue
    """Signless, if it is an integer."""
    dtype: DType
    is_weak: bool = False
    """Whether it is Python's own float or bool, which takes the type of the other operand."""
    facts: tuple[Sequence[Index], Sequence[Index]] = field(default=((), ()), compare=False)
    """Of a bool: what is zero or more where it is true, and where it is false."""


Number: TypeAlias = bool | int | float | np.generic | Int | Scalar

COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "slt",
    "less_equal": "sle",
    "greater": "sgt",
    "greater_equal": "sge",
}
_WEAK: dict[DType, type] = {BOOL: bool, I64: int, F64: float}


def is_number(x: object) -> bool:
    return isinstance(x, Number) and not isinstance(x, np.flexible)


def is_weak(x: Number) -> bool:
    return x.is_weak if isinstance(x, Scalar) else not isinstance(x, np.generic)


def dtype_of(x: Number) -> DType:
    if isinstance(x, Scalar | np.generic):
        return supported(x.dtype)
    return BOOL if isinstance(x, bool) else F64 if isinstance(x, float) else I64


def supported(dtype: Any) -> DType:
    if dtype not in DTYPE_NAMES:
        raise UnsupportedError(f"the type {dtype} is not supported")
    return dtype


def promotion_type(x: Any) -> Any:
    """As ``ufunc.resolve_dtypes`` takes it, for a number or for anything with a ``dtype``."""
    if not is_number(x):
        return x.dtype
    return _WEAK[dtype_of(x)] if is_weak(x) and dtype_of(x) != BOOL else dtype_of(x)


def common_type(operands: Sequence[Any]) -> DType:
    samples = (x() if isinstance(x, type) else x for x in map(promotion_type, operands))
    return run_python(np.result_type, *samples)


def run_python(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For work on constants, whose failures are the kernel's."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedError(f"{type(error).__name__}: {error}") from None


def loop_types(ufunc: np.ufunc, operands: Sequence[Any]) -> list[DType]:
    """What NumPy converts each operand to."""
    types = list(map(promotion_type, operands))
    are_whole = all(np.dtype(x).kind in "biu" for x in types)
    if ufunc.__name__ in COMPARISONS and are_whole and any(x is int for x in types):
        return [U64 if x == U64 else I64 for x in types]  # It compares by value.
    if all(isinstance(x, type) for x in types):
        types = list(map(np.dtype, types))
    found = run_python(ufunc.resolve_dtypes, (*types, *[None] * ufunc.nout))
    return list(map(supported, found[: ufunc.nin]))


def convert(code: Code, x: Number, dtype: DType) -> np.generic | Scalar:
    """As ``np.float32(x)`` does, so a Python integer must fit."""
    if not isinstance(x, Int | Scalar):
        return run_python(lambda: x.astype(dtype) if isinstance(x, np.generic) else dtype.type(x))
    if isinstance(x, Scalar):
        return Scalar(x.value, dtype) if x.dtype == dtype else apply(code, "astype", x, dtype)
    low, high = integers.limits(x)
    if is_integer(dtype):
        fitting, message = np.iinfo(dtype), f"a Python integer is out of range for {dtype}"
        if low < fitting.min:
            integers.require_at_least(x, fitting.min, message)
        if high > fitting.max:
            integers.require_at_least(fitting.max, x, message)
        return Scalar(code.pure("arith.index_cast", [x.value], scalar_type(dtype)), dtype)
    wide: Number = Scalar(code.pure("arith.index_cast", [x.value], builtin.i64), I64)
    rounds_twice = is_float(dtype) and (max(-low, high) > 1 << 53 or dtype.itemsize < 4)
    return convert(code, convert(code, wide, F64) if rounds_twice else wide, dtype)


def weak(x: Number) -> Number:
    """Of a float64 or a bool."""
    if isinstance(x, Scalar):
        return replace(x, is_weak=True)
    return x.item() if isinstance(x, np.generic) else x


def value_of(code: Code, x: Number) -> SSAValue:
    """In its own type, which for a Python integer is ``index``."""
    if isinstance(x, Int | Scalar):
        return x.value
    if type(x) is int:
        return integers.value_of(code, x)
    data, known = np.array(x, dtype_of(x)), code.scopes[ENTRY].known
    if (key := (data.dtype, data.tobytes())) not in known:
        known[key] = code.builder(ENTRY).constant(data, scalar_type(data.dtype))
    return known[key]


def with_type(code: Code, value: SSAValue, type: Any) -> SSAValue:
    """``arith`` takes only signless integers, and an array of unsigned ones keeps their type."""
    if value.type == type:
        return value
    return code.builder().add(builtin.UnrealizedConversionCastOp.get([value], [type])).results[0]


def as_integer(code: Code, x: Number) -> Integer:
    """``int(x)``."""
    if not isinstance(x, Scalar):
        return x if isinstance(x, Int) else run_python(int, x)
    if is_float(x.dtype):
        return integers.truncated(code, value_of(code, convert(code, x, F64)))
    name = "arith.index_cast" if x.dtype.kind == "i" else "arith.index_castui"
    value = code.pure(name, [x.value], INDEX)
    if x.dtype == U64:
        integers.require_at_least(integers.within(code, value), 0, "it must be below 2**63")
    low, high = (0, 1) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return integers.within(code, value, low, high)


def truth(code: Code, x: Number) -> bool | Scalar:
    if not isinstance(x, Int | Scalar):
        return bool(x)
    found: Any = compare_integers("not_equal", x, 0) if isinstance(x, Int) else x
    return found if dtype_of(found) == BOOL else truth(code, convert(code, found, BOOL))


def negated(code: Code, x: bool | Scalar) -> bool | Scalar:
    if isinstance(x, bool):
        return not x
    value = code.pure("arith.xori", [x.value, value_of(code, True)], builtin.i1)
    return Scalar(value, BOOL, True, (x.facts[1], x.facts[0]))


def compare_integers(name: str, a: Integer, b: Integer) -> bool | Scalar:
    excess = index_of(a) - index_of(b)
    for x, sign in ((a, 1), (b, -1)):
        if isinstance(x, int) and not integers.LEAST <= x <= integers.MOST:
            excess = sign if x > 0 else -sign
    if isinstance(excess, int):
        return bool(getattr(np, name)(min(max(excess, -1), 1), 0))
    equal: list[Index] = [excess, -excess]
    unequal = [x - 1 for x, y, z in ((excess, a, b), (-excess, b, a)) if integers.at_least(y, z)]
    facts = {
        "eq": (equal, unequal),
        "ne": (unequal, equal),
        "sge": ([excess], [-excess - 1]),
        "slt": ([-excess - 1], [excess]),
        "sle": ([-excess], [excess - 1]),
        "sgt": ([excess - 1], [-excess]),
    }[predicate := COMPARISONS[name]]
    return Scalar(integers.compare(a, predicate, b), BOOL, True, facts)


def python_operator(code: Code, ufunc: np.ufunc, operands: Sequence[Number]) -> Number:
    """On Python's own numbers, of which one is not a constant."""
    name, dtypes = ufunc.__name__, set(map(dtype_of, operands))
    if dtypes == {BOOL} and name.startswith("bitwise"):
        return weak(call_ufunc(code, ufunc, operands))
    is_root = name == "power" and isinstance(operands[1], int) and operands[1] < 0
    if F64 not in dtypes and name != "divide" and not is_root:
        whole = [as_integer(code, x) for x in operands]
        if name in COMPARISONS:
            return compare_integers(name, *whole)
        if name in integers.FUNCTIONS:
            return integers.FUNCTIONS[name](*whole)
    if name in ("divide", "floor_divide", "remainder"):
        require(code, truth(code, operands[1]), "a Python number is divided by zero")
    return weak(call_ufunc(code, ufunc, [convert(code, operands[0], F64), *operands[1:]]))


def require(code: Code, condition: bool | Scalar, message: str) -> None:
    if condition is not True:
        code.require(value_of(code, condition), message)
    if isinstance(condition, Scalar):
        code.scopes[-1].facts += condition.facts[0]


def call_ufunc(code: Code, ufunc: np.ufunc, operands: Sequence[Number]) -> Number:
    dtypes, name = loop_types(ufunc, operands), ufunc.__name__
    if name in COMPARISONS and set(dtypes) == {I64, U64}:
        return _compare_with_unsigned(code, ufunc, operands, dtypes.index(I64))
    given: list[Any] = [convert(code, x, y) for x, y in zip(operands, dtypes, strict=True)]
    if name == "power" and type(operands[1]) is int:
        given[1] = operands[1]  # A small one makes a product.
    return apply(code, name, *given)


def _compare_with_unsigned(
    code: Code, ufunc: np.ufunc, operands: Sequence[Number], signed: int
) -> Number:
    """No type holds both an int64 and a uint64."""
    if_negative = ufunc(*((0, 1) if signed == 0 else (1, 0)))
    given, x = list(operands), operands[signed]
    if isinstance(x, int) and not 0 <= x < 1 << 64:
        return if_negative if x < 0 else ufunc(*((1, 0) if signed == 0 else (0, 1)))
    x = convert(code, x, U64 if isinstance(x, int) else I64)
    given[signed], is_negative = convert(code, x, U64), apply(code, "less", x, x.dtype.type(0))
    return apply(code, "where", is_negative, if_negative, apply(code, ufunc.__name__, *given))


def apply(code: Code, name: str, *arguments: Any) -> Any:
    """A function of the vocabulary, on NumPy's scalars."""
    variables = [x for x in arguments if isinstance(x, Scalar)]
    inputs, term = _formula(name, *map(_Operand.of, arguments))
    if isinstance(term, terms.Constant):
        return term.value[()]
    scalars = Scalars(block := Block(), {}, {}.__getitem__)
    scalars.known.update(zip(inputs, (x.value for x in variables), strict=True))
    value = scalars.value(term)
    for op in list(block.ops):
        code.builder().add(block.detach_op(op))
    return Scalar(value, term.dtype)


@dataclass(frozen=True)
class _Operand:
    dtype: DType
    bits: bytes | None

    @staticmethod
    def of(x: Any) -> Any:
        if isinstance(x, np.generic):
            return _Operand(x.dtype, x.tobytes())
        return _Operand(x.dtype, None) if isinstance(x, Scalar) else x


@lru_cache(1 << 10, typed=True)
def _formula(name: str, *arguments: Any) -> tuple[list[Term], Term]:
    """A term for each operand that is not a constant, and the result in terms of those."""
    graph = nn.Graph((block := Block()).add_op)

    def tensor(x: Any) -> Any:
        if not isinstance(x, _Operand):
            return x
        if x.bits is None:
            return graph(block.insert_arg(tensor_type((), x.dtype), len(block.args)))
        return graph.full((), np.frombuffer(x.bits, x.dtype)[0], x.dtype)

    result = vocabulary.call(graph, name, *map(tensor, arguments))
    if result.rank:
        raise UnsupportedError(f"np.{name} needs an array, got a scalar")
    block.add_op(nn.YieldOp.of([result.value]))
    stages = StageGraph([TensorRef((), graph(x).dtype) for x in block.args])
    (output,) = lower_block(stages, block, stages.inputs)
    known = {x: terms.load(x, ()) for x in stages.inputs}
    inlined = terms.Substitution({}, lambda tensor, at, depth: known[tensor])
    for stage in stages.stages:
        known[stage.results[0]] = inlined(stage.expressions[0])
    return [known[x] for x in stages.inputs], known[output]
