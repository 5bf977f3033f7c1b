"""Operators that give elements another shape or order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import mul

from ....core.index import Index, floordiv, product
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.builder import valid_shape
from ..operands import Integers, axes_of, axis_of, integers, require_choice, require_rank
from ..rules import RuleTable, Value
from ..sizes import Numbers, sizes

rule = RuleTable()


@rule("Identity")
def identity(x: Value) -> Value:
    return x


@rule("Reshape")
def reshape(x: Tensor, shape: Integers, *, allowzero: int = 0) -> Tensor:
    numbers = Numbers(x.graph, shape, "the shape")
    wanted = numbers.resolved(_inferred(x, numbers, allowzero) if numbers.unknown else {})
    failure = f"cannot reshape {format_shape(x.shape)} to {format_shape(wanted)}"
    if not allowzero:
        require(0 not in numbers.values[x.rank :], failure)
        for axis, (old, new) in enumerate(zip(x.shape, wanted, strict=False)):
            if axis in numbers.unknown:
                continue
            if new == 0:
                wanted[axis] = old
            elif not isinstance(new, int) and not _vanish_together(old, new):
                x.graph.assume(new - 1)  # At 0 it would mean the old extent instead.
    if -1 in wanted:
        axis = wanted.index(-1)
        others = product(valid_shape(x.graph, wanted[:axis] + wanted[axis + 1 :]))
        require(others != 0, failure)
        wanted[axis] = floordiv(product(x.shape), others)
        require(x.graph.unify(product(wanted), product(x.shape)) is not None, failure)
    return x.reshape(valid_shape(x.graph, wanted))


def _inferred(x: Tensor, numbers: Numbers, allowzero: int) -> dict[int, Tensor]:
    """The extents that the unknown numbers stand for, where 0 copies and -1 takes the rest."""
    graph, wanted = x.graph, [numbers.scalar(axis) for axis in range(len(numbers))]
    for axis, old in enumerate(() if allowzero else x.shape[: len(wanted)]):
        wanted[axis] = graph.where(
            wanted[axis].apply("eq", 0), graph.extents([old], ()), wanted[axis]
        )
    if -1 in numbers.values:
        return {axis: wanted[axis] for axis in numbers.unknown}
    rest = product(x.shape) / abs(reduce(mul, wanted)).apply("max", 1)
    return {n: graph.where(wanted[n].apply("eq", -1), rest, wanted[n]) for n in numbers.unknown}


def _vanish_together(old: Index, new: Index) -> bool:
    """Whether ``old`` is 0 wherever ``new`` is."""
    return floordiv(old, new) * new == old


@rule("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.rank else axis_of(axis, x.rank)
    return x.reshape((product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze")
def squeeze(x: Tensor, axes: Integers | None = None) -> Tensor:
    dropped = [] if axes is None else axes_of(axes, x.rank)
    if not dropped:
        dropped = [axis for axis, extent in enumerate(x.shape) if extent == 1]
        for extent in x.shape:
            if not isinstance(extent, int):
                x.graph.assume(extent - 2)  # At 1 the rank would differ.
    for axis in dropped:
        fits = x.graph.unify(x.shape[axis], 1) is not None
        require(fits, f"axis {axis} of {format_shape(x.shape)} is not 1")
    return x.reshape([extent for axis, extent in enumerate(x.shape) if axis not in dropped])


@rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(integers(axes, "axes")))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@rule("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(range(x.rank)[::-1] if perm is None else perm)


@rule("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    graph, numbers = x.graph, Numbers(x.graph, shape, "the shape")
    old = (1,) * len(numbers) + x.shape

    def expanded(axis: int, number: Tensor) -> Tensor:
        extent = old[axis - len(numbers)]
        return number if extent == 1 else graph.where(number.apply("eq", 1), extent, number)

    wanted = valid_shape(graph, numbers.mapped(expanded))
    return x.broadcast_to(graph.broadcast_shapes(x.shape, wanted))


@rule("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = sizes(x.graph, repeats, "repeats")
    require(len(counts) == x.rank, f"repeats needs {x.rank} entries, got {format_shape(counts)}")
    pairs = list(zip(counts, x.shape, strict=True))
    copies = x.broadcast_to([n for pair in pairs for n in pair], range(1, 2 * x.rank, 2))
    return copies.reshape([count * extent for count, extent in pairs])


@rule("Concat")
def concat(*parts: Tensor, axis: int = 1) -> Tensor:
    return parts[0].graph.concat(parts, axis_of(axis, parts[0].rank))


def _check_blocks(x: Tensor, blocksize: int, mode: str) -> None:
    require_rank(x, "the input", 4)
    require(blocksize > 0, f"blocksize must be positive, got {blocksize}")
    require_choice("mode", mode, ("DCR", "CRD"))


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    if mode == "DCR":
        blocks = x.reshape((batch, *block, depth, height, width)).transpose([0, 3, 4, 1, 5, 2])
    else:
        blocks = x.reshape((batch, depth, *block, height, width)).transpose([0, 1, 4, 2, 5, 3])
    return blocks.reshape((batch, depth, height * blocksize, width * blocksize))


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape((batch, channels, rows, blocksize, columns, blocksize))
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return blocks.transpose(order).reshape((batch, channels * blocksize**2, rows, columns))
