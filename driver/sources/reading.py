"""Turns whatever a user calls a model into a module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...core.garbage import rare_collections
from ...core.guards import Facts
from ...dialects.settings import SOURCE
from ...dialects.text import parse_module
from ...dialects.verification import verify
from ...errors import InvalidModelError, OptionError
from ...frontend.converters import InputType
from ...runtime.system.files import protect
from ..extensions import extended_context
from .bind import bind_dimensions
from .conversion import TAKE_INPUT_TYPES, convert_file, converted_if_program
from .extra_outputs import add_outputs
from .files import decode_text, file_format, is_module, is_onnx_proto, read_file, source_path
from .recorded_source import record_source, recording, replayed
from .snapshot import Snapshot


@rare_collections()
def read_source(
    source: Any, format: str = "", input_types: Sequence[InputType] = (), training: bool = False
) -> Snapshot | ModuleOp:
    """What depends on no proto and on no file's graph. A module that is given is not copied."""
    if isinstance(source := converted_if_program(source), Snapshot):
        check_input_types(input_types if source.format == "aten" else (), "")
        return source
    path = source_path(source)
    format = file_format(path, format) if path else ""
    check_input_types(input_types, format)
    if path:
        protect(path, "IR text" if format == "mlir" else "source")
        if format == "mlir":
            return parse_text(decode_text(read_file(path), str(path)), str(path), {})
        if format == "onnx":
            return Snapshot.of(path)
        return convert_file(path, format, input_types, training)
    if is_onnx_proto(source):
        return Snapshot.of(source)
    if isinstance(source, str):
        return parse_text(source, "<text>", {})
    if not is_module(source):
        raise InvalidModelError(
            "a model must be a path, IR text, an onnx.ModelProto, a PyTorch ExportedProgram, "
            f"a jax.export.Exported or an xDSL ModuleOp, got a {type(source).__name__}"
        )
    return source


@rare_collections()
def load_module(
    source: Any,
    dims: Mapping[str, int],
    format: str = "",
    facts: Facts | None = None,
    input_types: Sequence[InputType] = (),
    training: bool | None = None,
    extra_outputs: Sequence[str] = (),
    *,
    records_source: bool = False,
) -> ModuleOp:
    """A module that the caller may change: a module that is given is copied.

    One that the user gets ``records_source``, so that it can be compiled with specialisations.
    """
    read = read_source(source, format, input_types, bool(training))
    step = {"dims": dict(dims), "extra_outputs": list(extra_outputs)}
    if isinstance(read, Snapshot):
        if read.history:
            return replayed(read.followed_by(step), facts or Facts())
        module = read.imported(dims, facts, training, extra_outputs)
        if records_source:
            record_source(module, read.followed_by(step | {"training": training}))
        return module
    if read is source:
        verify(read)
        read = read.clone()
    if not records_source:
        read.attributes.pop(SOURCE, None)
    return _adapted(read, dims, extra_outputs)


def check_input_types(input_types: Sequence[InputType], format: str) -> None:
    if input_types and format not in TAKE_INPUT_TYPES:
        raise OptionError(
            "params: SHAPE:TYPE is for TorchScript and TensorFlow; this model has its own shapes, "
            "so give NAME:SIZE for a symbolic dimension, as in 'batch:4'"
        )


def parse_text(
    text: str,
    name: str,
    dims: Mapping[str, int],
    extra_outputs: Sequence[str] = (),
    *,
    allow_unregistered: bool = False,
) -> ModuleOp:
    if not text.strip():
        raise InvalidModelError(f"{name}: the text is empty")
    context = extended_context()
    context.allow_unregistered = allow_unregistered
    return _adapted(parse_module(text, name, context), dims, extra_outputs)


def _adapted(module: ModuleOp, dims: Mapping[str, int], extra_outputs: Sequence[str]) -> ModuleOp:
    if extra_outputs or dims:
        with recording(module, lambda: {"dims": dict(dims), "extra_outputs": list(extra_outputs)}):
            if extra_outputs:
                add_outputs(module, extra_outputs)
            if dims:
                bind_dimensions(module, dims)
    return module
