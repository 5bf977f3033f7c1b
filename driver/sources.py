"""Turns whatever a user calls a model into a module."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidModelError, UnsupportedError
from ..runtime.model_file import MAGIC
from .extensions import extended_context, registry
from .garbage import rare_collections

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_HEAD_BYTES = 4096
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # An ONNX file starts with such a byte.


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
    """``onnx`` or ``mlir``. The content decides, whatever the suffix."""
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
        raise UnsupportedError(f"{path}: this is a zip archive; Lamina reads ONNX and its own IR")
    if head.startswith(b"version https://git-lfs"):
        raise InvalidModelError(f"{path}: this is a Git LFS pointer; run 'git lfs pull'")
    return "onnx" if _NOT_TEXT.search(head) and not _is_utf16(head) else "mlir"


def _is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def decode_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-16" if _is_utf16(data) else "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"{name}: byte {error.start} is not UTF-8 text") from None


@rare_collections()
def load_module(
    source: Any,
    dims: Mapping[str, int],
    format: str = "",
    shapes: Mapping[str, tuple[int, ...]] | None = None,
) -> ModuleOp:
    """A module that the caller may change: a module that is given is copied."""
    from ..dialects.diagnostics import verify
    from ..dialects.settings import record_version

    path = source_path(source)
    if is_onnx_proto(source) or (path and file_format(path, format) == "onnx"):
        from ..frontend.onnx import import_onnx

        module = import_onnx(path or source, dims, shapes, registry().onnx_rules)
        record_version(module)
        return module
    if path:
        return parse_text(decode_text(read_file(path), str(path)), str(path), dims)
    if isinstance(source, str):
        return parse_text(source, "<text>", dims)
    if not is_module(source):
        raise InvalidModelError(
            "a model must be a path, IR text, an onnx.ModelProto or an xDSL ModuleOp, "
            f"got a {type(source).__name__}"
        )
    verify(source)
    return _bound(source.clone(), dims)


def parse_text(text: str, name: str, dims: Mapping[str, int]) -> ModuleOp:
    from ..dialects.text import parse_module

    if not text.strip():
        raise InvalidModelError(f"{name}: the text is empty")
    return _bound(parse_module(text, name, extended_context()), dims)


def _bound(module: ModuleOp, dims: Mapping[str, int]) -> ModuleOp:
    if dims:
        from .bind import bind_dimensions

        bind_dimensions(module, dims)
    return module


def is_onnx_proto(source: Any) -> bool:
    return _is_instance(source, "onnx", "ModelProto")


def is_module(source: Any) -> bool:
    return _is_instance(source, "xdsl.dialects.builtin", "ModuleOp")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a class that has not been imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
