"""Tells what kind of model a user has given, without importing the compiler."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path
from typing import Any

from ...core.text import tidy
from ...errors import InvalidModelError, UnsupportedError
from ...runtime.formats.model_file import MAGIC
from .conversion import is_instance_of

_HEAD_BYTES = 4096
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # An ONNX file starts with such a byte.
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
    if head.startswith(b"GGUF"):
        return "gguf"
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


def is_onnx_proto(source: Any) -> bool:
    return is_instance_of(source, "onnx", "ModelProto")


def is_module(source: Any) -> bool:
    return is_instance_of(source, "xdsl.dialects.builtin", "ModuleOp")
