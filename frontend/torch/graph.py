"""An ATen graph as plain data, which can be stored and imported without PyTorch."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.dtypes import DType, dtype_name, dtype_named
from ...core.index import Expr, Index, free_names
from ...core.index_syntax import parse_index
from ...core.shapes import Shape
from ...dialects.weights import Role


@dataclass(frozen=True)
class Value:
    """A tensor, with the type that PyTorch traced for it."""

    name: str
    shape: Shape
    dtype: DType
    is_complex: bool = False
    """If so, the last axis of ``shape`` holds its two parts, and ``dtype`` is theirs."""


Argument: TypeAlias = (
    "Value | Index | float | complex | str | DType | AtenGraph | tuple[Argument, ...] | None"
)


class Node(NamedTuple):
    label: str
    """Its place, for messages and profiles. The nodes of one decomposition share it."""
    operator: str
    """Such as ``add.Tensor``, ``relu`` or ``prims::iota``."""
    arguments: tuple[Argument, ...]
    """One for each parameter of the operator's schema."""
    results: tuple[Value | None, ...]
    binds: tuple[str, ...] = ()
    """The symbols whose values it decides, as a selection does that of its size."""

    @property
    def is_complex(self) -> bool:
        parts = leaves((self.arguments, self.results))
        return any(x.is_complex if isinstance(x, Value) else isinstance(x, complex) for x in parts)

    def operands(self) -> list[Value]:
        return [x for x in leaves(self.arguments) if isinstance(x, Value)]

    def symbols(self) -> set[str]:
        parts = leaves((self.arguments, self.results))
        shapes = (x.shape if isinstance(x, Value) else (x,) for x in parts)
        return free_names(*(n for shape in shapes for n in shape if isinstance(n, Expr)))


def leaves(argument: Argument) -> Iterator[Argument]:
    if isinstance(argument, tuple):
        for item in argument:
            yield from leaves(item)
    else:
        yield argument


@dataclass(frozen=True)
class AtenGraph:
    """Functional: no node writes to its operands.

    The body of a loop or of a branch is an argument, and may use any value that precedes its node.
    """

    inputs: tuple[Value, ...]
    weights: tuple[Value, ...]
    """Their data is kept apart, under their names."""
    nodes: tuple[Node, ...]
    outputs: tuple[tuple[str, Value], ...]
    roles: tuple[tuple[str, Role | None], ...] = ()
    """Of the weights whose source says whether they are trained. A buffer has None."""
    updates: tuple[tuple[str, Value], ...] = ()
    """The value that each of these weights has in the next call."""
    is_program: bool = False
    """Whether it is a whole exported program, and so has the further rules of those."""

    def encode(self) -> bytes:
        return json.dumps(self, default=_tagged).encode()

    @staticmethod
    def decode(data: bytes) -> AtenGraph:
        return json.loads(data, object_hook=_untagged)


def _tagged(item: AtenGraph | Value | Expr | DType) -> dict[str, Any]:
    if isinstance(item, AtenGraph):
        return {"graph": [getattr(item, f.name) for f in fields(item)]}
    if isinstance(item, Value):
        return {"value": [item.name, item.shape, dtype_name(item.dtype)]}
    return {"type": dtype_name(item)} if isinstance(item, np.dtype) else {"index": str(item)}


def _untagged(entry: dict[str, Any]) -> Any:
    match entry:
        case {"graph": parts}:
            inputs, weights, nodes, *rest = _tuples(parts)
            return AtenGraph(inputs, weights, tuple(Node(*node) for node in nodes), *rest)
        case {"value": [name, shape, dtype]}:
            return Value(name, tuple(shape), dtype_named(dtype))
        case {"type": dtype}:
            return dtype_named(dtype)
    return parse_index(entry["index"])[0]


def _tuples(item: Any) -> Any:
    return tuple(map(_tuples, item)) if isinstance(item, list) else item
