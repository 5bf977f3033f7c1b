"""Conditionals and loops, which are resolved and unrolled as the model is imported."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import GraphProto

from ....dialects.nn import Tensor
from ....dialects.syntax import require
from ....errors import UnsupportedError
from ....runtime.dtypes import BOOL, I64
from ....runtime.index import Index
from ..axes import flip, move_axis, stack, take
from ..operands import axis_of, elements, fixed, integer, scalar
from ..rules import Node, RuleTable, Value

rule = RuleTable()

_MOST_STEPS = 2048


def steps_to_unroll(count: Index) -> int:
    if (steps := fixed(count, "the number of steps")) > _MOST_STEPS:
        raise UnsupportedError(f"it is unrolled, and has more than {_MOST_STEPS} steps")
    return steps


def _tensor(value: Value, what: str) -> Tensor:
    require(isinstance(value, Tensor), f"{what} must be a tensor")
    assert isinstance(value, Tensor)
    return value


def _is_true(condition: Value) -> bool:
    return bool(
        elements(scalar(_tensor(condition, "a condition"), "a condition"), "a condition")[0]
    )


@rule("If")
def if_(
    condition: Tensor, *, then_branch: GraphProto, else_branch: GraphProto, node: Node
) -> tuple[Value, ...]:
    return tuple(node.inline(then_branch if _is_true(condition) else else_branch, []))


def _stacked(steps: Sequence[Sequence[Value]], count: int) -> list[Tensor]:
    """Each scan output over the first ``count`` steps. With none, one step gives the shapes."""
    outputs = ([_tensor(x, "a scan output") for x in column] for column in zip(*steps, strict=True))
    return [stack(parts, 0).narrow(0, 0, count) for parts in outputs]


@rule("Loop")
def loop(
    limit: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Value,
    body: GraphProto,
    node: Node,
) -> tuple[Value, ...]:
    require(len(body.output) > len(initial), "its body must give a condition and each state")
    most = None if limit is None else integer(limit, "the trip count")
    going: Value = node.graph.full((), True, BOOL) if condition is None else condition
    states, steps = list(initial), []

    def run_body() -> list[Value]:
        return node.inline(body, [node.graph.full((), len(steps), I64), going, *states])

    while (most is None or len(steps) < most) and (condition is None or _is_true(going)):
        steps_to_unroll(len(steps) + 1)
        going, *results = run_body()
        states = results[: len(initial)]
        steps.append(results[len(initial) :])
    count = len(steps)
    if not steps and len(body.output) > 1 + len(initial):
        steps.append(run_body()[1 + len(initial) :])
    return *states, *_stacked(steps, count)


@rule("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
    node: Node,
) -> tuple[Value, ...]:
    carried = len(inputs) - num_scan_inputs
    require(0 <= carried < len(inputs), f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    require(len(body.output) >= carried, "its body must give each state")
    scanned = []
    for x, axis, backwards in _orientations(
        inputs[carried:], scan_input_axes, scan_input_directions
    ):
        x = move_axis(x, axis, 0)
        scanned.append(flip(x, 0) if backwards else x)
    count = steps_to_unroll(scanned[0].shape[0])
    scanned = [x.assume_shape((count, *x.shape[1:])) for x in scanned]
    states, steps = list[Value](inputs[:carried]), []
    for step in range(count):
        results = node.inline(body, [*states, *(take(x, 0, step) for x in scanned)])
        states = results[:carried]
        steps.append(results[carried:])
    if not steps:
        blanks = (node.graph.full(x.shape[1:], 0, x.dtype) for x in scanned)
        steps.append(node.inline(body, [*states, *blanks])[carried:])
    outputs = _orientations(_stacked(steps, count), scan_output_axes, scan_output_directions)
    return *states, *(move_axis(flip(x, 0) if back else x, 0, axis) for x, axis, back in outputs)


def _orientations(
    tensors: Sequence[Tensor], axes: Sequence[int] | None, directions: Sequence[int] | None
) -> list[tuple[Tensor, int, int]]:
    """Each tensor, with the axis that it is scanned along and whether that is backwards."""
    count = len(tensors)
    axes, directions = axes or [0] * count, directions or [0] * count
    require(len(axes) == len(directions) == count, f"axes and directions need {count} entries")
    triples = zip(tensors, axes, directions, strict=True)
    return [(x, axis_of(axis, x.rank), direction) for x, axis, direction in triples]
