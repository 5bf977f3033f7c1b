"""``nn.update_slice``: the result already holds the destination, so only the update is copied."""

from __future__ import annotations

from ....core.index import Index, ceildiv, maximum, minimum, product
from ....core.shapes import flatten, unflatten
from ....dialects import nn
from ....dialects.common.types import shape_of
from ..loops.functions import FUNCTIONS
from ..loops.memory import Buffer
from .routine import TASK_ELEMENTS, Routine


def update_slice(
    routine: Routine, op: nn.UpdateSliceOp, update: Buffer, starts: Buffer, result: Buffer
) -> None:
    part, indices = shape_of(op.update), routine.indices
    cut = max((axis for axis, size in enumerate(part) if size != op.shape[axis]), default=0)
    rows, width = part[:cut], product(part[cut:])  # Each row is contiguous in the result too.
    # No kernel may write outside its result, even if the update does not fit.
    fits = [minimum(a, b) for a, b in zip(part, op.shape, strict=True)]

    def first(axis: int) -> Index:
        if (room := maximum(op.shape[axis] - part[axis], 0)) == 0:
            return 0
        start = FUNCTIONS["min"](starts.load(axis), indices.value(room))
        return indices.name(FUNCTIONS["max"](start, indices.value(0)), room + 1)

    def copy(number: Index) -> None:
        row = list(map(indices.simplified, unflatten(number, fits[:cut]), rows))
        at = [first(axis) + (row[axis] if axis < cut else 0) for axis in range(len(part))]
        source, target = flatten(row, rows) * width, flatten(at, op.shape)
        routine.along(
            product(fits[cut:]), lambda n: result.store(update.load(source + n), target + n)
        )

    # One token's keys are not worth a second thread, so the real size decides the tasks.
    count = product(fits[:cut])
    tasks = minimum(count, ceildiv(count * width, TASK_ELEMENTS))

    def share(task: Index) -> None:
        first, end = (
            indices.simplified(n * count // maximum(tasks, 1), count + 1) for n in (task, task + 1)
        )
        indices.repeat(end - first, lambda n: copy(indices.simplified(first + n, count)))

    routine.in_parallel(tasks, TASK_ELEMENTS, share)
