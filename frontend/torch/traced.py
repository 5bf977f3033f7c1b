"""The types and symbolic sizes that PyTorch traces, as Lamina's."""

from __future__ import annotations

from functools import reduce
from typing import Any

from ...core.dtypes import BOOL, ELEMENT_TYPES, F64, I64, DType
from ...core.index import Index, maximum, minimum, product, symbol, total
from ...errors import UnsupportedError
from ..converters import require
from .graph import Value

torch = require("torch", "torch")

TORCH_TYPES = {x.dtype: getattr(torch, x.numpy) for x in ELEMENT_TYPES}
_DTYPES = {theirs: ours for ours, theirs in TORCH_TYPES.items()}
_SCALAR_TYPES = {torch.SymInt: I64, torch.SymFloat: F64, torch.SymBool: BOOL}


def element_type(dtype: Any) -> DType:
    """Of a complex number, that of its parts."""
    if (dtype := dtype.to_real()) not in _DTYPES:
        raise UnsupportedError(f"the element type {dtype} is not supported")
    return _DTYPES[dtype]


def is_symbolic(traced: Any) -> bool:
    return type(traced) in _SCALAR_TYPES


def value_of(name: str, traced: Any) -> Value:
    """A symbolic number becomes a tensor of rank 0."""
    if is_symbolic(traced):
        return Value(name, (), _SCALAR_TYPES[type(traced)])
    if traced.layout != torch.strided or traced.is_nested:
        raise UnsupportedError("sparse and nested tensors are not supported")
    is_complex = traced.dtype.is_complex
    shape = (*map(index_of, traced.shape), *[2] * is_complex)
    return Value(name, shape, element_type(traced.dtype), is_complex)


def index_of(size: Any) -> Index:
    """An ``int`` or a ``SymInt``, whose symbols must be zero or more."""
    return (
        size if isinstance(size, int) else index_of_expression(size.node.expr, size.node.shape_env)
    )


def index_of_expression(expr: Any, shape_env: Any) -> Index:
    if expr.is_Integer:
        return int(expr)
    if expr.is_Symbol and expr.is_integer and shape_env.bound_sympy(expr).lower >= 0:
        return symbol(expr.name)
    kind = type(expr).__name__
    if kind in ("Add", "Mul", "Max", "Min", "Identity"):
        parts = [index_of_expression(x, shape_env) for x in expr.args]
        if kind in ("Max", "Min"):
            return reduce(maximum if kind == "Max" else minimum, parts)
        return product(parts) if kind == "Mul" else total(parts)
    if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] >= 0:
        return product([index_of_expression(expr.args[0], shape_env)] * int(expr.args[1]))
    divides = kind in ("FloorDiv", "CleanDiv", "Mod", "PythonMod")
    if divides and shape_env.bound_sympy(expr.args[1]).lower > 0:
        a, b = (index_of_expression(x, shape_env) for x in expr.args)
        return a // b if kind.endswith("Div") else a % b
    raise UnsupportedError(f"the size {expr} is not supported")
