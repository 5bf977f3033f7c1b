"""The signature of a model whose import has to wait for a call."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from onnx import ModelProto, ValueInfoProto, shape_inference

from ...core.dtypes import F32
from ...core.guards import Needs
from ...core.index import symbol
from ...core.index_syntax import symbol_name
from ...dialects.common.arrays import Array
from ...dialects.nn import Tensor
from ...runtime.signature import Signature, TensorSpec
from .tensors import TYPE_CODES


def undecided_signature(
    model: ModelProto,
    declared: Sequence[ValueInfoProto],
    arguments: Mapping[str, Any],
    defaults: Mapping[str, Array],
    results: Sequence[Any],
    needs: Collection[Needs],
) -> Signature:
    listed = {value.name: value for value in model.graph.input}
    inputs = (
        TensorSpec(
            name, x.shape, x.dtype, defaults[name].read().copy() if name in defaults else None
        )
        if isinstance(x, Tensor)
        else _as_declared(listed[name])
        for name, x in arguments.items()
    )
    typed = [*_typed_outputs(model), *declared[len(model.graph.output) :]]
    outputs = (
        TensorSpec(value.name, x.shape, x.dtype) if isinstance(x, Tensor) else _as_declared(value)
        for value, x in zip(typed, results, strict=True)
    )
    joint = Needs(*(tuple(sorted(set().union(*names))) for names in zip(*needs, strict=True)))
    return Signature(tuple(inputs), tuple(outputs), needs=joint)


def _typed_outputs(model: ModelProto) -> Sequence[ValueInfoProto]:
    if all(value.type.tensor_type.elem_type for value in model.graph.output):
        return model.graph.output
    try:
        return shape_inference.infer_shapes(model).graph.output
    except (shape_inference.InferenceError, ValueError):
        return model.graph.output


def _as_declared(value: ValueInfoProto) -> TensorSpec:
    """It only informs the user: a specialisation's tensors get their types from the import."""
    tensor = value.type.tensor_type
    shape = (
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else symbol(symbol_name(dim.dim_param or f"{value.name}_dim{axis}"))
        for axis, dim in enumerate(tensor.shape.dim)
    )
    dtype = next((dtype for dtype, code in TYPE_CODES.items() if code == tensor.elem_type), F32)
    return TensorSpec(value.name, tuple(shape), dtype, is_ranked=tensor.HasField("shape"))
