"""Random numbers as a pure function of a counter, which the model keeps as state.

Each draw of a tensor advances the counter and hashes it into a key. Element ``i`` is then output
``i`` of SplitMix64 from that key, so it depends on no other element, device or thread count.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

import ml_dtypes
import numpy as np
import xxhash
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, result_def
from xdsl.rewriter import Rewriter

from ..core.dtypes import F64, I32, I64, U64, DType, working_type
from ..core.index import Index, product
from ..core.training import RANDOM
from ..dialects import nn
from ..dialects.common.arrays import Array
from ..dialects.common.syntax import KeywordOp
from ..dialects.common.types import tensor_type
from ..dialects.nn import Graph, Tensor
from ..dialects.nn.regions import yielded
from ..dialects.state import editing_state

_GOLDEN = 0x9E3779B97F4A7C15


@irdl_op_definition
class _CounterOp(KeywordOp):
    """Stands for the counter's next value, until ``thread_counter`` replaces it."""

    name = "import.random_counter"
    result = result_def()


def _mixed(z: Tensor) -> Tensor:
    z = (z ^ z / 2**30) * 0xBF58476D1CE4E5B9
    z = (z ^ z / 2**27) * 0x94D049BB133111EB
    return z ^ z / 2**31


def bits(graph: Graph, shape: Sequence[Index], seed: float | None) -> Tensor:
    graph.insert(counter := _CounterOp.of([], tensor_type((), U64)))
    counter.location = graph.location
    salt = 0 if seed is None else xxhash.xxh3_64_intdigest(float(seed).hex().encode())
    key = _mixed(graph(counter.result) ^ salt)
    numbers = graph.iota(product(shape)).reshape(shape).astype(U64)
    return _mixed(key + (numbers + 1) * _GOLDEN)


def _fraction(bits: Tensor, count: int, dtype: DType) -> Tensor:
    """The highest ``count`` bits, as a number from 0 up to but not including 1."""
    whole = (bits / 2 ** (64 - count)).astype(I32 if count < 32 else I64)
    return whole.astype(dtype) * 2.0**-count


def uniform(graph: Graph, shape: Sequence[Index], dtype: DType, seed: float | None) -> Tensor:
    """Below 1 even when rounded to ``dtype``. The result has that type's working precision."""
    count = ml_dtypes.finfo(dtype).nmant + 1
    return _fraction(bits(graph, shape, seed), count, working_type(dtype))


def normal(graph: Graph, shape: Sequence[Index], dtype: DType, seed: float | None) -> Tensor:
    """By Box and Muller's method, in the working precision of ``dtype``."""
    wide, first = working_type(dtype), bits(graph, shape, seed)
    count, others = (53, bits(graph, shape, seed)) if wide == F64 else (24, first * 2**32)
    radius = (-2 * (1 - _fraction(first, count, wide)).apply("log")).apply("sqrt")
    return radius * (2 * math.pi * _fraction(others, count, wide)).apply("cos")


def thread_counter(function: func.FuncOp, replays: Container[Operation] = ()) -> None:
    """Gives a function that draws its counter, and passes it through loops and conditionals.

    Each of the ``replays`` draws the same numbers as the loop before it.
    """
    if _draws(function):
        with editing_state(function) as state:
            counter = state.add(RANDOM, Array.of(np.zeros((), U64)), ())
            state.update(counter, _thread(function.body.block, counter, replays))


def _draws(op: Operation) -> bool:
    return any(isinstance(inner, _CounterOp) for inner in op.walk())


def _thread(block: Block, counter: SSAValue, replays: Container[Operation] = ()) -> SSAValue:
    """The counter at the end of the block."""
    start = counter
    for op in list(block.ops):
        if isinstance(op, _CounterOp):
            graph = Graph(lambda new, op=op: block.insert_op_before(new, op), op.location)
            counter = (graph(counter) + _GOLDEN).value
            Rewriter.replace_op(op, [], [counter])
        elif isinstance(op, nn.ControlOp) and _draws(op):
            start = start if op in replays else counter
            new, number = _loop(op, start) if isinstance(op, nn.LoopOp) else _if(op, start)
            new.location, counter = op.location, new.results[number]
            Rewriter.replace_op(op, new, [x for x in new.results if x is not counter])
    return counter


def _threaded(block: Block, counter: SSAValue, argument: int, result: int) -> Block:
    """Detaches a region's block, and has it take and give the counter at these places."""
    assert block.parent is not None and block.last_op is not None
    last = _thread(block, block.insert_arg(counter.type, argument))
    block.last_op.operands = [*yielded(block)[:result], last, *yielded(block)[result:]]
    return block.parent.detach_block(block)


def _loop(op: nn.LoopOp, counter: SSAValue) -> tuple[Operation, int]:
    number = len(op.initial)
    loop = nn.LoopOp.around(
        _threaded(op.body.block, counter, number, number),
        ([*op.initial, counter], op.scanned, op.read),
        op.count.data if op.count else None,
        backward=op.backward is not None,
        conditional=op.conditional is not None,
    )
    return loop, number


def _if(op: nn.IfOp, counter: SSAValue) -> tuple[Operation, int]:
    number = len(op.results)
    branches = [
        (_threaded(block, counter, len(inputs), number), [*inputs, counter])
        for block, inputs in op.branches
    ]
    return nn.IfOp.between(op.condition, branches), number
