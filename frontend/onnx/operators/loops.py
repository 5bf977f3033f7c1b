"""Loops. They run natively, unless their shapes change from step to step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx import GraphProto

from ....dialects.nn import Tensor, tracing
from ....dialects.nn.axes import flip, move_axis, stack, take
from ....dialects.nn.regions import yielded
from ....dialects.syntax import require
from ....errors import UnsupportedError
from ....runtime.dtypes import BOOL, I64
from ....runtime.index import Index, free_names, maximum
from ..bodies import as_flag, as_tensor, common_shape, if_known, only_tensors, truth_of
from ..graph import model_graph
from ..measures import NotNativeError
from ..operands import axis_of, extent, fixed, require_rank, scalar, small_constant
from ..rules import Node, RuleTable, Value
from ..sizes import measure

rule = RuleTable()

_MOST_STEPS = 2048


def steps_to_unroll(count: Index) -> int:
    if (steps := fixed(count, "the number of steps")) > _MOST_STEPS:
        raise UnsupportedError(f"it is unrolled, and has more than {_MOST_STEPS} steps")
    return steps


def _next_states(results: Sequence[Value], states: Sequence[Tensor]) -> list[Tensor]:
    """A body's states and scan outputs, as a native loop needs them."""
    tensors = only_tensors(results, "its states")
    pairs = enumerate(zip(tensors, states, strict=False))
    following = [
        x.assume_shape(common_shape(old, x, f"state {n}, from step to step,"))
        for n, (x, old) in pairs
    ]
    return following + tensors[len(states) :]


def _stacked(steps: Sequence[Sequence[Value]]) -> list[Tensor]:
    columns = (
        [as_tensor(x, "a scan output") for x in column] for column in zip(*steps, strict=True)
    )
    return [stack(parts, 0) for parts in columns]


@dataclass(frozen=True)
class _Loop:
    node: Node
    body: GraphProto
    limit: Tensor | None
    condition: Tensor
    initial: Sequence[Value]

    @property
    def count(self) -> Index | None:
        """The most steps, if the shapes tell."""
        limit = self.limit
        most = limit and if_known(lambda: extent(limit, "the trip count"))
        return None if most is None else maximum(most, 0)

    def with_measured_limit(self) -> _Loop:
        """A variant is then for a number of steps, however many ways the data have to give it."""
        graph, count = self.node.graph, self.count
        measures = model_graph(graph).measures
        is_data = count is None or any(map(measures.is_measured, free_names(count)))
        if self.limit is None or not (is_data and measures.is_possible):
            return self
        steps = measure(scalar(self.limit, "the trip count").apply("max", 0))
        return replace(self, limit=graph.extents([steps], ()))

    def unrolled(self) -> list[Value] | None:
        """None unless a few steps are known to run."""
        most, graph, carried = self.count, self.node.graph, len(self.initial)
        if self.limit is not None and not isinstance(most, int):
            return None
        going, states, steps = self.condition, self.initial, []
        while len(steps) != most and (goes_on := truth_of(going)) is not False:
            if goes_on is None or len(steps) == _MOST_STEPS:
                return None
            arguments = [graph.full((), len(steps), I64), graph.full((), True, BOOL), *states]
            going, *results = self.node.inline(self.body, arguments)
            states = results[:carried]
            steps.append(results[carried:])
        is_shapeless = not steps and len(self.body.output) > 1 + carried
        return None if is_shapeless else [*states, *_stacked(steps)]

    def native(self) -> list[Tensor]:
        graph, count, starts = self.node.graph, self.count, truth_of(self.condition)
        limit = self.limit if count is None else None

        def within_limit(going: Tensor, step: Tensor) -> Tensor:
            return going if limit is None else going & (step < scalar(limit, "the trip count"))

        def run_step(_: Tensor, step: Tensor, *states: Tensor) -> list[Tensor]:
            going, *results = self.node.inline(
                self.body, [step, graph.full((), True, BOOL), *states]
            )
            following = step + 1
            return [
                within_limit(as_flag(going), following),
                following,
                *_next_states(results, states),
            ]

        first = graph.full((), 0, I64)
        initial = [within_limit(as_flag(self.condition), first), first]
        initial += only_tensors(self.initial, "its states")
        step = tracing.trace_step(graph, run_step, initial)
        never_breaks = starts and small_constant(graph(yielded(step)[0]))
        if never_breaks and count is None:
            raise UnsupportedError("it never ends: it has no trip count, and its condition is true")
        count = 0 if starts is False else count
        conditional = not never_breaks and count != 0
        if conditional and len(yielded(step)) > len(initial):
            # A first pass counts the steps. It keeps only the work that the condition needs.
            end = step.last_op
            assert end is not None
            end.operands = end.operands[: len(initial)]
            count = measure(tracing.loop(graph, step, count, initial, conditional=True)[1])
            step, conditional = tracing.trace_step(graph, run_step, initial), False
        return tracing.loop(graph, step, count, initial, conditional=conditional)[2:]


@rule("Loop")
def loop(
    limit: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Value,
    body: GraphProto,
    node: Node,
) -> tuple[Value, ...]:
    """Like ONNX Runtime, it heeds the body's condition even if the node is given none."""
    require(len(body.output) > len(initial), "its body must give a condition and each state")
    whole = _Loop(node, body, limit, condition or node.graph.full((), True, BOOL), initial)
    if node.unrolls:
        whole = whole.with_measured_limit()
        if (unrolled := whole.unrolled()) is not None:
            return tuple(unrolled)
    try:
        return tuple(whole.native())
    except NotNativeError as error:
        if not node.unrolls:
            raise
        controls = [x.value for x in (whole.limit, condition) if x is not None]
        raise NotNativeError(f"{error}, and it cannot be unrolled", controls) from None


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
    if node.unrolls and isinstance(count, int) and 0 < count <= _MOST_STEPS:
        steps, order = [], -1 if backward else 1
        for row in range(count)[::order]:
            results = node.inline(body, [*states, *(take(x, 0, row) for x in scanned)])
            states = results[:carried]
            steps.append(results[carried:])
        stacks = _stacked(steps[::order])
    else:

        def run_step(*arguments: Tensor) -> list[Tensor]:
            return _next_states(node.inline(body, arguments), arguments[:carried])

        try:
            step = tracing.trace_step(node.graph, run_step, inputs[:carried], scanned)
        except NotNativeError as error:
            raise NotNativeError(str(error), names=free_names(count)) from None
        results = tracing.loop(
            node.graph, step, count, inputs[:carried], scanned, backward=backward
        )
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

    step = tracing.trace_step(node.graph, scan_one, [], batches)
    return tuple(tracing.loop(node.graph, step, batch, [], batches))


def _orientations(
    tensors: Sequence[Tensor], axes: Sequence[int] | None, directions: Sequence[int] | None
) -> list[tuple[Tensor, int, int]]:
    """Each tensor, with the axis that it is scanned along and whether that is backwards."""
    count = len(tensors)
    axes, directions = axes or [0] * count, directions or [0] * count
    require(len(axes) == len(directions) == count, f"axes and directions need {count} entries")
    triples = zip(tensors, axes, directions, strict=True)
    return [(x, axis_of(axis, x.rank), direction) for x, axis, direction in triples]
