"""Builds ``nn.loop`` and ``nn.if`` from subgraphs, whose shapes must not depend on data there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import Block

from ...core.dtypes import BOOL
from ...core.index import Index
from ...dialects.nn import Graph, Tensor, tracing
from ...dialects.nn.regions import yielded
from ..measures import NotNativeError
from .graph import model_graph


@dataclass(frozen=True)
class Body:
    """A traced block, and the flags in it that say whether its slices had their usual sizes."""

    block: Block
    checks: Sequence[Tensor]

    @staticmethod
    def of(
        graph: Graph,
        build: tracing.Body,
        initial: Sequence[Tensor] = (),
        scanned: Sequence[Tensor] = (),
    ) -> Body:
        graph = model_graph(graph)
        outer, graph.checks = graph.checks, []
        try:
            return Body(tracing.trace_step(graph, build, initial, scanned), graph.checks)
        finally:
            graph.checks = outer

    @property
    def results(self) -> list[Tensor]:
        """What is built from these goes at the end of the block."""
        block, end = self.block, self.block.last_op
        assert end is not None
        last = end.prev_op or end
        inside = Graph(lambda op: block.insert_op_before(op, end), last.location)
        return list(map(inside, yielded(block)))

    def give(self, results: Sequence[Tensor]) -> None:
        assert self.block.last_op is not None
        self.block.last_op.operands = [x.value for x in results]

    def checked(self, so_far: Tensor) -> Tensor:
        return reduce(Tensor.__and__, self.checks, so_far)


def loop(
    graph: Graph,
    step: Body,
    count: Index | None,
    initial: Sequence[Tensor],
    scanned: Sequence[Tensor] = (),
    *,
    backward: bool = False,
    conditional: bool = False,
) -> list[Tensor]:
    carried = len(initial)
    if step.checks:
        initial, given = [*initial, graph.full((), True, BOOL)], step.results
        passed = step.checked(
            given[0].graph(step.block.insert_arg(initial[-1].value.type, carried))
        )
        given[0] = given[0] & passed if conditional else given[0]  # It might never end otherwise.
        step.give([*given[:carried], passed, *given[carried:]])
    results = tracing.loop(
        graph, step.block, count, initial, scanned, backward=backward, conditional=conditional
    )
    if step.checks:
        _confirm(results.pop(carried))
    return results


def choose(condition: Tensor, then: Body, otherwise: Body) -> list[Tensor]:
    if not (then.checks or otherwise.checks):
        return tracing.choose(condition, then.block, otherwise.block)
    for body in (then, otherwise):
        given = body.results
        body.give([*given, body.checked(given[0].graph.full((), True, BOOL))])
    *results, passed = tracing.choose(condition, then.block, otherwise.block)
    _confirm(passed)
    return results


def _confirm(passed: Tensor) -> None:
    graph = model_graph(passed.graph)
    if not graph.measures.is_possible:
        graph.checks.append(passed)
    elif not graph.measures.assume("fits", passed, likely=True):
        raise NotNativeError("a slice in its body passes an end of its axis")
