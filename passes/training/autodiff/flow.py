"""The reverse sweep, which carries adjoints from each operation's results to its operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import is_float
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import decode_type, describe, dtype_of
from ....dialects.nn import ConvOp, Graph, MatmulOp, StopGradientOp, Tensor
from ....dialects.nn.decomposition import MAX_DEPTH, decompose, is_decomposable
from ....dialects.nn.regions import captured
from ....errors import InvalidModelError, UnsupportedError

Rule = Callable[..., None]
"""``(op, flow, *adjoints)``, with an adjoint per result that is ``None`` where it is zero."""


@dataclass(frozen=True)
class Flow:
    """One sweep's state. Rules build with ``graph``, and hand what they built to ``add``."""

    graph: Graph
    rules: Mapping[type[Operation], Rule]
    active: set[SSAValue] = field(default_factory=set)
    """The floats that depend on a source. No others are given an adjoint."""
    adjoints: dict[SSAValue, Tensor] = field(default_factory=dict)
    selected: set[SSAValue] = field(default_factory=set)
    """The values of which a select may discard elements. Those can be NaN, and must not spread."""
    depth: int = 0

    def add(self, value: SSAValue, share: Tensor | Callable[[], Tensor]) -> None:
        """Adds to the adjoint of ``value``. A callable is only called if that is wanted."""
        if value not in self.active:
            return
        share = share if isinstance(share, Tensor) else share()
        if share.value.type != value.type:
            raise VerifyException(f"the gradient of {describe(value)} is {describe(share.value)}")
        self.adjoints[value] = self.adjoints[value] + share if value in self.adjoints else share

    def take(self, value: SSAValue) -> Tensor:
        """The finished adjoint."""
        return self.adjoints.pop(value, None) or self.zeros(value)

    def zeros(self, like: SSAValue) -> Tensor:
        shape, dtype = decode_type(like.type)
        return self.graph.full(shape, 0, dtype)

    def activate(self, values: Iterable[SSAValue]) -> None:
        self.active.update(x for x in values if is_float(dtype_of(x)))

    def follow(self, ops: Iterable[Operation]) -> list[Operation]:
        """Those of ``ops`` that depend on a source, whose results are from now on active."""
        reached = []
        for op in ops:
            if op.results and not self.active.isdisjoint(differentiable_operands(op)):
                self.activate(op.results)
                reached.append(op)
        return reached

    def step_back(self, op: Operation) -> None:
        """Every user of ``op`` must have had its turn."""
        adjoints = [self.adjoints.pop(result, None) for result in op.results]
        if not any(adjoints):
            return
        if not self.selected.isdisjoint(op.results) and not isinstance(op, MatmulOp | ConvOp):
            self.selected.update(op.operands)
        outer, self.graph.location = self.graph.location, op.location
        try:
            self._rule(op)(op, self, *adjoints)
        except VerifyException as error:
            raise InvalidModelError(f"{place_of(op)}: {error}") from None
        self.graph.location = outer

    def _rule(self, op: Operation) -> Rule:
        if rule := next((self.rules[k] for k in type(op).__mro__ if k in self.rules), None):
            return rule
        if hasattr(op, "vjp"):
            return _by_own_method
        if is_decomposable(op):
            return by_decomposition
        raise UnsupportedError(f"{place_of(op)}: it has no gradient, and no decompose method")

    def through(
        self, build: Callable[[], Sequence[Tensor]], adjoints: Sequence[Tensor | None]
    ) -> None:
        """Sweeps over what ``build`` makes, whose results have these adjoints."""
        if self.depth > MAX_DEPTH:
            raise VerifyException("its decomposition contains itself")
        made: list[Operation] = []
        insert = self.graph.insert
        self.graph.insert = lambda op: (made.append(op), insert(op))
        try:
            results = build()
        finally:
            self.graph.insert = insert
        inner = replace(self, depth=self.depth + 1)
        reached = inner.follow(made)
        for result, adjoint in zip(results, adjoints, strict=True):
            if adjoint is not None:
                inner.add(result.value, adjoint)
        for op in reversed(reached):
            inner.step_back(op)

    def apart(self) -> Flow:
        """A sweep of its own, for the inside of a loop or of a branch."""
        return Flow(self.graph, self.rules)

    def forward_graph(self, after: Operation) -> Graph:
        """Builds in the forward pass, for what is cheaper to keep than to compute again."""

        def insert(op: Operation) -> None:
            nonlocal after
            Rewriter.insert_op(op, InsertPoint.after(after))
            after = op

        graph = Graph(insert, after.location)
        graph.guards = self.graph.guards
        return graph

    def sweep(
        self, ops: Sequence[Operation], seeds: Mapping[SSAValue, Tensor], wrt: Iterable[SSAValue]
    ) -> Iterator[tuple[SSAValue, Tensor]]:
        """Yields each gradient as soon as the first user of its source has had its turn."""
        sources = dict.fromkeys(wrt)
        self.activate(sources)
        reached = self.follow(ops)
        finished: dict[Operation, list[SSAValue]] = {}
        for op in reached:
            finished[op] = [x for x in dict.fromkeys(op.operands) if x in sources]
            for value in finished[op]:
                del sources[value]
        for value, seed in seeds.items():
            self.add(value, self.graph(seed.value))
        for op in reversed(reached):
            self.step_back(op)
            yield from ((value, self.take(value)) for value in finished[op])
        yield from ((value, self.take(value)) for value in sources)


def differentiable_operands(op: Operation) -> Sequence[SSAValue]:
    return op.operands[1:] if isinstance(op, StopGradientOp) else (*op.operands, *captured(op))


def by_decomposition(op: Operation, flow: Flow, *adjoints: Tensor | None) -> None:
    flow.through(lambda: list(map(flow.graph, decompose(op, flow.graph, op.operands))), adjoints)


def _by_own_method(op: Operation, flow: Flow, *adjoints: Tensor | None) -> None:
    operands, results = ([flow.graph(x) for x in xs] for xs in (op.operands, op.results))
    wanted = [x in flow.active for x in op.operands]
    shares = getattr(op, "vjp")(adjoints, operands, results, wanted)  # noqa: B009
    fits = isinstance(shares, Sequence) and len(shares) == len(operands)
    if not fits or not all(isinstance(share, Tensor | None) for share in shares):
        count = len(operands)
        raise VerifyException(f"vjp must give a gradient or None for each of {count} operands")
    for operand, share in zip(op.operands, shares, strict=True):
        if share is not None:
            flow.add(operand, share)
