"""The functions on whole tensors, in one table under NumPy's names.

``np.exp(tensor)``, ``tensor.sum()``, ``tensor // 2`` and ``te.ops`` all end here.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from ....core.dtypes import native
from ....errors import UnsupportedError, did_you_mean
from ...common.syntax import require
from ..builder import Graph, Tensor
from . import arithmetic, layers, movement, reductions

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **arithmetic.FUNCTIONS,
    **movement.FUNCTIONS,
    **reductions.FUNCTIONS,
    **layers.FUNCTIONS,
}


def leaves(x: Any) -> Iterator[Any]:
    """What nested lists and tuples hold."""
    if isinstance(x, tuple | list):
        for each in x:
            yield from leaves(each)
    else:
        yield x


def map_leaves(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, tuple | list):
        return (tuple if isinstance(x, tuple) else list)(map_leaves(function, each) for each in x)
    if isinstance(x, slice):
        return slice(*map(function, (x.start, x.stop, x.step)))
    if isinstance(x, dict):
        return {key: map_leaves(function, value) for key, value in x.items()}
    return function(x)


def call(graph: Graph, name: str, /, *args: Any, **kwargs: Any) -> Tensor:
    """An array becomes a constant where a tensor may stand, and NumPy's scalars are numbers."""
    if name not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS)
        raise UnsupportedError(f"np.{name} is not supported on a tensor{hint}")

    def as_number(x: Any) -> Any:
        return x.item() if isinstance(x, np.generic) else x

    def as_tensor(x: Any) -> Any:
        return graph.constant(x.astype(native(x.dtype))) if isinstance(x, np.ndarray) else x

    try:
        given = _signature(name).bind(*map_leaves(as_number, args), **map_leaves(as_number, kwargs))
    except TypeError as error:
        raise UnsupportedError(f"{name}() on a tensor: {error}") from None
    for key, value in given.arguments.items():
        wanted = given.signature.parameters[key].annotation
        if "Tensor" in wanted or "Operand" in wanted:
            given.arguments[key] = value = map_leaves(as_tensor, value)
        elif isinstance(value, np.ndarray):
            given.arguments[key] = value.tolist()
        if wanted == "Tensor":
            require(isinstance(value, Tensor), f"{key} must be a tensor, got {value!r}")
        elif wanted == "Sequence[Tensor]":
            fits = isinstance(value, Sequence) and all(isinstance(x, Tensor) for x in value)
            require(fits and len(value), f"{key} must be a list of tensors, got {value!r}")
    return FUNCTIONS[name](*given.args, **given.kwargs)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])
