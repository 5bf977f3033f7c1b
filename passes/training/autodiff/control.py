"""The gradients of loops and conditionals. A backward step computes its forward step again."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from ....core.dtypes import I64, is_float
from ....dialects import nn
from ....dialects.common.types import dtype_of
from ....dialects.nn import Graph, Tensor, tracing
from ....dialects.nn.axes import positions
from ....dialects.nn.regions import copy_body
from .flow import Flow


def _inlined(graph: Graph, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Copies the block's operations to where ``graph`` builds, and gives what it yields."""
    return list(map(graph, copy_body(block, graph.insert, [x.value for x in arguments])))


def _pulled_back(
    flow: Flow,
    block: Block,
    arguments: Sequence[Tensor],
    adjoints: Sequence[Tensor | None],
    sources: Sequence[SSAValue],
) -> list[Tensor]:
    """The adjoints of ``sources``, from those of what the block yields for these arguments.

    A source that is listed twice has its whole adjoint in the first place.
    """
    inner = flow.apart()
    inner.activate(sources)
    inner.through(lambda: _inlined(flow.graph, block, arguments), adjoints)
    return list(map(inner.take, sources))


def if_(op: nn.IfOp, flow: Flow, *adjoints: Tensor | None) -> None:
    graph = flow.graph
    sources = [x for x in dict.fromkeys(op.operands) if x in flow.active]

    def backward(block: Block, inputs: Sequence[SSAValue]) -> Block:
        arguments = list(map(graph, inputs))
        return tracing.trace(graph, lambda: _pulled_back(flow, block, arguments, adjoints, sources))

    shares = tracing.choose(graph(op.condition), *(backward(*branch) for branch in op.branches))
    for source, share in zip(sources, shares, strict=True):
        flow.add(source, share)


def loop(op: nn.LoopOp, flow: Flow, *adjoints: Tensor | None) -> None:
    backward = _BackwardLoop(op, flow, adjoints)
    shares = backward.by_replay() if op.conditional else backward.by_history()
    for number, share in zip(backward.wanted, shares, strict=True):
        flow.add(op.operands[number], share)


class _BackwardLoop:
    """It carries the adjoint of each float state, and a running total for what is only read."""

    def __init__(self, op: nn.LoopOp, flow: Flow, adjoints: Sequence[Tensor | None]) -> None:
        self.op, self.flow, self.graph, self.adjoints = op, flow, flow.graph, adjoints
        states, scanned, read = op.split(range(len(op.operands)))
        self.states = [n for n in states if is_float(dtype_of(op.operands[n]))]
        self.scanned = [n for n in scanned if op.operands[n] in flow.active]
        self.read = [n for n in read if op.operands[n] in flow.active]
        self.wanted = [*self.states, *self.read, *self.scanned]
        self.last = [adjoints[n] or flow.zeros(op.operands[n]) for n in self.states]

    def _step(
        self,
        arguments: Sequence[Tensor],
        carried: Sequence[Tensor],
        rows: Sequence[Tensor | None] = (),
    ) -> tuple[list[Tensor], list[Tensor]]:
        """What to carry on, and the adjoints of the scanned rows."""
        count, given = len(self.states), dict(zip(self.states, carried, strict=False))
        adjoints = [*map(given.get, range(len(self.op.initial))), *rows]
        sources = [arguments[n].value for n in self.wanted]
        shares = _pulled_back(self.flow, self.op.body.block, arguments, adjoints, sources)
        totals = [a + b for a, b in zip(carried[count:], shares[count:], strict=False)]
        return [*shares[:count], *totals], shares[len(carried) :]

    def _zeros(self, numbers: Sequence[int]) -> list[Tensor]:
        return [self.flow.zeros(self.op.operands[n]) for n in numbers]

    def by_history(self) -> list[Tensor]:
        """The forward loop stacks the states that each step starts from."""
        op, graph = self.op, self.graph
        assert op.count is not None
        history = self._record_history()
        row_adjoints = self.adjoints[len(op.initial) :]
        scanned = [*history, *map(graph, op.scanned), *filter(None, row_adjoints)]
        initial = [*self.last, *self._zeros(self.read)]

        def step(*values: Tensor) -> list[Tensor]:
            carried, rows = values[: len(initial)], iter(values[len(initial) :])
            arguments = [*(next(rows) for _ in (*op.initial, *op.scanned)), *map(graph, op.read)]
            following, stacked = self._step(
                arguments, carried, [x and next(rows) for x in row_adjoints]
            )
            return [*following, *stacked]

        return tracing.loop(graph, step, op.count.data, initial, scanned, backward=not op.backward)

    def _record_history(self) -> list[Tensor]:
        op, forward = self.op, self.flow.forward_graph(self.op)
        initial, scanned, read = op.split([forward(x) for x in op.operands])
        assert op.count is not None

        def step(*values: Tensor) -> list[Tensor]:
            return [*_inlined(forward, op.body.block, [*values, *read]), *values[: len(initial)]]

        results = tracing.loop(
            forward, step, op.count.data, initial, scanned, backward=bool(op.backward)
        )
        for old, new in zip(op.results, results, strict=False):
            old.replace_all_uses_with(new.value)
        return [self.graph(x.value) for x in results[len(op.results) :]]

    def by_replay(self) -> list[Tensor]:
        """No stack can be sized before the data end the loop, so each state is found again."""
        graph = self.graph
        steps, *_ = self._replay(None)
        initial = [steps > 0, steps - 1, *self.last, *self._zeros([*self.read, *self.scanned])]

        def step(_: Tensor, number: Tensor, *carried: Tensor) -> list[Tensor]:
            _, *states = self._replay(number)
            own = len(carried) - len(self.scanned)
            following, rows = self._step(self._arguments(number, states), carried[:own])
            for row, earlier in zip(rows, carried[own:], strict=True):
                is_here = positions(graph, earlier.shape, 0).apply("eq", self._row(number))
                following.append(is_here.select(row.broadcast_to(earlier.shape), earlier))
            return [number > 0, number - 1, *following]

        return tracing.loop(graph, step, None, initial, conditional=True)[2:]

    def _replay(self, limit: Tensor | None) -> list[Tensor]:
        """Runs at most ``limit`` steps, and gives their number and the states after them."""
        op, graph = self.op, self.graph

        def starting(number: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
            return [states[0] if limit is None else number < limit, number, *states]

        def step(_: Tensor, number: Tensor, *states: Tensor) -> list[Tensor]:
            following = _inlined(graph, op.body.block, self._arguments(number, states))
            return starting(number + 1, following)

        initial = starting(graph.full((), 0, I64), [graph(x) for x in op.initial])
        count = op.count and op.count.data
        return tracing.loop(graph, step, count, initial, conditional=True)[1:]

    def _row(self, number: Tensor) -> Tensor:
        count = self.op.count
        return -number + (count.data - 1) if count and self.op.backward else number

    def _arguments(self, number: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        rows = (self.graph(x).gather(0, self._row(number)) for x in self.op.scanned)
        return [*states, *rows, *map(self.graph, self.op.read)]
