"""Keeps the large tensors of a model's source, for it to be compiled again.

Most are not stored twice: a weight that linking only rearranged is read back from the model's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ...core.dtypes import dtype_named
from ...dialects.common.arrays import Array, as_bytes, slabs_of
from ...errors import InvalidModelError
from ...runtime.program import Origin
from ...runtime.system.memory import ALIGNMENT, Memory
from ...runtime.system.spool import Spool
from .snapshot import Snapshot

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

Places: TypeAlias = Mapping[str, Mapping[str, Any]]
"""Where each array lies, by its fingerprint. docs/reference/formats.md describes a place."""


@dataclass(frozen=True)
class SourceArrays:
    places: Places
    weights: Memory
    spool: Spool

    @staticmethod
    def of(arrays: Iterable[Array], weights: Memory, in_weights: Places) -> SourceArrays:
        places, copied, size = {}, list[tuple[int, Array]](), 0
        for name, array in {array.fingerprint: array for array in arrays}.items():
            places[name] = in_weights.get(name) or {"offset": size}
            if name not in in_weights:
                copied.append((size, array))
                size += array.nbytes + -array.nbytes % ALIGNMENT
        spool = Spool(size)
        for offset, array in copied:
            try:
                data = array.read()
            except InvalidModelError:  # The model has been linked without it.
                del places[array.fingerprint]
                continue
            for slab in slabs_of(data):
                spool.write(offset, as_bytes(slab))
                offset += slab.nbytes
        return SourceArrays(places, weights, spool)

    def locate(self, array: Array) -> Array:
        """An equal array that is read from here."""
        if array.fingerprint not in self.places:
            return array
        bare = Array(array.dtype, array.shape, array.fingerprint, array.place)
        return replace(bare, load=partial(self._read, bare))

    def _read(self, array: Array) -> np.ndarray:
        place = self.places[array.fingerprint]
        if "steps" in place:
            data = self.weights.array(place["shape"], dtype_named(place["type"]), place["offset"])
            for step in place["steps"]:
                data = _apply(step, data)
            content = as_bytes(np.ascontiguousarray(data))
        else:
            content = self.spool.read(place["offset"], array.nbytes)
        return np.frombuffer(content.toreadonly(), array.dtype).reshape(array.shape)


def hold(
    source: Snapshot | ModuleOp, others: Iterable[Array], weights: Memory, in_weights: Places
) -> tuple[Snapshot | ModuleOp, SourceArrays]:
    """The same source, whose arrays are read from where they and the ``others`` are now kept."""
    if isinstance(source, Snapshot):
        kept = SourceArrays.of([*source.arrays.values(), *others], weights, in_weights)
        return source.located(kept.locate), kept
    from ...dialects.common.array_syntax import large_arrays, replace_large_arrays

    kept = SourceArrays.of([*(arrays := large_arrays(source)), *others], weights, in_weights)
    if arrays:
        replace_large_arrays(source := source.clone(), kept.locate)
    return source, kept


def _apply(step: Sequence[Any], data: np.ndarray) -> np.ndarray:
    match step:
        case ("reshape", shape):
            return data.reshape(shape)
        case ("transpose", axes):
            return data.transpose(axes)
        case ("slice", starts, shape):
            return data[(*(slice(a, a + n) for a, n in zip(starts, shape, strict=True)), ...)]
    raise ValueError(f"unknown step {step}")


def source_in(origin: Origin, weights: Memory) -> tuple[Snapshot, SourceArrays]:
    kept = SourceArrays(origin.recipe["places"], weights, origin.spool)
    (graph,) = origin.files.values()
    return Snapshot.described(origin.recipe, graph, kept.locate), kept
