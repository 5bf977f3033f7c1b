"""The operators, and the functions of Python, ``math`` and NumPy that a kernel may call."""

from __future__ import annotations

import ast
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...core.dtypes import BOOL, DTYPE_NAMES, F64, is_float, is_integer
from ...dialects.nn import vocabulary
from ...errors import UnsupportedError
from . import integers, scalars, tiles
from .arrays import Array, Arrays
from .branches import choose
from .integers import Int
from .iterations import ITERATORS, Iteration
from .kinds import describe, parts_of
from .scalars import Scalar, run_python
from .subscripts import get_item

OPERATORS: dict[type, tuple[Callable[..., Any], np.ufunc]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.MatMult: (operator.matmul, np.matmul),
    ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Invert: (operator.invert, np.invert),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
    type(abs): (abs, np.absolute),
}

_ON_CONSTANTS = (
    *(np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype),
    *(np.array, np.asarray, np.eye, np.linspace, np.tri, pow, str),
)
"""These, like any function of ``math`` and any ufunc, can be run while translating."""


def is_constant(x: Any) -> bool:
    if isinstance(x, tuple | slice):
        return all(map(is_constant, parts_of(x)))
    return not isinstance(x, Int | Scalar | Array | Iteration)


def from_python(arrays: Arrays, x: Any) -> Any:
    """Of a constant that has just been computed."""
    if isinstance(x, np.ndarray):
        return arrays.new(arrays.constant(x)) if x.ndim else x[()]
    return x


def operate(arrays: Arrays, kind: type, *operands: Any) -> Any:
    function, ufunc = OPERATORS[kind]
    if all(map(is_constant, operands)):
        return run_python(function, *operands)
    if all(isinstance(x, tuple) for x in operands) and kind is ast.Add:
        return function(*operands)
    if all(isinstance(x, tuple) for x in operands) and kind in (ast.Eq, ast.NotEq):
        a, b = operands
        tests = [truth(arrays, operate(arrays, ast.Eq, x, y)) for x, y in zip(a, b, strict=False)]
        is_equal = truth(
            arrays, reduce(partial(operate, arrays, ast.BitAnd), tests, len(a) == len(b))
        )
        return is_equal if kind is ast.Eq else scalars.negated(arrays.code, is_equal)
    if all(scalars.is_number(x) and scalars.is_weak(x) for x in operands):
        return scalars.python_operator(arrays.code, ufunc, operands)
    return tiles.call_ufunc(arrays, ufunc, operands)


def number_of(arrays: Arrays, x: Any) -> Any:
    if isinstance(x, Array) and not arrays.shape(x):
        return get_item(arrays, x, ())
    if not scalars.is_number(x):
        hint = ": use .any() or .all()" * (isinstance(x, Array) and x.dtype == BOOL)
        raise UnsupportedError(f"it needs a number, got {describe(x)}{hint}")
    return x


def truth(arrays: Arrays, x: Any) -> bool | Scalar:
    if isinstance(x, tuple) or is_constant(x):
        return run_python(bool, x)
    return scalars.truth(arrays.code, number_of(arrays, x))


def _extreme(name: str, arrays: Arrays, first: Any, *others: Any) -> Any:
    """As Python's, it keeps the earlier operand unless the later one is beyond it."""
    if not others and not (isinstance(first, tuple) and first):
        raise UnsupportedError(f"{name} needs several numbers: for an array, use its .{name}()")

    def pick(a: Any, b: Any) -> Any:
        if isinstance(a, Int | int) and isinstance(b, Int | int) and bool not in map(type, (a, b)):
            return getattr(integers, f"{name}imum")(a, b)
        if isinstance(a, Scalar) and is_integer(a.dtype) and a.dtype == getattr(b, "dtype", None):
            return scalars.apply(arrays.code, f"{name}imum", a, b)
        is_beyond = truth(arrays, operate(arrays, ast.Gt if name == "max" else ast.Lt, b, a))
        return choose(arrays, is_beyond, [lambda: b, lambda: a], name)

    return reduce(pick, [number_of(arrays, x) for x in ((first, *others) if others else first)])


def _length(arrays: Arrays, x: Any) -> Any:
    if isinstance(x, Array) and (shape := arrays.shape(x)):
        return shape[0]
    return x.count if isinstance(x, Iteration) else run_python(len, x)


def _float(arrays: Arrays, x: Any) -> Any:
    return scalars.weak(scalars.convert(arrays.code, number_of(arrays, x), F64))


def _rounding(name: str) -> Callable[..., Any]:
    def function(arrays: Arrays, x: Any) -> Any:
        code, x = arrays.code, number_of(arrays, x)
        if name != "trunc" and is_float(scalars.dtype_of(x)):
            x = scalars.apply(code, name, scalars.convert(code, x, F64))
        return scalars.as_integer(code, x)

    return function


def _real_function(name: str, arity: int = 1) -> Callable[..., Any]:
    def function(arrays: Arrays, *operands: Any) -> Any:
        if len(operands) != arity:
            raise UnsupportedError(f"it takes {arity} here, got {len(operands)} arguments")
        reals = (scalars.convert(arrays.code, number_of(arrays, x), F64) for x in operands)
        return scalars.weak(scalars.apply(arrays.code, name, *reals))

    return function


def _copysign(arrays: Arrays, x: Any, y: Any) -> Any:
    code = arrays.code
    operands = [scalars.value_of(code, _float(arrays, each)) for each in (x, y)]
    return Scalar(code.builder().value("math.copysign", operands, operands[0].type), F64, True)


