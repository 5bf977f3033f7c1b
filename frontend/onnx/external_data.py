"""Finds the files that hold a model's weights."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx import AttributeProto, GraphProto, ModelProto, TensorProto

from ...errors import InvalidModelError
from .files import check_text, read_model


def external_entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def data_file(model_path: Path, location: str) -> Path:
    """The file that a tensor's ``location`` names. A model may not read outside its folder."""
    if not location or "\0" in location:
        raise InvalidModelError(f"external data needs a file name, got {location!r}")
    path = model_path.parent / location
    # In a Hugging Face cache, both files are links into one other folder.
    folders = (os.path.realpath(model_path.parent), Path(os.path.realpath(model_path)).parent)
    if not any(map(Path(os.path.realpath(path)).is_relative_to, folders)):
        raise InvalidModelError(f"external data '{location}' lies outside the model's folder")
    return path


def external_files(path: Path) -> list[Path]:
    """The other files that hold the model's weights."""
    model = read_model(path)
    locations = {
        external_entries(tensor).get("location", "")
        for tensor in tensors_in(model)
        if tensor.data_location == TensorProto.EXTERNAL
    }
    try:
        check_text(model)
        return [data_file(path, location) for location in sorted(locations - {path.name})]
    except InvalidModelError as error:
        raise InvalidModelError(f"{path}: {error}") from None


def tensors_in(model: ModelProto) -> Iterator[TensorProto]:
    """The initializers of the main graph come first."""
    yield from _tensors_in_graph(model.graph)
    for function in model.functions:
        yield from _tensors_in_attributes(x for node in function.node for x in node.attribute)
        yield from _tensors_in_attributes(function.attribute_proto)


def _tensors_in_graph(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _tensors_in_attributes(x for node in graph.node for x in node.attribute)


def _tensors_in_attributes(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        if attribute.type == attribute.TENSOR:
            yield attribute.t
        elif attribute.type == attribute.TENSORS:
            yield from attribute.tensors
        elif attribute.type == attribute.SPARSE_TENSOR:
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        elif attribute.type == attribute.GRAPH:
            yield from _tensors_in_graph(attribute.g)
