"""``Scan``. It runs natively, unless its shapes change from step to step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx import GraphProto

from ....core.index import free_names
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flip, move_axis, take
from ....errors import UnsupportedError
from ...measures import NotNativeError
from .. import native
from ..bodies import MOST_STEPS, empty_stacks, next_states, only_tensors, stacked
from ..operands import axis_of, require_rank
from ..rules import Node, RuleTable, Value

rule = RuleTable()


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
    sources = _orientations(inputs[carried:], scan_input_axes, scan_input_directions)
    backward = all(direction for _, _, direction in sources)

    def oriented(x: Tensor, direction: int) -> Tensor:
        return x if bool(direction) == backward else flip(x, 0)

    scanned = [oriented(move_axis(x, axis, 0), direction) for x, axis, direction in sources]
    count = scanned[0].shape[0]
    scanned = [x.assume_shape((count, *x.shape[1:])) for x in scanned]
    states = inputs[:carried]
    if count == 0:
        rows = [node.graph.full(x.shape[1:], 0, x.dtype) for x in scanned]
        stacks = empty_stacks(node, body, [*states, *rows], carried)
    elif node.unrolls and isinstance(count, int) and count <= MOST_STEPS:
        steps, order = [], -1 if backward else 1
        for row in range(count)[::order]:
            results = node.inline(body, [*states, *(take(x, 0, row) for x in scanned)])
            states = results[:carried]
            steps.append(results[carried:])
        stacks = stacked(steps[::order])
    else:

        def run_step(*arguments: Tensor) -> list[Tensor]:
            return next_states(node.inline(body, arguments), arguments[:carried])

        try:
            step = native.Body.of(node.graph, run_step, states, scanned)
            results = native.loop(node.graph, step, count, states, scanned, backward=backward)
        except NotNativeError as error:
            raise NotNativeError(str(error), names=free_names(count)) from None
        states, stacks = results[:carried], results[carried:]
    outputs = _orientations(stacks, scan_output_axes, scan_output_directions)
    return *states, *(move_axis(oriented(x, direction), 0, axis) for x, axis, direction in outputs)


@rule("Scan", since=8)
def scan_batches(
    lengths: Tensor | None,
    *inputs: Tensor,
    directions: Sequence[int] | None = None,
    node: Node,
    **attributes: Any,
) -> tuple[Value, ...]:
    """In opset 8, every input and output has a batch axis first."""
    if lengths is not None:
        raise UnsupportedError("sequence_lens is not supported")
    for x in inputs:
        require_rank(x, "each input", 1, or_more=True)
    batch = inputs[0].shape[0]
    batches = [x.assume_shape((batch, *x.shape[1:])) for x in inputs]

    def scan_one(*rows: Tensor) -> list[Tensor]:
        results = scan(*rows, scan_input_directions=directions, node=node, **attributes)
        return only_tensors(results, "its outputs")

    step = native.Body.of(node.graph, scan_one, [], batches)
    return tuple(native.loop(node.graph, step, batch, [], batches))


def _orientations(
    tensors: Sequence[Tensor], axes: Sequence[int] | None, directions: Sequence[int] | None
) -> list[tuple[Tensor, int, int]]:
    """Each tensor, with the axis that it is scanned along and whether that is backwards."""
    count = len(tensors)
    axes, directions = axes or [0] * count, directions or [0] * count
    require(len(axes) == len(directions) == count, f"axes and directions need {count} entries")
    triples = zip(tensors, axes, directions, strict=True)
    return [(x, axis_of(axis, x.rank), direction) for x, axis, direction in triples]