def _as_array(arrays: Arrays, x: Any, dtype: Any = None) -> Any:
    """``np.array``, of an array or of a list of numbers."""
    if not isinstance(x, tuple) or not all(map(scalars.is_number, x)):
        return tiles.call(arrays, "astype", [x, dtype or scalars.common_type([x])], {})
    dtype = np.result_type(*map(scalars.dtype_of, x)) if dtype is None else np.dtype(dtype)
    return tiles.call(arrays, "stack", [[scalars.convert(arrays.code, y, dtype) for y in x]], {})


_SAME_IN_NUMPY = (
    *("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "fabs"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite"),
)

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    abs: lambda arrays, x: operate(arrays, type(abs), x),
    pow: lambda arrays, x, y: operate(arrays, ast.Pow, x, y),
    divmod: lambda arrays, x, y: tuple(operate(arrays, k, x, y) for k in (ast.FloorDiv, ast.Mod)),
    len: _length,
    int: _rounding("trunc"),
    round: _rounding("rint"),
    float: _float,
    bool: lambda arrays, x: scalars.weak(truth(arrays, x)),
    slice: lambda arrays, *parts: run_python(slice, *parts),
    **{getattr(math, name): _rounding(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _real_function(name) for name in _SAME_IN_NUMPY},
    **{
        getattr(math, f"a{name}"): _real_function(f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    math.atan2: _real_function("arctan2", 2),
    math.hypot: _real_function("hypot", 2),
    math.fmod: _real_function("fmod", 2),
    math.pow: _real_function("power", 2),
    math.copysign: _copysign,
    np.array: _as_array,
}
"""Each takes the ``Arrays`` first. Python runs the function itself if the rest are constants."""


def call(arrays: Arrays, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = getattr(function, "__name__", None) or describe(function)
    if not callable(function):
        raise UnsupportedError(f"{name} cannot be called")
    rule = ITERATORS.get(function) or tiles.CREATORS.get(function)
    dtype = next((x for x in DTYPE_NAMES if function is x.type), None)
    in_vocabulary = getattr(np, name, None) is function and name in vocabulary.FUNCTIONS
    is_pure = (
        dtype is not None or in_vocabulary or function in FUNCTIONS or function in _ON_CONSTANTS
    )
    is_pure |= isinstance(function, np.ufunc) or getattr(math, name, None) is function
    if is_pure and not rule and is_constant((*args, *kwargs.values())):
        return from_python(arrays, run_python(function, *args, **kwargs))
    if rule := rule or FUNCTIONS.get(function):
        return call_rule(name, partial(rule, arrays), args, kwargs)
    if dtype is not None:
        return call_rule(name, partial(_construct, arrays, dtype), args, kwargs)
    if isinstance(function, np.ufunc):
        if kwargs:
            raise UnsupportedError(f"np.{name} with {min(kwargs)}= is not supported in a kernel")
        return tiles.call_ufunc(arrays, function, args)
    if in_vocabulary:
        return tiles.call(arrays, name, args, kwargs)
    hint = f": for an array, use its .{name}()" * (function in (sum, any, all))
    module = {"numpy": "np.", "math": "math."}.get(getattr(function, "__module__", ""), "")
    raise UnsupportedError(f"{module}{name} is not supported in a kernel{hint}")


def call_rule(
    name: str, rule: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"{name}() in a kernel: {error}") from None
    return rule(*args, **kwargs)


def _construct(arrays: Arrays, dtype: Any, x: Any, /) -> Any:
    if isinstance(x, Array):
        return tiles.call(arrays, "astype", [x, dtype], {})
    return scalars.convert(arrays.code, number_of(arrays, x), dtype)


def attribute(arrays: Arrays, x: Any, name: str) -> Any:
    """Of an array, or of a scalar that is not a constant."""
    is_array = isinstance(x, Array)
    if not is_array and not (isinstance(x, Scalar) and not x.is_weak):
        raise UnsupportedError(f"{describe(x)} has no attribute '{name}' in a kernel")
    shape = arrays.shape(x) if is_array else ()
    match name:
        case "shape" | "ndim" | "dtype" | "itemsize":
            known = {"shape": shape, "ndim": len(shape), "dtype": x.dtype}
            return known.get(name, x.dtype.itemsize)
        case "size":
            return math.prod(shape)
        case "T":
            return tiles.call(arrays, "transpose", [x], {})
        case _ if name in ("fill", "item", "flatten") or (
            name in vocabulary.FUNCTIONS and hasattr(np.ndarray, name)
        ):
            return Method(x, name)
        case _:
            raise UnsupportedError(f".{name} is not supported in a kernel")


class Method:
    def __init__(self, receiver: Any, name: str) -> None:
        self.receiver, self.name = receiver, name

    def call(self, arrays: Arrays, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        x, name = self.receiver, self.name
        if name == "item":
            return call_rule(name, partial(_item, arrays, x), args, kwargs)
        if name == "flatten":
            return call_rule(name, lambda: arrays.new(arrays.tensor(x).ravel()), args, kwargs)
        if name in ("reshape", "transpose") and args and not isinstance(args[0], tuple):
            args = [tuple(args)]
        return tiles.call(arrays, name, [x, *args], kwargs)


def _item(arrays: Arrays, x: Any) -> Any:
    dtype = scalars.dtype_of(x := number_of(arrays, x))
    return FUNCTIONS[bool if dtype == BOOL else float if is_float(dtype) else int](arrays, x)
