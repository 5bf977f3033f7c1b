"""Complex tensors, which are real ones with a last axis for the two parts.

``as_real`` gives a node that touches one the operator ``complex::<name>``, and tags those operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ....core.dtypes import is_float
from ....core.index import Index, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flip, move_axis, stack, take
from ....dialects.nn.helpers.fourier import fourier_transform
from ....dialects.nn.helpers.transcendental import atan2, hypot
from ..graph import Argument, Node, Value
from ..operators import RULES
from ..rules import Context, RuleTable, Traced, axis_of, tensor_of

rule = RuleTable()

_TAG = "complex::"


class Complex(NamedTuple):
    real: Tensor
    imaginary: Tensor


def as_real(node: Node) -> Node:
    def tagged(x: Argument) -> Argument:
        if isinstance(x, tuple):
            return tuple(map(tagged, x))
        if isinstance(x, complex):
            return _TAG, x.real, x.imag
        return (_TAG, x) if isinstance(x, Value) and x.is_complex else x

    if not node.is_complex or node.operator.startswith((_TAG, "lamina::")):
        return node
    return node._replace(
        operator=_TAG + node.operator, arguments=tuple(map(tagged, node.arguments))
    )


def _untagged(x: Any, node: Context) -> Any:
    match x:
        case (str(tag), Tensor() as pair) if tag == _TAG:
            return Complex(*(take(pair, pair.rank - 1, part) for part in (0, 1)))
        case (str(tag), *parts) if tag == _TAG:
            return Complex(*(node.graph.full((), part, node.dtype) for part in parts))
    return [_untagged(item, node) for item in x] if isinstance(x, tuple) else x


def _paired(x: Complex | Tensor | None) -> Tensor | None:
    if not isinstance(x, Complex):
        return x
    shape = x.real.graph.broadcast_shapes(x.real.shape, x.imaginary.shape)
    return stack([part.broadcast_to(shape) for part in x], len(shape))


def _rule(*operators: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The function takes the node first."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        @rule(*(_TAG + name for name in operators))
        def wrapped(*arguments: Any, node: Context) -> Any:
            made = function(node, *_untagged(arguments, node))
            return list(map(_paired, made)) if isinstance(made, list) else _paired(made)

        return function

    return add


def _complex(node: Context, x: Any) -> Complex:
    """In the result's precision."""
    parts = x if isinstance(x, Complex) else (x, 0)
    return Complex(*(tensor_of(node.graph, part, node.dtype) for part in parts))


def _on_each_part(operator: str, node: Context, *arguments: Any) -> Any:
    """For an operator that only moves and adds elements."""

    def part(x: Any, number: int) -> Any:
        if isinstance(x, list):
            return [part(item, number) for item in x]
        if isinstance(x, Complex):
            return x[number]
        is_data = isinstance(x, Tensor) and (is_float(x.dtype) or operator not in _INDEXED)
        return x.graph.full(x.shape, 0, x.dtype) if is_data and number else x

    require(operator != "constant_pad_nd" or arguments[2] == 0, "it can pad only with zeros")
    of_part = replace(node, results=[x and Traced(x.shape[:-1], x.dtype) for x in node.results])
    real, imaginary = (RULES.rules[operator](of_part, *part([*arguments], n)) for n in (0, 1))
    if isinstance(real, Tensor):
        return Complex(real, imaginary)
    return [Complex(*parts) for parts in zip(real, imaginary, strict=True)]


_INDEXED = ("index.Tensor", "index_select", "gather")
for _operator in (
    *_INDEXED,
    *("alias", "clone", "copy", "lift_fresh_copy", "view", "_unsafe_view", "expand"),
    *("unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims", "permute", "transpose.int", "t"),
    *("slice.Tensor", "select.int", "slice_scatter", "select_scatter", "flip", "cat"),
    *("split.Tensor", "split_with_sizes", "constant_pad_nd", "sum.dim_IntList", "mean.dim", "neg"),
    *("zeros", "zeros_like", "new_zeros", "prims::broadcast_in_dim", "prims::view_of"),
):
    _rule(_operator)(partial(_on_each_part, _operator))

_rule("view_as_real", "resolve_conj")(lambda _, z: z)
_rule("view_as_complex")(lambda _, pair: pair)
_rule("complex")(lambda _, real, imaginary: Complex(real, imaginary))
_rule("polar")(lambda _, size, angle: Complex(size * angle.apply("cos"), size * angle.apply("sin")))
_rule("real")(lambda _, z: z.real)
_rule("imag")(lambda _, z: z.imaginary)
_rule("abs")(lambda _, z: hypot(*z))
_rule("angle")(lambda _, z: atan2(z.imaginary, z.real))
_rule("detach")(lambda _, z: Complex(*(part.stop_gradient() for part in z)))


