"""Blocks, threads and loops that a user has laid over a stage's axes."""

from __future__ import annotations

from contextlib import ExitStack

from ....core.index import Index, ceildiv, estimate, product, var
from ....core.shapes import unflatten
from ....dialects.common.syntax import require
from ....dialects.simt.builder import FULLY
from ....dialects.simt.schedule import Bound, Lists
from ....dialects.te.nest import MOST_COPIES
from ....dialects.te.stage_graph import at_position, axis_name, axis_variables
from ..matchers.space import LANE, Axes, Part, Space, inlining
from .launch import Launch, Thread

Trips = dict[tuple[int, ...], Index]
"""For each loop."""


def bound_launch(part: Part, schedule: Bound) -> Launch:
    shape, lanes = part.root.shape, schedule.vector
    named = sorted(axis for fused in schedule.axes for axis in fused)
    require(named == list(range(len(shape))), f"axes must name each of {len(shape)} axes once")
    fused_axes = [
        Axes(tuple((axis_name(axis), shape[axis]) for axis in fused)) for fused in schedule.axes
    ]
    require(
        lanes == 1 or (fused_axes and fused_axes[-1].size % lanes == 0),
        "vectors must fill the last fused axis",
    )
    trips = _trips(schedule, fused_axes)
    threads = product(trips[loop] for loop in schedule.threads)
    require(isinstance(threads, int), "the number of threads cannot be open")
    assert isinstance(threads, int)
    copies = estimate(product(trips[loop] for loop in schedule.unrolled), 1 << 40)
    require(copies <= MOST_COPIES, f"the unrolled loops make over {MOST_COPIES} copies of the body")
    expressions = tuple(map(inlining(part.inner), part.root.expressions))
    axes = Axes(tuple(at_position(shape).items()))
    space = Space(axes, axis_variables(shape), part.root.results, expressions)

    def emit(thread: Thread) -> None:
        b, counters = thread.builder, Trips()
        for loops, number in ((schedule.blocks, thread.block), (schedule.threads, thread.number)):
            places = unflatten(number, [trips[x] for x in loops])
            for loop, place in zip(loops, places, strict=True):
                counters[loop] = b.let("place", place, trips[loop])
        with ExitStack() as stack:
            for loops, unroll in ((schedule.serial, 1), (schedule.unrolled, FULLY)):
                for loop in loops:
                    counters[loop] = stack.enter_context(b.loop("step", trips[loop], unroll))
            at: dict[str, Index] = {}
            for number, fused in enumerate(fused_axes):
                width = lanes if number == len(fused_axes) - 1 else 1
                own = sum(n * (step // width) for (x, step), n in counters.items() if x == number)
                stack.enter_context(b.when(fused.size // width - 1 - own))
                place = b.let("element", own, fused.size // width)
                at |= fused.at(place * width + var(LANE, width))
            thread.evaluator.results(space, at, lanes)()

    return Launch(product(trips[loop] for loop in schedule.blocks), threads, emit)


def _trips(schedule: Bound, fused_axes: list[Axes]) -> Trips:
    loops: Lists = schedule.blocks + schedule.threads + schedule.serial + schedule.unrolled
    is_valid = all(len(loop) == 2 and loop[0] < len(fused_axes) and loop[1] > 0 for loop in loops)
    require(
        is_valid and len(set(loops)) == len(loops), "loops must be distinct fused axes and steps"
    )
    trips: Trips = {}
    for number, fused in enumerate(fused_axes):
        span = fused.size
        steps = sorted((step for x, step in loops if x == number), reverse=True)
        for place, step in enumerate(steps):
            require(place == 0 or span % step == 0, "a step must divide the one outside it")
            trips[number, step], span = ceildiv(span, step), step
        finest = schedule.vector if number == len(fused_axes) - 1 else 1
        require(span == finest, f"the last loop over fused axis {number} must step by {finest}")
    return trips
