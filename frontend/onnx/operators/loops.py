"""``Loop``. It runs natively, unless its shapes change from step to step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from onnx import GraphProto

from ....core.dtypes import BOOL, I64
from ....core.index import Index, free_names, maximum
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.builder import small_constant
from ....dialects.nn.regions import yielded
from ....errors import InvalidModelError, UnsupportedError
from ...graph import measure
from ...measures import NotNativeError
from .. import native
from ..bodies import (
    MOST_STEPS,
    as_flag,
    as_tensor,
    empty_stacks,
    if_known,
    next_states,
    only_tensors,
    stacked,
    steps_to_unroll,
    truth_of,
)
from ..graph import model_graph
from ..operands import extent, scalar
from ..rules import Node, RuleTable, Value
from ..sizes import size
from .conditionals import conditional

rule = RuleTable()

_FIRST_STEPS = 16
"""How far a loop is first unrolled if the data end it. Each further specialisation doubles that."""


def _proven(condition: Value) -> bool | None:
    """Unlike ``truth_of``, it never takes a symbolic dimension to be large."""
    known = small_constant(as_flag(condition))
    return None if known is None else bool(known)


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

    def _within_limit(self, going: Value, step: Tensor | int) -> Tensor:
        flag = as_flag(going)
        return flag if self.limit is None else flag & (scalar(self.limit, "the trip count") > step)

    def _arguments(self, step: Tensor | int, states: Sequence[Value]) -> list[Value]:
        """As in ONNX Runtime, the first two are vectors if the body declares them so."""
        graph = self.node.graph
        number = step if isinstance(step, Tensor) else graph.full((), step, I64)
        controls = [number, graph.full((), True, BOOL)]
        for place, declared in enumerate(self.body.input[:2]):
            if declared.type.tensor_type.shape.dim:
                controls[place] = controls[place].reshape([1])
        return [*controls, *states]

    def _step(self, step: Tensor | int, states: Sequence[Value]) -> list[Value]:
        """The condition, the next states and the rows."""
        going, *results = self.node.inline(self.body, self._arguments(step, states))
        return [as_flag(going), *results]

    def results(self) -> Sequence[Value]:
        if self.count == 0 or truth_of(self.condition) is False:
            return self._without_steps()
        graph = model_graph(self.node.graph)
        roll_back = graph.savepoint()
        try:
            return self._with_steps()
        except InvalidModelError as error:
            # With the extents of a specialisation, a body that never runs may make no sense.
            roll_back()
            starts = self._within_limit(self.condition, 0)
            if _proven(starts) or not graph.measures.facts:
                raise
            if not graph.measures.is_possible:
                raise NotNativeError(str(error)) from None
            if graph.measures.assume("starts", starts, likely=False):
                raise
        return self._without_steps()

    def _without_steps(self) -> list[Value]:
        arguments, first = self._arguments(0, self.initial), 1 + len(self.initial)
        return [*self.initial, *empty_stacks(self.node, self.body, arguments, first)]

    def _with_steps(self) -> Sequence[Value]:
        if not self.node.unrolls:
            return self._native()
        graph, whole = model_graph(self.node.graph), self._with_measured_limit()
        if whole.count == 0:
            return whole._without_steps()
        roll_back = graph.savepoint()
        if (unrolled := whole._unrolled()) is not None:
            return unrolled
        try:
            return whole._native()
        except NotNativeError as error:
            roll_back()
            if graph.measures.is_possible and (unrolled := whole._unrolled_until_told()):
                return unrolled
            limit = [] if whole.limit is None else [whole.limit.value]
            raise NotNativeError(f"{error}, and it cannot be unrolled", limit) from None

    @property
    def _has_open_limit(self) -> bool:
        return self.limit is not None and not isinstance(self.count, int)

    def _with_measured_limit(self) -> _Loop:
        """A specialisation is then for a number of steps, however the data come to give it."""
        graph, count = self.node.graph, self.count
        measures = model_graph(graph).measures
        is_data = count is None or any(map(measures.is_measured, free_names(count)))
        if self.limit is None or not (is_data and measures.is_possible):
            return self
        steps = measure(scalar(self.limit, "the trip count").apply("max", 0))
        return replace(self, limit=graph.extents([steps], ()))

    def _unrolled(self) -> list[Value] | None:
        """None unless a few steps are known to run, whatever the symbolic dimensions are."""
        if self._has_open_limit:
            return None
        most, carried = self.count, len(self.initial)
        going, states, steps = self.condition, self.initial, []
        while len(steps) != most and (goes_on := _proven(going)) is not False:
            if goes_on is None or len(steps) == MOST_STEPS:
                return None
            going, *results = self._step(len(steps), states)
            states = results[:carried]
            steps.append(results[carried:])
        return [*states, *stacked(steps)] if steps else self._without_steps()

    def _unrolled_until_told(self) -> list[Value] | None:
        """Each step is a conditional, which passes its states on once the loop has ended.

        None if only an open limit ends it: a specialisation for each count then has no
        conditionals.
        """
        graph, most, carried = model_graph(self.node.graph), self.count, len(self.initial)
        flag = self._within_limit(self.condition, 0)
        if not (_proven(flag) or graph.measures.assume("starts", flag, likely=True)):
            return self._without_steps()

        def run(number: int, states: Sequence[Value]) -> list[Value]:
            return [graph.full((), number + 1, I64), *self._step(number, states)]

        ran, going, *results = run(0, self.initial)
        if self._has_open_limit and _proven(going):
            return None
        steps, planned = [results[carried:]], _FIRST_STEPS
        while (number := len(steps)) != most and _proven(going) is not False:
            flag = self._within_limit(going, number)
            if number == planned:
                planned *= 2
                if not (_proven(flag) or graph.measures.assume("more", flag, likely=False)):
                    break
            steps_to_unroll(number + 1)
            then = partial(run, number, results[:carried])
            skip = partial(list, [ran, graph.full((), False, BOOL), *results])
            ran, going, *results = conditional(flag, then, skip, may_be_invalid=True)
            steps.append(results[carried:])
        count = size(graph, as_tensor(ran, "the count"), "the count") if steps[0] else 0
        return [*results[:carried], *(x.narrow(0, 0, count) for x in stacked(steps))]

    def _native(self) -> list[Tensor]:
        graph, count = self.node.graph, self.count
        counted = self if count is None else replace(self, limit=None)

        def run_step(_: Tensor, step: Tensor, *states: Tensor) -> list[Tensor]:
            going, *results = self._step(step, states)
            following = step + 1
            return [
                counted._within_limit(going, following),
                following,
                *next_states(results, states),
            ]

        first = graph.full((), 0, I64)
        initial = [counted._within_limit(self.condition, first), first]
        initial += only_tensors(self.initial, "its states")
        step = native.Body.of(graph, run_step, initial)
        never_breaks = truth_of(self.condition) and small_constant(graph(yielded(step.block)[0]))
        if never_breaks and count is None:
            raise UnsupportedError("it never ends: it has no trip count, and its condition is true")
        may_break = not never_breaks
        if may_break and len(step.results) > len(initial):
            # A first pass counts the steps. It keeps only the work that the condition needs.
            step.give(step.results[: len(initial)])
            count = measure(native.loop(graph, step, count, initial, conditional=True)[1])
            results = native.loop(graph, native.Body.of(graph, run_step, initial), count, initial)
            model_graph(graph).replays.add(results[0].value.owner)
            return results[2:]
        return native.loop(graph, step, count, initial, conditional=may_break)[2:]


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
    condition = condition or node.graph.full((), True, BOOL)
    return tuple(_Loop(node, body, limit, condition, initial).results())
