"""Runs a side of a rule on placeholders, and finds types that it accepts."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from numbers import Number
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Block, SSAValue

from ...core.dtypes import BOOL, F32, I64
from ...dialects.common.types import tensor_type
from ...dialects.nn import Graph, Tensor
from ...errors import OptionError

Side = Callable[..., Any]
Types = tuple[Attribute, ...]

_RANKS, _DTYPES = (2, 1, 3, 4, 0), (F32, I64, BOOL)
_MOST_GUESSES = 1000


@dataclass(frozen=True)
class Trace:
    block: Block
    result: SSAValue


def arity(side: Side) -> int:
    parameters = inspect.signature(side).parameters.values()
    return sum(x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD for x in parameters)


def trace(side: Side, types: Sequence[Attribute]) -> Trace:
    block = Block(arg_types=types)
    result = side(*map(Graph(block.add_op), block.args))
    if not isinstance(result, Tensor):
        raise OptionError(f"the left side must give one tensor, and gave {type(result).__name__}")
    return Trace(block, result.value)


def as_replacement(result: Any, like: Tensor) -> Tensor:
    """A number fills the shape of what it replaces."""
    if isinstance(result, Number | np.bool_):
        return like.graph.full(like.shape, result, like.dtype)
    if isinstance(result, np.ndarray):
        return like.graph.constant(result)
    if not isinstance(result, Tensor):
        raise OptionError(
            f"the right side must give a tensor or a number, and gave {type(result).__name__}"
        )
    return result


def types_of(arrays: Sequence[Any]) -> Types:
    return tuple(tensor_type(x.shape, x.dtype) for x in map(np.asarray, arrays))


def guessed_types(count: int, extent: int) -> Iterator[Types]:
    """With one extent throughout, the likeliest first: all alike, and then mixed."""
    kinds = [tensor_type([extent] * rank, dtype) for dtype in _DTYPES for rank in _RANKS]
    matrices = kinds[:: len(_RANKS)]
    alike = ((kind,) * count for kind in kinds)
    mixed = (product(x, repeat=count) for x in (matrices, kinds[: len(_RANKS)], kinds))
    return islice(chain(alike, *mixed), _MOST_GUESSES)
