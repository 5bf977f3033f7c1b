"""A schedule as the loops that its steps make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.index import symbol
from ...dialects.te import terms
from ...dialects.te.stage_graph import at_position
from ...dialects.te.terms import Substitution, Term
from ...lowering.outer_terms import outer_terms
from ..expressions import show
from .loops import Loop
from .reduction import scheduled_reduction
from .steps import Stage

_KEYWORDS = {"": "", "parallel": "parallel ", "vectorize": "vectorized ", "unroll": "unrolled "}


@dataclass(frozen=True, eq=False)
class _Totals(terms.TensorRef):
    name: str


def as_loops(stages: Sequence[Stage]) -> str:
    roots = (x for x in stages if not (x.host or x.op.is_input))
    return "\n".join(line for stage in roots for line in _lines(stage, stages))


def _lines(stage: Stage, stages: Sequence[Stage]) -> Iterator[str]:
    op = stage.op
    if not op.expressions:
        yield f"{', '.join(x.name for x in op.outputs)} = scan(...)"
        return
    at = [symbol(axis.key) for axis in op.axis]
    total, place = scheduled_reduction(op.expressions, op.reduce_axis), at_position(at)

    def assignments(expressions: Sequence[Term]) -> list[str]:
        pairs = zip(op.outputs, map(Substitution(place), expressions), strict=True)
        return [f"{show(terms.load(x.node, at))} = {show(value)}" for x, value in pairs]

    def nest(loops: Sequence[Loop], inside: Sequence[str], hosts: bool = True) -> list[str]:
        for loop in reversed(loops):
            guests = (x for x in stages if hosts and x.host == (stage, loop))
            inside = [*(line for x in guests for line in _lines(x, stages)), *inside]
            keyword = _KEYWORDS.get(loop.mark, f"{loop.mark} ")
            turns = f"range({loop.extent})"
            if stage.host and not loop.is_reduction and loop.digits[0].is_first:
                turns = f"needed({turns})"
            inside = [f"{keyword}for {loop} in {turns}:", *(f"  {x}" for x in inside)]
        return list(inside)

    if stage.is_inlined or not (stage.has_steps or stage.host):
        note = "inlined" if stage.is_inlined else "the compiler chooses its loops"
        yield from (f"{line}  # {note}" for line in assignments(op.expressions))
        return
    if total is None or total not in outer_terms(*op.expressions):
        yield from nest(stage.loops, assignments(op.expressions))
        return
    is_whole = op.expressions == (total,)
    totals = _Totals((), total.dtype, op.name if is_whole else f"{op.name}.total")
    reduced = (symbol(x.key) for x in op.reduce_axis if x.extent != 1)
    term = Substitution(place | dict(zip(dict(total.axes), reduced, strict=True)))(total.body)
    first = next(n for n, loop in enumerate(stage.loops) if loop.is_reduction)
    sign = {"add": "+", "mul": "*"}.get(total.kind, total.kind)
    inside = nest(stage.loops[first:], [f"{show(terms.load(totals, at))} {sign}= {show(term)}"])
    if not is_whole:
        rest = terms.replaced(op.expressions, {total: terms.load(totals, at)})
        again = [loop for loop in stage.loops[first:] if not loop.is_reduction]
        inside += nest(again, assignments(rest), hosts=False)
    yield from nest(stage.loops[:first], inside)
