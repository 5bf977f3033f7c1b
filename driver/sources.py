"""Turns whatever a user calls a model into a module."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidModelError, OptionError, UnsupportedError
from .extensions import extended_context

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_HEAD_BYTES = 4096
_SUFFIXES = {".onnx": "onnx", ".mlir": "mlir"}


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


def file_format(path: Path, given: str = "") -> str:
    """``onnx`` or ``mlir``. The content decides, and the suffix only where that is damaged."""
    if given:
        return given
    if path.exists() and not path.is_file():  # A pipe can be read only once.
        return "mlir"
    head = read_file(path, _HEAD_BYTES)
    if not head:
        raise InvalidModelError(f"{path}: the file is empty")
    if head.startswith(b"\x08"):  # The tag of ONNX's first field, ir_version.
        return "onnx"
    if head.startswith(b"PK\x03\x04"):
        raise UnsupportedError(f"{path}: this is a zip archive; Lamina reads ONNX and its own IR")
    if head.startswith(b"version https://git-lfs"):
        raise InvalidModelError(f"{path}: this is a Git LFS pointer; run 'git lfs pull'")
    if (by_suffix := _SUFFIXES.get(path.suffix.lower())) is not None:
        return by_suffix
    return "onnx" if b"\0" in head and not _is_utf16(head) else "mlir"


def _is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def decode_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-16" if _is_utf16(data) else "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"{name}: byte {error.start} is not UTF-8 text") from None


def load_module(
    source: Any,
    dims: Mapping[str, int],
    format: str = "",
    shapes: Mapping[str, tuple[int, ...]] | None = None,
) -> ModuleOp:
    """A module that the caller may change: a module that is given is copied."""
    from xdsl.dialects.builtin import ModuleOp

    from ..dialects.diagnostics import verify
    from ..dialects.settings import record_version

    path = source_path(source)
    if _is_onnx_proto(source) or (path and file_format(path, format) == "onnx"):
        from ..frontend.onnx import import_onnx

        module = import_onnx(path or source, dims, shapes)
        record_version(module)
        return module
    if path:
        return parse_text(decode_text(read_file(path), str(path)), str(path), dims)
    if isinstance(source, str):
        return parse_text(source, "<text>", dims)
    if not isinstance(source, ModuleOp):
        raise InvalidModelError(
            "a model must be a path, IR text, an onnx.ModelProto or an xDSL ModuleOp, "
            f"got a {type(source).__name__}"
        )
    _refuse_dims(dims, "the module")
    verify(source)
    return source.clone()


def parse_text(text: str, name: str, dims: Mapping[str, int]) -> ModuleOp:
    from ..dialects.text import parse_module

    _refuse_dims(dims, name)
    return parse_module(text, name, extended_context())


def _refuse_dims(dims: Mapping[str, int], name: str) -> None:
    if dims:
        raise OptionError(f"{name}: params apply when a model is imported, and this is already IR")


def _is_onnx_proto(source: Any) -> bool:
    return "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto)
