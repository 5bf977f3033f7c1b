"""Turns whatever a user calls a model into a module."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidModelError, OptionError, UnsupportedError
from ..frontend.converters import InputType
from ..runtime.guards import Facts
from ..runtime.model_file import MAGIC
from ..runtime.text import tidy
from .conversion import (
    CONVERTERS,
    TAKE_INPUT_TYPES,
    convert_file,
    converted_if_program,
    is_instance_of,
)
from .extensions import extended_context, registry
from .garbage import rare_collections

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
def load_module(
    source: Any,
    dims: Mapping[str, int],
    format: str = "",
    facts: Facts | None = None,
    input_types: Sequence[InputType] = (),
    training: bool | None = None,
    extra_outputs: Sequence[str] = (),
) -> ModuleOp:
    """A module that the caller may change: a module that is given is copied."""
    from ..dialects.diagnostics import verify
    from ..dialects.settings import record_version

    path = source_path(source := converted_if_program(source))
    format = file_format(path, format) if path else ""
    check_input_types(input_types, format)
    if path and format in CONVERTERS:
        source, path = convert_file(path, format, input_types), None
    if is_onnx_proto(source) or format == "onnx":
        from ..frontend.onnx import import_onnx

        rules = registry().onnx_rules
        module = import_onnx(path or source, dims, None, rules, facts, training, extra_outputs)
        record_version(module)
        return module
    if path:
        return parse_text(decode_text(read_file(path), str(path)), str(path), dims, extra_outputs)
    if isinstance(source, str):
        return parse_text(source, "<text>", dims, extra_outputs)
    if not is_module(source):
        raise InvalidModelError(
            "a model must be a path, IR text, an onnx.ModelProto, a PyTorch ExportedProgram or "
            f"an xDSL ModuleOp, got a {type(source).__name__}"
        )
    verify(source)
    return _adapted(source.clone(), dims, extra_outputs)


def check_input_types(input_types: Sequence[InputType], format: str) -> None:
    if input_types and format not in TAKE_INPUT_TYPES:
        raise OptionError(
            "params: SHAPE:TYPE is for TorchScript and TensorFlow; this model has its own shapes, "
            "so give NAME:SIZE for an open dimension, as in 'batch:4'"
        )


def parse_text(
    text: str, name: str, dims: Mapping[str, int], extra_outputs: Sequence[str] = ()
) -> ModuleOp:
    from ..dialects.text import parse_module
    from ..dialects.xdsl_workarounds import own_resources

    if not text.strip():
        raise InvalidModelError(f"{name}: the text is empty")
    dialects = []
    if _LINALG_ON_TENSORS.search(text):
        from ..frontend.linalg import upstream_dialect

        dialects.append(upstream_dialect())
    with own_resources():
        return _adapted(parse_module(text, name, extended_context(*dialects)), dims, extra_outputs)


def _adapted(module: ModuleOp, dims: Mapping[str, int], extra_outputs: Sequence[str]) -> ModuleOp:
    if _is_upstream(module):
        from ..frontend.linalg import import_linalg

        module = import_linalg(module)
    if extra_outputs:
        from .extra_outputs import add_outputs

        add_outputs(module, extra_outputs)
    if dims:
        from .bind import bind_dimensions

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