@_rule("conj", "_conj", "conj_physical", "_conj_physical", "prims::conj", "prims::conj_physical")
def conjugate(_: Context, z: Complex) -> Complex:
    return Complex(z.real, -z.imaginary)


@_rule("_to_copy", "prims::convert_element_type")
def converted(node: Context, x: Complex | Tensor, *_: Any) -> Complex | Tensor:
    require(is_float(node.dtype), "a complex number becomes only a float")
    is_real = isinstance(x, Complex) and len(node.shape) == x.real.rank
    return _complex(node, x).real if is_real else _complex(node, x)


@_rule("where.self")
def where(node: Context, condition: Tensor, a: Any, b: Any) -> Complex:
    return Complex(*map(condition.select, _complex(node, a), _complex(node, b)))


def _product(a: Complex, b: Complex, times: Callable[[Tensor, Tensor], Tensor]) -> Complex:
    real = times(a.real, b.real) - times(a.imaginary, b.imaginary)
    return Complex(real, times(a.real, b.imaginary) + times(a.imaginary, b.real))


@_rule("mul.Tensor", "mul.Scalar")
def multiply(node: Context, a: Any, b: Any) -> Complex:
    return _product(_complex(node, a), _complex(node, b), Tensor.__mul__)


@_rule("mm", "bmm")
def matmul(_: Context, a: Complex, b: Complex) -> Complex:
    return _product(a, b, Tensor.__matmul__)


@_rule("div.Tensor", "div.Scalar")
def divide(node: Context, a: Any, b: Any) -> Complex:
    """By the divisor's size and direction in turn, since its square may overflow."""
    size = hypot(*(b := _complex(node, b)))
    turned = multiply(node, a, Complex(b.real / size, -b.imaginary / size))
    return Complex(*(part / size for part in turned))


@_rule("add.Tensor", "add.Scalar")
def add(node: Context, a: Any, b: Any, alpha: Any) -> Complex:
    b = _complex(node, b) if alpha == 1 else multiply(node, b, alpha)
    return Complex(*map(Tensor.__add__, _complex(node, a), b))


@_rule("sub.Tensor", "sub.Scalar")
def subtract(node: Context, a: Any, b: Any, alpha: Any) -> Complex:
    return add(node, a, Complex(*(-part for part in _complex(node, b))), alpha)


@_rule("exp")
def exp(_: Context, z: Complex) -> Complex:
    size = z.real.apply("exp")
    return Complex(size * z.imaginary.apply("cos"), size * z.imaginary.apply("sin"))


def _transformed(
    parts: Sequence[Tensor], axis: int, sign: int, scaling: int, bins: Index
) -> Complex:
    """``scaling`` divides by nothing, by the root of the length, or by the length."""
    rows = [move_axis(x, axis, x.rank - 1) for x in parts]
    *others, length = rows[0].shape
    y = fourier_transform(
        stack([x.reshape((product(others), length)) for x in rows], 1), bins, sign
    )
    if scaling:
        size = tensor_of(y.graph, length, y.dtype)
        y = y / (size.apply("sqrt") if scaling == 1 else size)
    results = (take(y, 1, part).reshape((*others, bins)) for part in (0, 1))
    return Complex(*(move_axis(x, len(others), axis) for x in results))


@_rule("_fft_c2c")
def fft(_: Context, z: Complex, dims: Sequence[int], scaling: int, is_forward: bool) -> Complex:
    for axis in (axis_of(dim, z.real) for dim in dims):
        z = _transformed(z, axis, -1 if is_forward else 1, scaling, z.real.shape[axis])
    return z


@_rule("_fft_r2c")
def real_fft(node: Context, x: Tensor, dims: Sequence[int], scaling: int, _: bool) -> Complex:
    axis = axis_of(dims[-1], x)
    return fft(
        node, _transformed([x], axis, -1, scaling, node.shape[axis]), dims[:-1], scaling, True
    )


@_rule("_fft_c2r")
def inverse_real_fft(
    node: Context, z: Complex, dims: Sequence[int], scaling: int, length: Index
) -> Tensor:
    """The bins that are not given are the conjugates of those that are."""
    z, axis = fft(node, z, dims[:-1], scaling, False), axis_of(dims[-1], z.real)
    given = length // 2 + 1
    whole = [
        x.graph.concat(
            [x.narrow(axis, 0, given), flip(y.narrow(axis, 1, length - given), axis)], axis
        )
        for x, y in zip(z, (z.real, -z.imaginary), strict=True)
    ]
    return _transformed(whole, axis, 1, scaling, length).real


_rule("prims::fft_c2c")(lambda node, z, dims, is_forward: fft(node, z, dims, 0, is_forward))
_rule("prims::fft_r2c")(lambda node, x, dims, is_half: real_fft(node, x, dims, 0, is_half))
_rule("prims::fft_c2r")(lambda node, z, dims, length: inverse_real_fft(node, z, dims, 0, length))
