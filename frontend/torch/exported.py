"""``ExportedProgram``s and their ``.pt2`` files, through ``torch.onnx.export``."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto, helper

from ...errors import InvalidModelError, UnsupportedError
from ..converters import recording, reported_as, require
from ..onnx.ranges import record_range

_ASSUMED_LEAST = 2
"""PyTorch traces each open dimension as at least this, and then lets it be smaller."""
_LOGGERS = ("torch.export", "torch._export", "torch.onnx", "onnxscript", "onnx_ir")


def convert_pt2(path: Path) -> ModelProto:
    torch = require("torch", "torch")
    with (
        recording(*_LOGGERS) as records,
        reported_as(InvalidModelError, "not a .pt2 file, or a damaged one"),
        path.open("rb") as file,  # Given a name, PyTorch would insist on its suffix.
    ):
        try:
            program = torch.export.load(file)
        except Exception as error:  # Its message only says to look in the log.
            logged = (record.exc_info[1] for record in records if record.exc_info)
            raise error from next(logged, None)
    return convert_program(program)


def convert_program(program: Any) -> ModelProto:
    torch = require("torch", "torch")
    require("onnxscript", "torch")
    with recording(*_LOGGERS), reported_as(UnsupportedError, "PyTorch cannot convert it to ONNX"):
        # Simplifying is Lamina's job, and ONNX Script's optimiser is slow on large graphs.
        converted = torch.onnx.export(program, dynamo=True, optimize=False, verbose=False)
        model = converted.model_proto
    if state := converted.exported_program.graph_signature.buffers_to_mutate:
        raise UnsupportedError(
            f"the program changes its buffers {', '.join(map(repr, state.values()))} on each "
            "call; if they are a batch norm's, call eval() before exporting"
        )
    _describe_dimensions(model.graph, converted.exported_program.range_constraints)
    _number_outputs(model.graph)
    return model


def _number_outputs(graph: GraphProto) -> None:
    """As for TorchScript. Their own names are those of whatever operators came last."""
    for number, value in enumerate(graph.output):
        name = f"output_{number}"
        graph.node.append(helper.make_node("Identity", [value.name], [name]))
        value.name = name


def _describe_dimensions(graph: GraphProto, constraints: Mapping[Any, Any]) -> None:
    """PyTorch keeps only numbered symbols, such as ``s77``. Each is named after its first place."""
    names: dict[str, str] = {}
    ranges = {str(symbol): bounds for symbol, bounds in constraints.items()}
    for value in graph.input:
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            if symbol := dimension.dim_param:
                dimension.dim_param = names.setdefault(symbol, f"{value.name}_dim{axis}")
            if (bounds := ranges.get(symbol)) is not None:
                least = int(bounds.lower) if bounds.lower > _ASSUMED_LEAST else 0
                most = int(bounds.upper) if bounds.upper.is_Integer else None
                record_range(value, axis, least, most)
