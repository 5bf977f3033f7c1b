"""The loops and conditionals of ``scf``, as ``nn.loop`` and ``nn.if``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ....core.index import ceildiv, maximum
from ....dialects import nn
from ....dialects.nn import tracing
from ....dialects.nn.regions import yielded
from ....dialects.te import terms
from ....dialects.te.terms import Term
from ....errors import UnsupportedError
from ..operations import constant_index, is_scalar, tensors_among
from .scalars import index_of
from .values import Value, Values


@dataclass(frozen=True)
class Control:
    values: Values
    block: Callable[[Block, Sequence[Value]], list[Any]]
    """Translates a block, and gives what it yields."""
    _traced: list[Block] = field(default_factory=list[Block])

    def results(self, op: Operation, operands: Sequence[Any]) -> list[Value]:
        graph = self.values.graph
        if not op.results or (self.values.has_fallback and not tensors_among(op.results)):
            raise UnsupportedError("it gives no tensor")
        guards, rule = len(graph.guards), _RULES[op.name]
        try:
            results, always_runs = rule(self, op, operands)
        except Exception:
            for block in self._traced:  # Or the graph's values would still count them as users.
                block.drop_all_references()
            raise
        if self.values.has_fallback and len(graph.guards) > guards and not always_runs:
            raise UnsupportedError("its extents must be checked only if its body runs")
        return self._unpacked(results, op.results)

    def _unpacked(self, tensors: Sequence[nn.Tensor], like: Sequence[SSAValue]) -> list[Value]:
        pairs = zip(map(self.values.of, tensors), like, strict=True)
        return [terms.load(x, ()) if is_scalar(value) else x for x, value in pairs]

    def _packed(self, values: Sequence[Value]) -> list[nn.Tensor]:
        return list(map(self.values.tensor, values))

    def _trace(self, body: tracing.Body, arguments: Sequence[nn.Tensor] = ()) -> Block:
        self._traced.append(block := tracing.trace_step(self.values.graph, body, arguments))
        return block

    def _loop(
        self, op: Operation, step: tracing.Body, initial: Sequence[Value], count: Any
    ) -> list[nn.Tensor]:
        """Without a ``count``, the first state says whether to go on."""
        graph, states = self.values.graph, self._packed(initial)
        body = self._trace(step, states)
        _require_same_types(body, body.args, "a tensor's shape changes from step to step")
        graph.location = op.location
        return tracing.loop(graph, body, count, states, conditional=count is None)

    def for_loop(self, op: Operation, operands: Sequence[Any]) -> tuple[list[nn.Tensor], bool]:
        start, stop, stride, *initial = operands
        if (constant_index(op.operands[2]) or 0) <= 0:
            raise UnsupportedError("its step must be a positive constant")
        body, (low, high, size) = op.regions[0].block, map(index_of, (start, stop, stride))
        count = None
        if low is not None and high is not None and size is not None:
            count = maximum(ceildiv(high - low, size), 0)

        def with_condition(i: Term) -> list[Value]:
            return [i.apply("lt", stop), i] if count is None else [i]

        def step(*states: nn.Tensor) -> list[nn.Tensor]:
            i, *carried = self._unpacked(states[-len(body.args) :], body.args)
            assert isinstance(i, Term)
            return self._packed([*with_condition(i + stride), *self.block(body, [i, *carried])])

        results = self._loop(op, step, [*with_condition(start), *initial], count)
        return results[-len(initial) :], isinstance(count, int) and count > 0

    def while_loop(self, op: Operation, operands: Sequence[Any]) -> tuple[list[nn.Tensor], bool]:
        before, after = (region.block for region in op.regions)

        def step(_: nn.Tensor, *states: nn.Tensor) -> list[nn.Tensor]:
            following = self.block(after, self._unpacked(states, after.args))
            return self._packed(self.block(before, following))

        return self._loop(op, step, self.block(before, operands), None)[1:], False

    def branch(self, op: Operation, operands: Sequence[Any]) -> tuple[list[nn.Tensor], bool]:
        graph, condition = self.values.graph, self.values.tensor(operands[0])
        then, otherwise = (
            self._trace(lambda r=region: self._packed(self.block(r.block, ())))
            for region in op.regions
        )
        _require_same_types(then, yielded(otherwise), "its branches give different shapes")
        graph.location = op.location
        return tracing.choose(condition, then, otherwise), False


def _require_same_types(block: Block, values: Sequence[SSAValue], message: str) -> None:
    if [x.type for x in yielded(block)] != [x.type for x in values]:
        raise UnsupportedError(message)


_RULES = {"scf.for": Control.for_loop, "scf.if": Control.branch, "scf.while": Control.while_loop}
CONTROL_FLOW = _RULES.keys()
