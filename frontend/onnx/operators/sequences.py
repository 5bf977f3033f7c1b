"""Sequences and optionals. They exist only during the import, as lists and as ``None``."""

from __future__ import annotations

from onnx import GraphProto

from ....core.dtypes import BOOL, I64
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import stack, take
from ..bodies import steps_to_unroll
from ..operands import axis_of, extents, integer
from ..rules import Node, RuleTable, Value
from .shapes import concat
from .slicing import pieces

rule = RuleTable()


def _position(sequence: list[Tensor], position: Tensor, *, may_be_end: bool = False) -> int:
    index, length = integer(position, "the position"), len(sequence)
    fits = -length <= index < length + may_be_end
    require(fits, f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@rule("SequenceEmpty", ignores=("dtype",))
def empty() -> list[Tensor]:
    return []


@rule("SequenceConstruct")
def construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@rule("SequenceLength")
def length(sequence: list[Tensor], *, node: Node) -> Tensor:
    return node.graph.full((), len(sequence), I64)


@rule("SequenceAt")
def at(sequence: list[Tensor], position: Tensor) -> Tensor:
    return sequence[_position(sequence, position)]


@rule("SequenceInsert")
def insert(sequence: list[Tensor], x: Tensor, position: Tensor | None = None) -> list[Tensor]:
    index = len(sequence) if position is None else _position(sequence, position, may_be_end=True)
    return [*sequence[:index], x, *sequence[index:]]


@rule("SequenceErase")
def erase(sequence: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    require(sequence, "the sequence is empty")
    index = len(sequence) - 1 if position is None else _position(sequence, position)
    return sequence[:index] + sequence[index + 1 :]


@rule("ConcatFromSequence")
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int) -> Tensor:
    require(sequence, "the sequence is empty")
    if new_axis:
        return stack(sequence, axis_of(axis, sequence[0].rank + 1))
    return concat(*sequence, axis=axis)


@rule("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> list[Tensor]:
    axis = axis_of(axis, x.rank)
    if split is not None and split.rank:
        return pieces(x, axis, extents(split, "split"))
    size, total = 1 if split is None else integer(split, "split"), x.shape[axis]
    require(size > 0, f"split must be positive, got {size}")
    whole = steps_to_unroll(total // size)
    if split is None and not keepdims:
        return [take(x, axis, index) for index in range(whole)]
    return pieces(x, axis, [size] * whole + [total % size] * (total % size != 0))


@rule("SequenceMap")
def map_(
    sequence: list[Tensor], *others: Value, body: GraphProto, node: Node
) -> tuple[list[Value], ...]:
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in (sequence, *others)]
    require(all(len(x) == len(sequence) for x in columns), "sequences must have one length")
    rows = [node.inline(body, arguments) for arguments in zip(*columns, strict=True)]
    return tuple([row[number] for row in rows] for number in range(len(body.output)))


@rule("Optional", ignores=("type",))
def optional(x: Value = None) -> Value:
    return x


@rule("OptionalHasElement")
def has_element(x: Value = None, *, node: Node) -> Tensor:
    return node.graph.full((), x is not None, BOOL)


@rule("OptionalGetElement")
def get_element(x: Value) -> Value:
    require(x is not None, "the optional is empty")
    return x
