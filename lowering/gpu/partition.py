"""Cuts kernels where a GPU needs a new launch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.index import product
from ...core.shapes import is_static
from ...core.targets.gpu import GpuTarget
from ...dialects import te
from ...dialects.simt.schedule import schedule_of
from ...dialects.te import terms
from ...dialects.te.stage_graph import Stage, StageGraph
from ...dialects.te.terms import TensorRef, Term
from ..pieces import cut_kernels, piece_of
from ..work import INSTRUCTIONS, operations
from .heuristics.contractions import attention_schedule, contraction_parts, needs_bound
from .heuristics.decoding import key_parts
from .heuristics.reductions import reduction_parts
from .matchers.attention import REDUCTIONS, match_any_attention, match_attention
from .matchers.band import with_bound
from .matchers.contraction import match_contraction, narrowed
from .matchers.rows import match_rows
from .matchers.space import Part, inlining, likely
from .parts import picked_from, restricted, target_or_default, upstream
from .splitting import split_keys, split_reduction

CHEAPER_THAN_A_LAUNCH = 64
"""Instructions per element that are better repeated than written to memory and read back."""


@dataclass(frozen=True)
class GpuPartitionPass(ModulePass):
    """Makes each kernel one that a schedule suits. A kernel that has a schedule stays whole.

    Blocks cannot wait for one another, so a stage that they would share becomes a kernel of its
    own, and so do the parts of a reduction that has too few results to fill the GPU, or the
    parts of the keys for a few queries. The options are those of ``gpu-schedule``.
    """

    name = "gpu-partition"
    plain: bool = False
    fast_math: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, kernels = target_or_default(op), [x for x in op.ops if isinstance(x, te.KernelOp)]
        unscheduled = [x for x in kernels if not any(map(schedule_of, x.stages))]
        cut_kernels(op, unscheduled, lambda whole: _Cutter(self, target, whole).pieces())


class _Cutter:
    def __init__(self, options: GpuPartitionPass, target: GpuTarget, graph: StageGraph) -> None:
        self.options, self.target = options, target
        self.inputs = graph.inputs
        self.in_memory = {*graph.outputs, *picked_from(graph.stages)}
        self.earlier = without_copies(graph.stages, self.in_memory)

    def pieces(self) -> list[StageGraph]:
        """From the last stage back, since what a piece leaves out must be computed before it."""
        pieces: list[StageGraph] = []
        while self.earlier:
            if root := restricted(self.earlier.pop(), self.in_memory):
                for stages in self.launches(root):
                    pieces.append(piece := piece_of(stages, self.inputs))
                    self.in_memory.update(piece.inputs)
        return pieces[::-1]

    def launches(self, root: Stage) -> Iterator[list[Stage]]:
        """The stages of each launch that computes ``root``, the last launch first."""
        if product(root.shape) == 0:
            yield [root]
            return
        attention = Part(root, upstream(root, inner := self.attention_stages(root)))
        form = match_any_attention(attention) if inner else None
        if form and (parts := key_parts(form, self.target)) > 1:
            yield from reversed(split_keys(root, form, parts))
            return
        form = form and match_attention(attention)
        if not (form and attention_schedule(form, self.target, fast_math=self.options.fast_math)):
            inner = self.shared_stages(root)
        part = Part(root, upstream(root, inner))
        form = None if self.options.plain else match_attention(part)
        if form and needs_bound(form, self.target, fast_math=self.options.fast_math):
            bound, root = with_bound(root, form)
            self.earlier.append(bound)
        if (parts := self.parts(part)) == 1:
            yield [*inner, root]
            return
        whole = Stage(root.results, tuple(map(inlining(part.inner), root.expressions)))
        partial, joined = split_reduction(whole, terms.reductions(*whole.expressions)[0], parts)
        yield from ([joined], [partial])

    def candidates(self) -> list[Stage]:
        return [x for x in reversed(self.earlier) if self.in_memory.isdisjoint(x.results)]

    def attention_stages(self, root: Stage) -> list[Stage]:
        """Those that would be part of it, if it is attention."""
        inner: list[Stage] = []
        for stage in self.candidates() if not self.options.plain else ():
            expressions = [
                expression for x in (root, stage, *inner) for expression in x.expressions
            ]
            if _feeds(stage, [root, *inner]) and len(terms.reductions(*expressions)) <= REDUCTIONS:
                inner.insert(0, stage)
        return inner

    def shared_stages(self, root: Stage) -> list[Stage]:
        """Those that a thread can recompute, or a thread group can keep for its row."""
        inner: list[Stage] = []
        for stage in self.candidates() if not _is_contraction(root) else ():
            more = [stage, *inner]
            is_read = _feeds(stage, [root, *inner])
            if is_read and self.can_join(stage, Part(root, upstream(root, more))):
                inner = more
        return inner

    def can_join(self, stage: Stage, part: Part) -> bool:
        rows = match_rows(part)
        if terms.reductions(*stage.expressions):
            if rows is None or _is_contraction(stage) or _is_stencil(stage):
                return False
            is_open = not is_static(stage.shape + part.root.shape)
            return is_open or reduction_parts(rows, self.target) == 1
        if part.reduces_inside or terms.reductions(*part.root.expressions):
            return rows is not None and not _is_stencil(part.root)
        return likely(operations(part.space.expressions, INSTRUCTIONS)) <= CHEAPER_THAN_A_LAUNCH

    def parts(self, part: Part) -> int:
        if part.reduces_inside or len(terms.reductions(*part.root.expressions)) != 1:
            return 1
        if not self.options.plain and (form := match_contraction(part.space)):
            return contraction_parts(form, self.target, fast_math=self.options.fast_math)
        rows = match_rows(part)
        return reduction_parts(rows, self.target) if rows and not rows.along.names else 1


def _feeds(stage: Stage, readers: Sequence[Stage]) -> bool:
    return any(load.tensor in stage.results for reader in readers for load in reader.loads)


def _is_contraction(stage: Stage) -> bool:
    return match_contraction(Part(stage, {}).space) is not None


def _is_stencil(stage: Stage) -> bool:
    """Whether its reduction reads elements again, so that they should be computed only once."""
    totals = terms.reductions(*stage.expressions)
    reads = likely(product(stage.shape) * sum(product(dict(x.axes).values()) for x in totals))
    return reads > 2 * sum(likely(product(load.tensor.shape)) for load in terms.loads(*totals))


def without_copies(
    stages: Sequence[Stage], in_memory: set[TensorRef], *, casts: bool = False
) -> list[Stage]:
    """Inlines views, padding and widening, which cost a load nothing, and perhaps all ``casts``."""

    def is_copy(expression: Term) -> bool:
        is_cast = isinstance(expression, terms.Apply) and expression.function == "cast"
        is_cast = (casts and is_cast) or narrowed(expression) is not expression
        return (
            all(map(is_copy, expression.parts))
            if isinstance(expression, terms.If) or is_cast
            else not expression.parts
        )

    copies: dict[TensorRef, Term] = {}
    kept: list[Stage] = []
    for stage in stages:
        expressions = tuple(map(inlining(copies), stage.expressions))
        if in_memory.isdisjoint(stage.results) and all(map(is_copy, expressions)):
            copies.update(zip(stage.results, expressions, strict=True))
        else:
            kept.append(Stage(stage.results, expressions))
    return kept
