"""What the routines share: buffers, tasks, and vectors along a row."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, SSAValue

from ....core.dtypes import I64, DType, bytes_of
from ....core.index import Index, ceildiv, estimate, minimum
from ....core.shapes import next_power_of_two
from ....dialects import simd
from ....dialects.common.types import dtype_of
from ....dialects.simd.builder import Builder, Value
from ....runtime.kernel import MIN_SCRATCH_BYTES
from ..loops.indices import Indices
from ..loops.memory import Buffer, memref_type

TASK_ELEMENTS = 1 << 14
"""Fewer are not worth handing to another core."""

_MOST_LANES = 16
"""A cache line of float32. LLVM splits such a vector where registers are narrower."""


def lanes_for(extent: Index) -> int:
    return min(next_power_of_two(estimate(extent)), _MOST_LANES)


class Routine:
    """A ``simd.kernel`` under construction. Its buffers are flat."""

    def __init__(self, tensors: Sequence[SSAValue]) -> None:
        self._block = Block(arg_types=[i64, *(memref_type(dtype_of(x)) for x in tensors)])
        self.builder = Builder(self._block)
        self.indices = Indices(self.builder)
        self.buffers = list(map(self._buffer, self._block.args[1:], map(dtype_of, tensors)))
        self.flops: Index = 0
        self._tasks: Index = 0
        self._scratch_bytes: Index = MIN_SCRATCH_BYTES

    def _buffer(self, memref: SSAValue, dtype: DType) -> Buffer:
        return Buffer(self.indices, self.builder.wrap(memref, I64), dtype, (1,), (0,))

    def scratch(self, elements: Index, dtype: DType) -> Buffer:
        op = simd.ScratchOp.of([self.indices.value(self._scratch_bytes).ssa], memref_type(dtype))
        self.builder.insert(op)
        self._scratch_bytes += bytes_of([elements], dtype)
        return self._buffer(op.result, dtype)

    def in_parallel(self, count: Index, elements: Index, body: Callable[[Index], None]) -> None:
        """Makes the kernel's tasks of ``count`` independent pieces, each of so many elements."""
        each = max(TASK_ELEMENTS // max(estimate(elements, 1024), 1), 1)
        self._tasks = 0 if elements == 0 else ceildiv(count, each)
        if self._tasks == 0:
            return
        first = self.builder.wrap(self._block.args[0], I64) * each

        def piece(number: Index) -> None:
            body(self.indices.name(first + self.indices.value(number), count))

        left = count - self.indices.name(first, count)
        self.indices.repeat(1 if each == 1 else minimum(each, left), piece)

    def when(self, condition: Value, body: Callable[[], None]) -> None:
        self.builder.branch(condition, lambda: body() or (), tuple)

    def vector(self, number: Index, lanes: int, extent: Index) -> tuple[Index, Value | None]:
        """The positions in a row of one of its vectors, and a mask if some may lie past its end."""
        position = number * lanes + self.indices.lane(lanes, lanes)
        if extent % lanes == 0:
            return position, None
        return position, self.indices.value(position) < self.indices.value(extent)

    def along(self, extent: Index, body: Callable[[Index], None]) -> None:
        """Visits a row as whole vectors, and what is left as scalars."""
        lanes = lanes_for(extent)
        whole = extent // lanes
        self.indices.repeat(whole, lambda n: body(n * lanes + self.indices.lane(lanes, lanes)))
        self.indices.repeat(extent % lanes, lambda n: body(whole * lanes + n))

    def kernel(self, name: str) -> simd.KernelOp:
        return simd.KernelOp.of(
            body=self._block,
            sym_name=name,
            tasks=self._tasks,
            scratch_bytes=self._scratch_bytes,
            flops=self.flops,
        )
