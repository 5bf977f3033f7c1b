"""Takes the large tensors out of a model, so that its graph is small enough to keep."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from math import prod
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, TensorProto

from ...dialects.common.arrays import INLINE_ELEMENTS, Array
from ...errors import InvalidModelError, UnsupportedError
from .external_data import tensors_in
from .files import read_model
from .tensors import DETACHED, TensorReader

_DATA_FIELDS = (
    *("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data"),
    *("external_data", "data_location"),
)


class Detached(NamedTuple):
    graph: bytes
    """A ``ModelProto`` whose large tensors hold only their keys."""
    arrays: dict[str, Array]
    """By their keys. That of one of the main graph's initializers is its name."""
    path: Path | None = None


def detach(source: Path | ModelProto) -> Detached:
    """A tensor that cannot be read stays as it is, for the importer to report if it is used."""
    path = None if isinstance(source, ModelProto) else source
    model = deepcopy(source) if isinstance(source, ModelProto) else read_model(source)
    reader, arrays = TensorReader(path), dict[str, Array]()
    for number, tensor in enumerate(tensors_in(model)):
        if tensor.data_location != TensorProto.EXTERNAL and prod(tensor.dims) <= INLINE_ELEMENTS:
            continue
        with suppress(InvalidModelError, UnsupportedError, TypeError):  # A name may be no text.
            array = reader.read(tensor, packed=True)
            for name in _DATA_FIELDS:
                tensor.ClearField(name)
            if array.size <= INLINE_ELEMENTS:
                tensor.raw_data = array.read().tobytes()
                continue
            key = (number < len(model.graph.initializer) and str(tensor.name)) or f"#{number}"
            while key in arrays:
                key += "#"
            arrays[key] = array
            tensor.external_data.add(key=DETACHED, value=key)
    for node in model.graph.node:  # Exporters leave stack traces here, with their author's paths.
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    return Detached(model.SerializeToString(), arrays, path)
