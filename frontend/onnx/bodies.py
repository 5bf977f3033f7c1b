"""What loops and conditionals ask of the values that go in and out of their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from onnx import GraphProto, ValueInfoProto

from ...core.dtypes import BOOL
from ...core.index import Index, maximum
from ...core.shapes import Shape, format_shape
from ...dialects.common.syntax import require
from ...dialects.common.types import describe
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.axes import stack
from ...errors import InvalidModelError, UnsupportedError
from ..measures import NotNativeError
from .graph import model_graph
from .native import Body
from .operands import elements, fixed, scalar
from .rules import Node, Value
from .tensors import element_type

T = TypeVar("T")

MOST_STEPS = 2048
"""Of a loop that is unrolled."""


def steps_to_unroll(count: Index) -> int:
    if (steps := fixed(count, "the number of steps")) > MOST_STEPS:
        raise UnsupportedError(f"it is unrolled, and has more than {MOST_STEPS} steps")
    return steps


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


def next_states(results: Sequence[Value], states: Sequence[Tensor]) -> list[Tensor]:
    """A body's states and scan outputs, as a native loop needs them."""
    tensors = only_tensors(results, "its states")
    pairs = enumerate(zip(tensors, states, strict=False))
    following = [
        x.assume_shape(common_shape(old, x, f"state {n}, from step to step,"))
        for n, (x, old) in pairs
    ]
    return following + tensors[len(states) :]


def stacked(steps: Sequence[Sequence[Value]]) -> list[Tensor]:
    columns = (
        [as_tensor(x, "a scan output") for x in column] for column in zip(*steps, strict=True)
    )
    return [stack(parts, 0) for parts in columns]


def empty_stacks(
    node: Node, body: GraphProto, arguments: Sequence[Value], first: int
) -> list[Tensor]:
    """The scan outputs, from output ``first`` on, of a body that never runs."""
    graph, declared = model_graph(node.graph), body.output[first:]
    if not declared:
        return []
    roll_back = graph.savepoint()
    try:
        step = Body.of(graph, lambda: only_tensors(node.inline(body, arguments)[first:], "rows"))
    except (InvalidModelError, NotNativeError):
        if not all(value.type.tensor_type.elem_type for value in declared):
            raise
        roll_back()
        return [_empty_as_declared(graph, value) for value in declared]
    roll_back()
    stacks = [graph.full((0, *(maximum(n, 0) for n in x.shape)), 0, x.dtype) for x in step.results]
    step.block.drop_all_references()
    return stacks


def _empty_as_declared(graph: Graph, row: ValueInfoProto) -> Tensor:
    """As in ONNX Runtime, an extent that the model leaves open is 0."""
    tensor = row.type.tensor_type
    shape = (0, *(max(dim.dim_value, 0) for dim in tensor.shape.dim))
    return graph.full(shape, 0, element_type(tensor.elem_type))
