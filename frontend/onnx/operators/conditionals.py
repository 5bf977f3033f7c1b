"""``If``. It runs natively where both branches can, and otherwise has a specialisation for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from onnx import GraphProto

from ....core.shapes import Shape
from ....dialects.common.syntax import require
from ....dialects.nn import Graph, Tensor
from ....errors import InvalidModelError
from ...measures import NotNativeError
from .. import native
from ..bodies import as_flag, common_shape, only_tensors, truth_of
from ..graph import model_graph
from ..rules import Node, RuleTable, Value

rule = RuleTable()

Branch: TypeAlias = Callable[[], Sequence[Value]]


@rule("If")
def if_(
    condition: Tensor, *, then_branch: GraphProto, else_branch: GraphProto, node: Node
) -> tuple[Value, ...]:
    counts = len(then_branch.output), len(else_branch.output)
    require(counts[0] == counts[1], f"its branches give {counts[0]} and {counts[1]} outputs")
    branches = (partial(node.inline, body, []) for body in (then_branch, else_branch))
    # With the extents of a specialisation, the branch that is not taken may make no sense.
    is_specialisation = bool(model_graph(node.graph).measures.facts)
    return tuple(conditional(as_flag(condition), *branches, may_be_invalid=is_specialisation))


def conditional(
    flag: Tensor, then: Branch, otherwise: Branch, *, may_be_invalid: bool
) -> Sequence[Value]:
    """``may_be_invalid`` leaves an error in a branch to the calls that take that branch."""
    if (holds := truth_of(flag)) is None:
        graph = model_graph(flag.graph)
        roll_back = graph.savepoint()
        try:
            return _both_branches(flag, then, otherwise)
        except (NotNativeError, InvalidModelError) as error:
            has_way_out = isinstance(error, NotNativeError) or may_be_invalid
            if not (has_way_out and graph.measures.is_possible):
                raise
        likely = _is_valid(graph, then)
        roll_back()
        holds = graph.measures.assume("taken", flag, likely=likely)
    return then() if holds else otherwise()


def _traced(graph: Graph, branch: Branch) -> native.Body:
    return native.Body.of(graph, lambda: only_tensors(branch(), "its outputs"))


def _is_valid(graph: Graph, branch: Branch) -> bool:
    try:
        _traced(graph, branch).block.drop_all_references()
    except (NotNativeError, InvalidModelError) as error:
        return isinstance(error, NotNativeError)
    return True


def _both_branches(condition: Tensor, *branches: Branch) -> list[Tensor]:
    graph, bodies = condition.graph, list[native.Body]()
    try:
        for branch in branches:
            bodies.append(_traced(graph, branch))
        pairs = enumerate(zip(*(body.results for body in bodies), strict=True))
        shapes = [
            _joint_shape(condition, graph(a.value), graph(b.value), f"output {n} of its branches")
            for n, (a, b) in pairs
        ]
    except Exception:
        for body in bodies:
            body.block.drop_all_references()
        raise
    for body in bodies:
        results = zip(body.results, shapes, strict=True)
        body.give([x.slice([0] * len(shape), shape) for x, shape in results])
    return native.choose(condition, *bodies)


def _joint_shape(condition: Tensor, a: Tensor, b: Tensor, what: str) -> Shape:
    """Where they differ, the condition selects the extent before either branch runs."""
    graph, measures = a.graph, model_graph(a.graph).measures
    if a.rank != b.rank or a.dtype != b.dtype or not measures.is_possible:
        return common_shape(a, b, what)
    pairs = list(zip(a.shape, b.shape, strict=True))
    chosen = {
        axis: graph.where(condition, graph.extents([x], ()), graph.extents([y], ()))
        for axis, (x, y) in enumerate(pairs)
        if x != y
    }
    measured = measures.measure(chosen)
    shape = tuple(measured.get(axis, x) for axis, (x, _) in enumerate(pairs))
    if any(isinstance(extent, int) for extent in measured.values()):
        raise NotNativeError(f"{what} has a specialisation's shape, which suits one branch only")
    return shape
