"""``nn-add-all-reduce``: makes a model one of several replicas that train together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ...core.dtypes import U64, DType, bytes_of, is_float, working_type
from ...core.index import estimate
from ...core.training import RANDOM, RANK
from ...dialects import nn
from ...dialects.common.arrays import Array
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.entry import main_function, output_name
from ...dialects.nn.regions import yielded
from ...dialects.state import editing_state, states_of
from ..nn.matching import producer
from ..nn.rewriting import building_before, erase_unused, ready_places, rebuild

_RANK_STRIDE = 0xD1B54A32D192ED03
"""Between the ranks' random counters. Any odd number without a pattern would do."""


@dataclass(frozen=True)
class AddAllReducePass(ModulePass):
    """Averages each gradient over the ranks, and each running statistic.

    They travel in buckets, each as soon as it is full. The ranks draw different random numbers.
    """

    name = "nn-add-all-reduce"
    bucket_bytes: int = 16 << 20
    """Larger ones save little time, and keep more gradients in memory."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        block = function.body.block
        values, states = yielded(block), states_of(function)
        numbers = [n for n in range(len(values)) if output_name(function, n).endswith(".grad")]
        changing = (x for x in states if values[x.result] is not x.argument)
        numbers += (x.result for x in changing if is_float(dtype_of(x.argument)))
        ops = list(block.ops)  # As they stood, since what a bucket adds belongs to no later one.
        ready = ready_places(block)
        numbers.sort(key=lambda number: ready[values[number]])
        buckets = [(x, ops[ready[values[x[-1]]]]) for x in self._buckets(values, numbers)]
        for bucket, before in buckets:
            _average(block, bucket, before)
        _separate_random_numbers(function)
        erase_unused(block.ops)

    def _buckets(self, values: Sequence[SSAValue], numbers: Sequence[int]) -> Iterator[list[int]]:
        filling: dict[DType, tuple[list[int], int]] = {}
        for number in numbers:
            dtype = working_type(dtype_of(values[number]))
            members, size = filling.pop(dtype, ([], 0))
            members.append(number)
            size += estimate(bytes_of(shape_of(values[number]), dtype))
            if size >= self.bucket_bytes:
                yield members
            else:
                filling[dtype] = members, size
        yield from (members for members, _ in filling.values())


def _average(block: Block, numbers: Sequence[int], before: Operation) -> None:
    """A transpose comes after the average, where an optimiser's own may cancel it."""
    assert block.last_op is not None
    values = [yielded(block)[number] for number in numbers]
    transposes = [producer(value, nn.TransposeOp) for value in values]
    with building_before(before) as graph:
        sources = [graph(op.input if op else x) for x, op in zip(values, transposes, strict=True)]
        wide = [x.astype(working_type(x.dtype)).value for x in sources]
        graph.insert(means := nn.AllReduceOp.of(wide, *(x.type for x in wide)))
        for number, source, op, mean in zip(
            numbers, sources, transposes, means.results, strict=True
        ):
            result = graph(mean).astype(source.dtype)
            block.last_op.operands[number] = (
                rebuild(op, [result], op.shape) if op else result
            ).value


def _separate_random_numbers(function: func.FuncOp) -> None:
    """The stored counter stays the same on all ranks, so that one checkpoint serves them all."""
    block = function.body.block
    assert block.first_op is not None and block.last_op is not None
    for counter in (state for state in states_of(function) if state.name == RANDOM):
        uses = list(counter.argument.uses)
        with editing_state(function) as state:
            rank = state.add(RANK, Array.of(np.zeros((), U64)), ())
            with building_before(block.first_op) as graph:
                offset = graph(rank) * _RANK_STRIDE
                own = graph(counter.argument) + offset
            for use in uses:
                use.operation.operands[use.index] = own.value
            with building_before(block.last_op) as graph:
                last = graph(yielded(block)[counter.result]) - graph(offset.value)
            state.update(counter.argument, last.value)
