"""Frozen TensorFlow graphs, through tf2onnx."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from onnx import ModelProto

from ..errors import InputError, InvalidModelError, UnsupportedError
from .converters import InputType, reason, recording, reported_as, require

_OPSET = 18
"""The newest that tf2onnx writes."""
_OPERATOR_TAG = b"\x12"
"""It is in every node of a binary graph, and in no text."""
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_INPUTS = ("Placeholder", "PlaceholderWithDefault")
_FUNCTION_RESULT = re.compile(r"Identity(?:_(\d+))?")


def convert_frozen_graph(path: Path, inputs: Sequence[InputType]) -> ModelProto:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # Its C++ reports on the machine otherwise.
    tf = require("tensorflow", "tensorflow")
    with recording(tf.get_logger().name, "tf2onnx", "absl") as records:
        tf2onnx = require("tf2onnx", "tensorflow")
        definition = tf.compat.v1.GraphDef()
        with reported_as(InvalidModelError, "not a frozen TensorFlow graph, or a damaged one"):
            if _OPERATOR_TAG in (data := path.read_bytes()):
                definition.ParseFromString(data)
            else:
                text_format.Parse(data, definition)
            _check_frozen(definition)
            shapes = _input_shapes(tf, definition, inputs)
            with tf.Graph().as_default() as graph:
                tf.import_graph_def(definition, name="")
        outputs = _outputs(graph.get_operations())
        sources = [f"{node.name}:0" for node in definition.node if node.op in _INPUTS]
        with reported_as(UnsupportedError, "tf2onnx cannot convert it"):
            model, _ = tf2onnx.convert.from_graph_def(
                definition,
                input_names=[f"{name}:0" for name in shapes],
                output_names=outputs,
                opset=_OPSET,
                tensors_to_rename={name: name.removesuffix(":0") for name in sources + outputs},
            )
    _check_converted(records)
    # tf2onnx numbers the symbolic dimensions across the whole graph.
    for value in model.graph.input:
        dimensions = value.type.tensor_type.shape.dim
        for dimension, extent in zip(dimensions, shapes.get(value.name, ()), strict=False):
            if isinstance(extent, str):
                dimension.dim_param = extent
    return model


def _check_frozen(definition: Any) -> None:
    if variables := [node.name for node in definition.node if node.op in _VARIABLES]:
        raise UnsupportedError(
            f"the graph is not frozen: it holds no value for its variable '{variables[0]}'; "
            "freeze it with TensorFlow's convert_variables_to_constants"
        )


def _input_shapes(
    tf: Any, definition: Any, inputs: Sequence[InputType]
) -> dict[str, tuple[int | str, ...]]:
    """Each placeholder's shape, which ``inputs`` narrow in place. An empty name is open."""
    placeholders = [node for node in definition.node if node.op == "Placeholder"]
    if inputs and len(inputs) != len(placeholders):
        names = ", ".join(f"'{node.name}'" for node in placeholders)
        raise InputError(f"params: the graph has the inputs {names}, got {len(inputs)} shapes")
    shapes = {}
    for node, given in zip(placeholders, inputs or [None] * len(placeholders), strict=True):
        shape = tf.TensorShape(node.attr["shape"].shape if "shape" in node.attr else None)
        if given is None and shape.rank is None:
            raise InputError(
                f"input '{node.name}' has no rank, so params must give SHAPE:TYPE for each "
                "input, as in 'batch,28,28:float'"
            )
        if given is None:
            shapes[node.name] = tuple("" if n is None else n for n in shape.as_list())
            continue
        wanted = tf.TensorShape([None if isinstance(n, str) else n for n in given.shape])
        dtype = tf.as_dtype(node.attr["dtype"].type).name
        if dtype != given.dtype or not shape.is_compatible_with(wanted):
            raise InputError(
                f"params: input '{node.name}' is {dtype} of shape {shape}, got {given}"
            )
        shape = shape.merge_with(wanted)
        node.attr["shape"].shape.CopyFrom(shape.as_proto())
        node.attr.pop("_output_shapes", None)
        pairs = zip(shape.as_list(), given.shape, strict=True)
        shapes[node.name] = tuple(name if n is None else n for n, name in pairs)
    return shapes


def _outputs(operations: Sequence[Any]) -> list[str]:
    """A graph does not list its outputs. They are the results of the nodes that nothing reads."""
    read = {tensor.op for op in operations for tensor in op.inputs}
    read |= {before for op in operations for before in op.control_inputs}
    computed = [op for op in operations if op.outputs and op.type not in ("Const", *_INPUTS)]
    last = [op for op in computed if op not in read]
    if any("_user_specified_name" in op.node_def.attr for op in operations if not op.inputs):
        # A tf.function numbers its results, and leaves in what it computed but did not return.
        matches = {op: _FUNCTION_RESULT.fullmatch(op.name) for op in last}
        numbers = {op: int(match[1] or 0) for op, match in matches.items() if match}
        last = sorted(numbers, key=numbers.__getitem__) or last
    if not last:
        raise InvalidModelError("not a frozen TensorFlow graph, or an empty one: it has no outputs")
    # A batch norm's other results are for training.
    results = (
        op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs for op in last
    )
    return [tensor.name for tensors in results for tensor in tensors]


def _check_converted(records: Sequence[logging.LogRecord]) -> None:
    """tf2onnx logs a node that it cannot convert, and leaves it in the graph."""
    lines = []
    for record in records:
        if record.funcName == "tensorflow_onnx_mapping" and record.levelno >= logging.ERROR:
            assert isinstance(record.args, tuple)
            name, operator = record.args[:2]
            failure = record.exc_info and record.exc_info[1]
            why = reason(failure) if failure else f"{operator}: the operator is not supported"
            lines.append(f"node '{name}': {why}")
    if lines:
        raise UnsupportedError("\n  ".join(["tf2onnx cannot convert these nodes:", *lines]))
