"""One compiled part of a graph, called on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash

from ...core.dtypes import BOOL, DType, portable_type
from ...core.index import as_atom, free_names, symbol
from ...dialects.common.arrays import Array
from ...driver.link.model_cache import Contents
from ...driver.sources.snapshot import Snapshot
from ...frontend.torch.graph import AtenGraph, Node, Value
from ...frontend.torch.traced import TORCH_TYPES, torch
from ...passes.nn.axes import sorting_order
from ...runtime.model import Model
from ...runtime.system.memory import array_at
from ...runtime.tuning_window import WINDOW
from ..models import compilation_of
from .layouts import Layout, Placement

_REMEMBERED_SIZES = 64

Order = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    value: Value
    order: Order
    """Of its axes in memory."""


class Partition:
    """Tensors come and go in the order that they have in memory, so that none is copied.

    The ``visible`` outputs get storage of PyTorch's own, which a user may resize. The others reuse
    the memory of the last call's, which saves a page fault for each page of each gradient.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Operand],
        weights: Sequence[Value],
        outputs: Mapping[Value, Layout],
        visible: Collection[str],
    ) -> None:
        self._dtypes = [x.dtype for x in outputs]
        self._visible = [n for n, x in enumerate(outputs) if x.name in visible]
        self.weights, self._layouts = weights, list(outputs.values())
        self._inputs = [(None if _is_sorted(x.order) else x.order, x.value.dtype) for x in inputs]
        before, after = list[Node](), list[Node]()
        given = [_stored(x.value, x.order, before, is_input=True) for x in inputs]
        made = [_stored(x, layout.order, after, is_input=False) for x, layout in outputs.items()]
        used = set[str]().union(*(x.symbols() for x in nodes))
        bound = {a.text for x in given for n in x.shape if (a := as_atom(n)) and a.is_name}
        # A size that no input shows travels as the length of an empty tensor.
        self._unbound = sorted((used | free_names(*(n for x in given for n in x.shape))) - bound)
        given += [Value(f"size {name}", (symbol(name), 0), BOOL) for name in self._unbound]
        self._names = [x.name for x in given]
        self.symbols = sorted(set(self._unbound).union(*(x.symbols for x in self._layouts)))
        results = tuple((f"output_{n}", x) for n, x in enumerate(made))
        self._graph = AtenGraph(tuple(given), tuple(weights), (*before, *nodes, *after), results)
        self._placements = lru_cache(_REMEMBERED_SIZES)(self._place)

    def compile(self, weights: Sequence[Any], keywords: Mapping[str, Any]) -> Model:
        data = [
            Array.of(_array(x.cpu(), w.dtype)) for x, w in zip(weights, self.weights, strict=True)
        ]
        arrays = {x.name: array for x, array in zip(self.weights, data, strict=True)}
        source = Snapshot(self._graph.encode(), arrays, format="aten")
        digests = xxhash.xxh3_128_hexdigest(source.graph), *(x.fingerprint for x in data)
        contents = Contents(digests, sum(x.nbytes for x in data), source.format)
        return replace(compilation_of(source, **keywords), contents=contents).run()

    def run(self, model: Model, symbols: Mapping[str, int], *operands: Any) -> list[Any]:
        arrays = [
            _array(x if order is None else x.permute(order), dtype)
            for x, (order, dtype) in zip(operands, self._inputs, strict=True)
        ]
        arrays += [np.empty((symbols[name], 0), BOOL) for name in self._unbound]
        placements, own = self._placements(*symbols.values()), dict[int, Any]()
        is_on_host = model._build.program.target.device == "cpu"
        if not is_on_host or WINDOW.tuner or model.stats.library_kernels:
            outputs = model.run(dict(zip(self._names, arrays, strict=True)))
        else:  # Unconverted, which would copy each weight that a mapped file leaves unaligned.
            own = {n: placements[n].ordered() for n in self._visible}
            into = [_array(own[n], x) if n in own else None for n, x in enumerate(self._dtypes)]
            outputs = model._run_into(arrays, into)
        tensors = (own[n] if n in own else _tensor(x) for n, x in enumerate(outputs))
        return [x.adopt(y) for x, y in zip(placements, tensors, strict=True)]

    def _place(self, *sizes: int) -> list[Placement]:
        return [x.at(dict(zip(self.symbols, sizes, strict=True))) for x in self._layouts]


def _is_sorted(order: Order) -> bool:
    return list(order) == sorted(order)


def _stored(value: Value, order: Order, nodes: list[Node], *, is_input: bool) -> Value:
    """The value as memory holds it. Adds the node that leads from one to the other."""
    if _is_sorted(order):
        return value
    stored = Value(f"{value.name} stored", tuple(value.shape[a] for a in order), value.dtype)
    inverse = sorting_order(order)
    source, axes, result = (stored, inverse, value) if is_input else (value, order, stored)
    nodes.append(Node(value.name, "permute", (source, axes), (result,)))
    return stored


def _array(x: Any, dtype: DType) -> Any:
    """Not by ``x.numpy()``, after which its storage could never be resized."""
    if not isinstance(x, torch.Tensor):
        return np.array(x, dtype)
    if x.is_meta or x._is_zerotensor():  # No data: attention's unused seeds, or a known zero.
        return np.zeros(x.shape, dtype)
    x = x.resolve_neg().contiguous()
    if x.dtype != TORCH_TYPES[dtype]:  # PyTorch traces a few operators' results wrongly.
        x = x.to(TORCH_TYPES[dtype])
    return array_at(x.data_ptr(), x.shape, dtype, x) if x.is_cpu else x.detach()


def _tensor(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if (bits := portable_type(array.dtype)) != array.dtype:
        return torch.from_numpy(array.view(bits)).view(TORCH_TYPES[array.dtype]).detach()
    return torch.from_numpy(array)
