"""Substitutes stages into their consumers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.index import Index, estimate
from ...core.shapes import estimated_size
from ...dialects import te
from ...dialects.te import terms
from ...dialects.te.accesses import Access, accesses, box_conditions, is_contiguous, stride_of
from ...dialects.te.stage_graph import (
    Stage,
    StageGraph,
    at_position,
    axis_name,
    axis_variables,
    read_kernel,
    rewrite_kernel,
)
from ...dialects.te.terms import Substitution, TensorRef, Term

WORTH_PACKING = 4
"""Times that a vector operand must be read for a compact copy of it to pay."""

WIDEST_PANEL = 64


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Inlines each stage that no element of would then be computed twice, and every mere view.

    Outputs of one shape become one stage. A strided operand of a contraction stays, as a packed
    copy.
    """

    name = "te-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, te.KernelOp) and not any(map(_is_scheduled, kernel.stages)):
                rewrite_kernel(kernel, inline(read_kernel(kernel)))


def _is_scheduled(stage: te.StageOp) -> bool:
    return bool(stage.nest or stage.attributes)


def inline(graph: StageGraph, *, on_slices: bool = False) -> StageGraph:
    """``on_slices`` says that the rows of an input with a symbolic width may lie far apart."""
    stages, outputs = list(graph.stages), graph.outputs
    if len(outputs) > 1 and len({x.shape for x in outputs}) == 1:
        at = axis_variables(outputs[0].shape)
        expressions = tuple(terms.load(x, at) for x in outputs)
        outputs = [TensorRef(x.shape, x.dtype) for x in outputs]
        stages.append(Stage(tuple(outputs), expressions))
    inlined, kept = _decide(stages, outputs, on_slices)
    elements: dict[object, Term] = {}

    def element(tensor: TensorRef, at: tuple[Index | Term, ...], depth: int) -> Term:
        if tensor not in inlined:
            return terms.load(tensor, at)
        if (key := (tensor, at, depth)) not in elements:
            position = at_position([x for x in at if not isinstance(x, Term)])
            elements[key] = Substitution(position, element, depth)(inlined[tensor])
        return elements[key]

    expand = Substitution({}, element)
    stages = [replace(stage, expressions=tuple(map(expand, stage.expressions))) for stage in kept]
    return StageGraph(graph.inputs, stages, outputs)


@dataclass(frozen=True)
class _Use:
    """An access, in the variables of the stage that it ends up in."""

    host: Stage
    access: Access

    @property
    def repeats(self) -> float:
        """How often each element that it touches is read."""
        load = self.access.load
        extents = {**at_position(self.host.shape), **dict(self.access.reduced)}
        unrelated = estimated_size([e for name, e in extents.items() if name not in load.names])
        related = estimated_size([e for name, e in extents.items() if name in load.names])
        overlap = related / max(estimated_size(load.tensor.shape), 1)
        return unrelated * (1 if self.access.is_conditional else max(overlap, 1))

    def of(self, expression: Term) -> Term:
        indices = self.access.load.expressions
        return Substitution(at_position(indices), depth=len(self.access.reduced))(expression)


def _decide(
    stages: Sequence[Stage], outputs: Sequence[TensorRef], on_slices: bool
) -> tuple[dict[TensorRef, Term], list[Stage]]:
    """From the last stage back, since a stage's fate depends on where its consumers went."""
    uses: dict[TensorRef, dict[_Use, None]] = defaultdict(dict)
    inlined: dict[TensorRef, Term] = {}
    kept: list[Stage] = []
    producers = {tensor: stage for stage in stages for tensor in stage.results}
    for stage in reversed(stages):
        is_output = any(x in outputs for x in stage.results)
        if not is_output and not any(uses[x] for x in stage.results):
            continue
        tensor, expression = stage.results[0], stage.expressions[0]
        own = list(uses[tensor])
        must_stay = is_output or stage.scope or len(stage.results) > 1
        if must_stay or not _pays(expression, own, producers, outputs, on_slices):
            kept.append(stage)
            for access in accesses(*stage.expressions):
                uses[access.load.tensor][_Use(stage, access)] = None
            continue
        inlined[tensor] = expression
        for use in own:
            for inner in accesses(use.of(expression)):
                is_conditional = use.access.is_conditional or inner.is_conditional
                access = Access(inner.load, use.access.reduced + inner.reduced, is_conditional)
                uses[inner.load.tensor][_Use(use.host, access)] = None
    return inlined, kept[::-1]


def _pays(
    expression: Term,
    uses: Sequence[_Use],
    producers: dict[TensorRef, Stage],
    outputs: Sequence[TensorRef],
    on_slices: bool,
) -> bool:
    if any(use.access.load.parts for use in uses):
        return False  # The range that an index from data is checked against must stay.
    if _is_view(expression):
        return not any(_needs_packing(expression, use, producers, on_slices) for use in uses)
    if any(use.repeats > 1 for use in uses):
        return False
    if len(uses) != 1:
        return len(uses) == 2 and _is_adjustment(expression, producers)
    (use,) = uses
    host, access = use.host, use.access
    if not terms.reductions(expression):
        return True
    # A register tile needs its reduction to be the same for all its elements.
    is_padding = host.results[0] not in outputs and box_conditions(host.expressions) is not None
    return not access.reduced and (is_padding or not access.is_conditional)


def _is_view(expression: Term) -> bool:
    return not expression.parts


def _through_views(expression: Term, producers: dict[TensorRef, Stage]) -> Term:
    while (
        isinstance(expression, terms.Load)
        and _is_view(expression)
        and expression.tensor in producers
    ):
        inner, *others = producers[expression.tensor].expressions
        if others or producers[expression.tensor].scope or not _is_view(inner):
            break
        expression = Substitution(at_position(expression.expressions))(inner)
    return expression


def _is_adjustment(expression: Term, producers: dict[TensorRef, Stage]) -> bool:
    """Whether it is one cheap step, like ``x - mean``, from a tensor that is stored anyway."""
    if not (isinstance(expression, terms.Apply) and expression.function in ("add", "sub", "mul")):
        return False
    if not all(map(_is_view, expression.operands)):
        return False
    sources = (_through_views(x, producers) for x in expression.operands)
    small, large = sorted(sources, key=lambda x: len(x.names))
    if small.names == large.names or not isinstance(large, terms.Load):
        return False
    readers = (x for x in producers.values() if any(y.tensor is large.tensor for y in x.loads))
    return large.tensor not in producers or sum(1 for _ in readers) > 1


def _needs_packing(
    view: Term, use: _Use, producers: dict[TensorRef, Stage], on_slices: bool
) -> bool:
    """Whether a reduction would load the same vectors from it often, in pieces or far apart."""
    load, axes = use.access.load, at_position(use.host.shape)
    columns = [name for name, extent in axes.items() if extent != 1][-1:]
    if not (columns and load.names & dict(use.access.reduced).keys()):
        return False
    is_shared_by_rows = any(name not in load.names for name, e in axes.items() if e != 1)
    is_repeated = use.repeats >= WORTH_PACKING if is_shared_by_rows else use.repeats > 1
    if not is_repeated or stride_of(load.expressions[-1], columns[0]) != 1:
        return False
    source, last = _through_views(view, producers), axis_name(len(load.indices) - 1)
    if not isinstance(source, terms.Load) or last not in source.names:
        return False
    if not is_contiguous(source, last):
        return True
    width = source.tensor.shape[-1]
    is_apart = on_slices and not isinstance(width, int) and source.tensor not in producers
    return is_shared_by_rows and (is_apart or estimate(width) > WIDEST_PANEL)
