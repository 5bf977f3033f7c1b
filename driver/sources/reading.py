"""Turns whatever a user calls a model into a module."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.garbage import rare_collections
from ...core.guards import Facts
from ...core.text import tidy
from ...errors import InvalidModelError, OptionError, UnsupportedError
from ...frontend.converters import InputType
from ...runtime.formats.model_file import MAGIC
from ...runtime.system.files import protect
from ..extensions import extended_context
from .conversion import (
    TAKE_INPUT_TYPES,
    convert_file,
    converted_if_program,
    is_instance_of,
)
from .snapshot import Snapshot

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_HEAD_BYTES = 4096
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # An ONNX file starts with such a byte.
_UPSTREAM = ("arith", "linalg", "math", "tensor")
_LINALG_ON_TENSORS = re.compile(r'=\s*"?linalg\.(?!index)')
_GRAPH_DEF = re.compile(rb"(?s)\n[\x80-\xff]{0,4}.\n.*\x12|(\s|#[^\n]*\n)*node\s*\{")
"""TensorFlow's first node with its name and operator, in binary or as text."""


def source_path(source: Any) -> Path | None:
    """The file that ``source`` names. A string may instead be IR text."""
    if isinstance(source, str) and _is_text(source):
        return None
    return Path(source) if isinstance(source, str | os.PathLike) else None


def _is_text(source: str) -> bool:
    return ("\n" in source or "{" in source) and not os.path.exists(source)


def read_file(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read: {error.strerror}") from None


def is_stream(path: Path) -> bool:
    """Whether it can be read only once, like a pipe."""
    return os.path.exists(path) and not os.path.isfile(path)


def is_saved_model(path: Path) -> bool:
    return os.path.isfile(path) and read_file(path, len(MAGIC)) == MAGIC


def file_format(path: Path, given: str = "") -> str:
    """One of the option's choices. The content decides, whatever the suffix."""
    if "saved_model.pb" in (path.name, *(os.listdir(path) if path.is_dir() else ())):
        raise UnsupportedError(
            f"{path}: this is a TensorFlow SavedModel; freeze it, or convert it with tf2onnx"
        )
    if given:
        return given
    if is_stream(path):
        return "mlir"
    head = read_file(path, _HEAD_BYTES)
    if not head:
        raise InvalidModelError(f"{path}: the file is empty")
    if head.startswith(MAGIC):
        raise InvalidModelError(f"{path}: this model is already compiled; lamina.load opens it")
    if head.startswith(b"PK\x03\x04"):
        return _archive_format(path)
    if head.startswith(b"version https://git-lfs"):
        raise InvalidModelError(f"{path}: this is a Git LFS pointer; run 'git lfs pull'")
    if _GRAPH_DEF.match(head):
        return "tensorflow"
    return "onnx" if _NOT_TEXT.search(head) and not _is_utf16(head) else "mlir"


def _archive_format(path: Path) -> str:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (BadZipFile, NotImplementedError, OSError, ValueError):
        raise InvalidModelError(f"{path}: this zip archive is truncated or damaged") from None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "pt2"
    if "constants.pkl" in names:
        return "torchscript"
    if "data.pkl" in names:
        raise UnsupportedError(
            f"{path}: this is a checkpoint from torch.save, which holds no graph; "
            "write the model with torch.export.save or torch.jit.save"
        )
    raise UnsupportedError(f"{path}: this zip archive is neither TorchScript nor a .pt2 file")


def _is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def decode_text(data: bytes, name: str) -> str:
    try:
        return tidy(data.decode("utf-16" if _is_utf16(data) else "utf-8"))
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"{name}: byte {error.start} is not UTF-8 text") from None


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
            "a model must be a path, IR text, an onnx.ModelProto, a PyTorch ExportedProgram or "
            f"an xDSL ModuleOp, got a {type(source).__name__}"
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
    from ...dialects.settings import SOURCE
    from ...dialects.verification import verify
    from .recorded_source import record_source, replayed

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
    text: str, name: str, dims: Mapping[str, int], extra_outputs: Sequence[str] = ()
) -> ModuleOp:
    from ...dialects.common.xdsl_workarounds import own_resources
    from ...dialects.text import parse_module

    if not text.strip():
        raise InvalidModelError(f"{name}: the text is empty")
    dialects = []
    if _LINALG_ON_TENSORS.search(text):
        from ...frontend.linalg import upstream_dialect

        dialects.append(upstream_dialect())
    with own_resources():
        return _adapted(parse_module(text, name, extended_context(*dialects)), dims, extra_outputs)


def _adapted(module: ModuleOp, dims: Mapping[str, int], extra_outputs: Sequence[str]) -> ModuleOp:
    if _is_upstream(module):
        from ...frontend.linalg import import_linalg

        module = import_linalg(module)
    if extra_outputs or dims:
        from .bind import bind_dimensions
        from .extra_outputs import add_outputs
        from .recorded_source import recording

        with recording(module, lambda: {"dims": dict(dims), "extra_outputs": list(extra_outputs)}):
            if extra_outputs:
                add_outputs(module, extra_outputs)
            if dims:
                bind_dimensions(module, dims)
    return module


def _is_upstream(module: ModuleOp) -> bool:
    """Whether a function computes on tensors in upstream's dialects."""
    bodies = (op.regions[0] for op in module.ops if op.name == "func.func")
    return any(
        op.dialect_name() in _UPSTREAM and any(x.name == "tensor" for x in op.result_types)
        for body in bodies
        for block in body.blocks
        for op in block.ops
    )


def is_onnx_proto(source: Any) -> bool:
    return is_instance_of(source, "onnx", "ModelProto")


def is_module(source: Any) -> bool:
    return is_instance_of(source, "xdsl.dialects.builtin", "ModuleOp")
