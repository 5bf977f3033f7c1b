"""Operators that find elements by their rank among the others."""

from __future__ import annotations

from typing import Any

from ....core.dtypes import BOOL, F32, F64, I32, I64
from ....core.index import Index
from ....dialects.common.syntax import require
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import flatten, positions
from ....dialects.nn.helpers.functions import is_nan
from ....dialects.nn.helpers.indexing import arg_extreme, argsort, from_start_only, gather_elements
from ....errors import UnsupportedError
from ..rules import Context, RuleTable, tensor_of
from .logic import common_type

rule = RuleTable()


def _rows(x: Tensor, dim: int | None) -> tuple[Tensor, int]:
    """With no axis, all the elements make one row."""
    x = x.astype(I32) if x.dtype == BOOL else x
    return (flatten(x), 0) if dim is None or not x.rank else (x, dim % x.rank)


def _shaped(node: Context, *results: Tensor) -> list[Tensor]:
    return [x.reshape(node.shape) for x in results]


def _extremes(kind: str) -> None:
    @rule(f"arg{kind}")
    def place(x: Tensor, dim: int | None, _: bool, *, node: Context) -> Tensor:
        return arg_extreme(kind, *_rows(x, dim)).reshape(node.shape)

    @rule(f"{kind}.dim")
    def value_and_place(x: Tensor, dim: int, _: bool, *, node: Context) -> list[Tensor]:
        x, axis = _rows(x, dim)
        return _shaped(node, x.reduce(kind, [axis]), arg_extreme(kind, x, axis))

    @rule(f"cum{kind}")
    def running(x: Tensor, dim: int, *, node: Context) -> list[Tensor]:
        """The last of equal elements wins."""
        x, axis = _rows(x, dim)
        values = x.emit(ScanOp, x.shape, kind=kind, axis=axis)
        places = (x.apply("eq", values) | is_nan(x)).select(positions(x.graph, x.shape, axis), 0)
        return _shaped(node, values, places.emit(ScanOp, x.shape, kind="max", axis=axis))


_extremes("max")
_extremes("min")


@rule("sort")
def sort(x: Tensor, dim: int, descending: bool, *, node: Context) -> list[Tensor]:
    x, axis = _rows(x, dim)
    places = argsort(x, axis, x.shape[axis], descending)
    return _shaped(node, gather_elements(x, places, axis), places)


rule("sort.stable")(lambda x, _, dim, descending, node: sort(x, dim, descending, node=node))


def _require_rare_ties(x: Tensor) -> None:
    """Which of equal elements PyTorch picks is unspecified. Where ties are common, let it pick."""
    require(x.dtype in (F32, F64), f"PyTorch has its own order for equal elements of {x.dtype}")


@rule("topk")
def top_k(
    x: Tensor, k: Index, dim: int, largest: bool, is_sorted: bool, *, node: Context
) -> list[Tensor]:
    _require_rare_ties(x)
    require(is_sorted, "PyTorch has its own order for sorted=False")
    require(x.rank or k == 1, "it needs an axis")
    x, axis = _rows(x, dim)
    places = argsort(x, axis, k, largest)
    return _shaped(node, gather_elements(x, places, axis), places)


def _ranked(x: Tensor, axis: int, rank: Index) -> Tensor:
    """Where the element lies that has so many before it in ascending order."""
    return argsort(x, axis, rank + 1).narrow(axis, rank, 1)


@rule("kthvalue")
def kth_value(x: Tensor, k: Index, dim: int, _: bool, *, node: Context) -> list[Tensor]:
    _require_rare_ties(x)
    x, axis = _rows(x, dim)
    place = _ranked(x, axis, k - 1)
    return _shaped(node, gather_elements(x, place, axis), place)


@rule("median", "median.dim")
def median(x: Tensor, dim: int | None = None, *_: Any, node: Context) -> list[Tensor]:
    """The lower of two, or the first NaN."""
    x, axis = _rows(x, dim)
    require(x.shape[axis] != 0, "it needs an element")
    has_nan = is_nan(x).reduce("max", [axis], keepdims=True)
    middle = _ranked(x, axis, (x.shape[axis] - 1) // 2)
    place = has_nan.select(arg_extreme("max", x, axis, keepdims=True), middle)
    return _shaped(node, gather_elements(x, place, axis), place)[: len(node.results)]


@rule("nanmedian", "nanmedian.dim")
def median_of_numbers(x: Tensor, dim: int | None = None, *_: Any, node: Context) -> list[Tensor]:
    x, axis = _rows(x, dim)
    require(x.shape[axis] != 0, "it needs an element")
    count = (~is_nan(x)).astype(I64).reduce("add", [axis], keepdims=True)
    rank = (count > 0).select(count - 1, x.shape[axis] - 1) / 2
    place = gather_elements(argsort(x, axis, x.shape[axis]), rank, axis)
    return _shaped(node, gather_elements(x, place, axis), place)[: len(node.results)]


@rule("searchsorted.Tensor", "searchsorted.Scalar")
def search_sorted(
    rows: Tensor, keys: Any, _: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    """By bisection, with eager's steps, which matter where a row holds a NaN."""
    graph, last, extent = rows.graph, rows.rank - 1, rows.shape[-1]
    if not isinstance(extent, int):
        raise UnsupportedError("the length of its sorted rows must be fixed")
    dtype = common_type(rows, keys)
    rows, keys = rows.astype(dtype), tensor_of(graph, keys, dtype)
    if sorter is not None:
        rows = gather_elements(rows, from_start_only(sorter, extent), last)
    low, high = (graph.full(keys.shape, n, I64) for n in (0, extent))
    for _step in range(extent.bit_length()):
        middle = (low + high) / 2
        inside = middle.apply("min", extent - 1)
        seen = gather_elements(rows, inside, last) if last else rows.gather(0, inside)
        is_before = seen > keys if right or side == "right" else seen >= keys
        is_before |= low >= high
        low, high = is_before.select(low, middle + 1), is_before.select(middle, high)
    return low


@rule("bucketize.Tensor", "bucketize.Scalar")
def bucketize(keys: Any, boundaries: Tensor, as_int32: bool, right: bool) -> Tensor:
    return search_sorted(boundaries, keys, as_int32, right, None, None)
