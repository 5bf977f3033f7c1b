"""A kernel's schedule, as the loops that it stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...core.index import Index, product
from ...dialects import te
from ...dialects.common.types import decode_type, describe_type, shape_of
from ...dialects.simt.schedule import SCHEDULE


def outline(kernel: te.KernelOp) -> str:
    """Nothing, if it has no schedule yet."""
    stages = kernel.stages
    if any(SCHEDULE in stage.attributes for stage in stages):
        return "\n".join(_gpu_lines(stages))
    nests = [stage.nest.data for stage in stages if stage.nest]
    if len(nests) < len(stages):
        return ""
    guests: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number, nest in enumerate(nests):
        guests[nest.at].append(number)

    def lines(place: tuple[int, ...], indent: int) -> Iterator[str]:
        for number in guests[place]:
            stage, nest = stages[number], nests[number]
            loops = list(_loops(stage, nest))
            for depth, line in enumerate([*loops, f"{_stage(number, stage)}  // {_tile(nest)}"]):
                yield from lines((number, depth), indent + depth)
                yield "  " * (indent + depth) + line

    return "\n".join(lines((), 0))


def _gpu_lines(stages: list[te.StageOp]) -> Iterator[str]:
    for number, stage in enumerate(stages):
        yield _stage(number, stage)
        if schedule := stage.attributes.get(SCHEDULE):
            yield f"  {schedule}"


def _loops(stage: te.StageOp, nest: te.Nest) -> Iterator[str]:
    shape = shape_of(stage.outputs[0])
    outer_steps: dict[int, Index] = {}
    for depth, loop in enumerate(nest.order):
        keyword = "parallel for" if depth < nest.parallel else "for"
        keyword = "unrolled for" if depth in nest.unrolled else keyword
        if loop is None:
            yield f"{keyword} r{nest.order[:depth].count(None)}"
            continue
        run, tiles = loop
        axes, step = nest.axes[run], tiles * nest.tile[run]
        if run in outer_steps:
            span = f" in up to {outer_steps[run]}"
        else:  # Inside another stage's loops, it covers only what is read there.
            span = "" if nest.at else f" in 0..{product(shape[axis] for axis in axes)}"
        outer_steps[run] = step
        counters = ", ".join(f"i{axis}" for axis in axes)
        yield f"{keyword} {counters}{span}" + (f" step {step}" if step > 1 else "")


def _stage(number: int, stage: te.StageOp) -> str:
    types = ", ".join(describe_type(*decode_type(x.type)) for x in stage.outputs)
    reductions = [
        f"{op.kind.data if op.kind else 'combine'} over {' x '.join(map(str, op.extents.data))}"
        for op in stage.walk()
        if isinstance(op, te.ReduceOp)
    ]
    return f"stage {number}: {types}" + (f" = {', '.join(reductions)}" if reductions else "")


def _tile(nest: te.Nest) -> str:
    traits = {
        f"tile {' x '.join(map(str, nest.tile)) or 1}": True,
        f"{nest.lanes} lanes": nest.lanes > 1,
        f"{nest.across} vectors along the reduction": nest.across,
        f"unroll {nest.unroll}": nest.unroll > 1,
        f"summed in {nest.split} parts": nest.split > 1,
        f"prefetch {nest.prefetch} ahead": nest.prefetch,
    }
    return ", ".join(text for text, applies in traits.items() if applies)
