"""What loops and conditionals ask of the values that go in and out of their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from ...dialects.nn import Tensor
from ...dialects.syntax import require
from ...dialects.types import describe
from ...errors import UnsupportedError
from ...runtime.dtypes import BOOL
from ...runtime.shapes import Shape, format_shape
from .measures import NotNativeError
from .operands import elements, scalar
from .rules import Value

T = TypeVar("T")


def if_known(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except UnsupportedError:
        return None


def as_tensor(value: Value, what: str) -> Tensor:
    require(isinstance(value, Tensor), f"{what} must be a tensor")
    assert isinstance(value, Tensor)
    return value


def only_tensors(values: Sequence[Value], what: str) -> list[Tensor]:
    if len(tensors := [x for x in values if isinstance(x, Tensor)]) < len(values):
        raise NotNativeError(f"{what} must be tensors, since the data decide what runs")
    return tensors


def as_flag(condition: Value) -> Tensor:
    flag = scalar(as_tensor(condition, "a condition"), "a condition")
    require(flag.dtype == BOOL, f"a condition must be bool, got {flag.dtype}")
    return flag


def truth_of(condition: Value) -> bool | None:
    """None if it depends on the data."""
    return if_known(lambda: bool(elements(as_flag(condition), "a condition")[0]))


def common_shape(a: Tensor, b: Tensor, what: str) -> Shape:
    """That of ``a``, under a guard that ``b`` has it too."""
    require(a.dtype == b.dtype, f"{what} is {describe(a.value)} and {describe(b.value)}")
    pairs = zip(a.shape, b.shape, strict=False)
    if a.rank != b.rank or any(a.graph.unify(x, y) is None for x, y in pairs):
        shapes = f"{format_shape(a.shape)} and {format_shape(b.shape)}"
        raise NotNativeError(f"{what} must have one shape, got {shapes}")
    return a.shape
