"""``nn.scatter``: a task copies a range of places, and then applies the updates that land there.

So no two tasks write one element, and updates land in their order on any number of threads.
"""

from __future__ import annotations

from ....core.dtypes import U64
from ....core.index import Index, ceildiv, estimate, maximum, minimum, product
from ....core.shapes import unflatten
from ....dialects import nn
from ....dialects.common.types import shape_of
from ..loops.functions import apply
from ..loops.memory import Buffer
from .routine import TASK_ELEMENTS, Routine

_ELEMENTS_PER_TARGET = 64
"""Every task reads every target, which must cost little beside the elements that it moves."""


def scatter(
    routine: Routine, op: nn.ScatterOp, x: Buffer, targets: Buffer, updates: Buffer, result: Buffer
) -> None:
    (batches, places, width), count = op.shape, shape_of(op.targets)[1]
    kind, indices = op.kind.data, routine.indices
    least = max(TASK_ELEMENTS, _ELEMENTS_PER_TARGET * estimate(count))
    parts = max(min(estimate((places + count) * width) // least, estimate(places), 16), 1)
    size = ceildiv(places, parts)

    def run(piece: Index) -> None:
        batch, part = map(indices.simplified, unflatten(piece, (batches, parts)), (batches, parts))
        first = indices.simplified(part * size, places + size * parts)
        own = indices.simplified(maximum(minimum(size, places - first), 0), size + 1)
        start = (batch * places + first) * width
        routine.along(own * width, lambda at: result.store(x.load(start + at), start + at))

        def try_update(number: Index) -> None:
            source = batch * count + number
            place = targets.load(source) - indices.value(first)

            def land() -> None:
                row = start + indices.name(place, size + 1) * width
                routine.along(width, lambda at: update(source * width + at, row + at))

            routine.when(place.view(U64) < indices.value(own).view(U64), land)

        indices.repeat(count, try_update)

    def update(source: Index, destination: Index) -> None:
        value = updates.load(source)
        if kind != "replace":
            value = apply(kind, op.dtype, result.load(destination), value)
        result.store(value, destination)

    routine.flops = 0 if kind == "replace" else product(shape_of(op.updates))
    routine.in_parallel(batches * parts, (size + count) * width, run)
