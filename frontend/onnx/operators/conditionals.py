"""``If``. It runs natively where both branches can, and otherwise has a variant for each."""

from __future__ import annotations

from functools import partial

from xdsl.ir import Block

from onnx import GraphProto

from ....dialects.nn import Graph, Tensor, tracing
from ....dialects.nn.regions import yielded
from ....dialects.syntax import require
from ....errors import InvalidModelError
from ....runtime.shapes import Shape
from ..bodies import as_flag, common_shape, only_tensors, truth_of
from ..graph import model_graph
from ..measures import NotNativeError
from ..rules import Node, RuleTable, Value

rule = RuleTable()


@rule("If")
def if_(
    condition: Tensor, *, then_branch: GraphProto, else_branch: GraphProto, node: Node
) -> tuple[Value, ...]:
    counts = len(then_branch.output), len(else_branch.output)
    require(counts[0] == counts[1], f"its branches give {counts[0]} and {counts[1]} outputs")
    if (holds := truth_of(condition)) is None:
        graph = model_graph(node.graph)
        guards, place = len(graph.guards), (graph.location, graph.measures.node)
        try:
            return tuple(_both_branches(node, as_flag(condition), then_branch, else_branch))
        except (NotNativeError, InvalidModelError) as error:
            # With the extents of a variant, the branch that is not taken may make no sense.
            has_way_out = isinstance(error, NotNativeError) or graph.measures.facts
            if not (has_way_out and graph.measures.is_possible):
                raise
        likely = {"taken": int(_is_valid(node, then_branch))}
        graph.forget_guards(guards)
        graph.location, graph.measures.node = place
        # The other branch is left to a variant.
        holds = graph.measures.measure({"taken": as_flag(condition)}, likely)["taken"] == 1
    return tuple(node.inline(then_branch if holds else else_branch, []))


def _is_valid(node: Node, branch: GraphProto) -> bool:
    try:
        tracing.trace(node.graph, partial(_branch_outputs, node, branch)).drop_all_references()
    except (NotNativeError, InvalidModelError) as error:
        return isinstance(error, NotNativeError)
    return True


def _both_branches(node: Node, condition: Tensor, *branches: GraphProto) -> list[Tensor]:
    graph, blocks = node.graph, list[Block]()
    try:
        for body in branches:
            blocks.append(tracing.trace(graph, partial(_branch_outputs, node, body)))
        pairs = enumerate(zip(*map(yielded, blocks), strict=True))
        shapes = [
            _joint_shape(condition, graph(a), graph(b), f"output {number} of its branches")
            for number, (a, b) in pairs
        ]
    except Exception:
        for block in blocks:
            block.drop_all_references()
        raise
    for block in blocks:
        end = block.last_op
        assert end is not None
        inside = Graph(lambda op, b=block, end=end: b.insert_op_before(op, end), graph.location)
        results = zip(end.operands, shapes, strict=True)
        end.operands = [inside(x).slice([0] * len(shape), shape).value for x, shape in results]
    return tracing.choose(condition, *blocks)


def _branch_outputs(node: Node, body: GraphProto) -> list[Tensor]:
    return only_tensors(node.inline(body, []), "its outputs")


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
        raise NotNativeError(f"{what} has a variant's shape, which suits one branch only")
    return shape
