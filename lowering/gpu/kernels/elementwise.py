"""Each thread computes its own elements, and neighbouring threads take neighbouring vectors."""

from __future__ import annotations

from ....core.index import ceildiv
from ....dialects.simt.schedule import Elementwise
from ..matchers.space import Space
from .launch import Launch, Thread


def elementwise_launch(space: Space, schedule: Elementwise) -> Launch:
    size, lanes, repeats = space.axes.size, schedule.vector, schedule.repeats
    apart, vectors = schedule.threads, size // lanes

    def emit(thread: Thread) -> None:
        b, evaluator = thread.builder, thread.evaluator
        first = thread.block * apart * repeats + thread.number
        spare = vectors - 1 - (first + (repeats - 1) * apart)
        with b.when(spare):
            numbers = [b.let("vector", first + n * apart, vectors) for n in range(repeats)]
            # Every load is under way before the first store waits for one.
            stores = [
                evaluator.results(space, space.axes.vector_at(n, lanes), lanes) for n in numbers
            ]
            for store in stores:
                store()
        if repeats == 1 and size % lanes == 0:
            return
        with b.when(-spare - 1), b.loop("rest", repeats * lanes, unroll=1) as rest:
            position = (first + rest // lanes * apart) * lanes + rest % lanes
            with b.when(size - 1 - position):
                evaluator.results(space, space.axes.at(b.let("element", position, size)), 1)()

    return Launch(ceildiv(size, apart * repeats * lanes), apart, emit)
