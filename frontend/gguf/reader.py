"""Reads a GGUF file's settings, and finds its tensors. Their data stays in the file."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ...core.dtypes import U8
from ...dialects.common.arrays import Array
from ...errors import InvalidModelError, UnsupportedError
from ..converters import reported_as, require
from .decoder import ARCHITECTURES
from .formats import BLOCK_FORMATS, FLOAT_TYPES


def _reader(gguf: Any, path: Path) -> Any:
    class Reader(gguf.GGUFReader):
        """Steps over lists. Reading a vocabulary takes seconds, and a damaged length never ends."""

        def _get_field_parts(self, start: int, kind: int) -> Any:
            if kind != gguf.GGUFValueType.ARRAY:
                return super()._get_field_parts(start, kind)
            (item, count), end = struct.unpack_from("<IQ", self.data, start), start + 12
            if item == gguf.GGUFValueType.STRING and count < len(self.data):
                for _ in range(count):
                    end += 8 + struct.unpack_from("<Q", self.data, end)[0]
            elif item in self.gguf_scalar_to_np:
                end += count * np.dtype(self.gguf_scalar_to_np[item]).itemsize
            else:
                raise ValueError(f"it has a list of {count} items of type {item}")
            return end - start, [], [], [gguf.GGUFValueType.ARRAY]

    return Reader(path)


def read_gguf(path: Path) -> tuple[bytes, dict[str, Array]]:
    """What ``import_gguf`` takes: a description in JSON, and the tensors by name."""
    gguf = require("gguf", "gguf")
    with reported_as(InvalidModelError, "this GGUF file is truncated or damaged"):
        with path.open("rb") as file:
            if file.read(7) == b"GGUF\0\0\0":  # The version's highest bytes come first.
                raise UnsupportedError("a big-endian GGUF file is not supported")
        reader = _reader(gguf, path)
        wanted = (x for x in reader.fields.values() if not x.name.startswith("tokenizer."))
        fields: dict[str, Any] = {
            x.name: "a list" if x.types[0] == gguf.GGUFValueType.ARRAY else x.contents()
            for x in wanted
        }
    if fields.get("split.count", 1) not in (0, 1):
        raise UnsupportedError("this is one part of a split GGUF file; join the parts first")
    if not isinstance(name := fields.get("general.architecture"), str):
        raise InvalidModelError("this GGUF file names no architecture")
    if name not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise UnsupportedError(f"the architecture '{name}' is not supported, only {known}")
    arrays, types = {}, {}
    for tensor in reader.tensors:
        kind, (*outer, count) = tensor.tensor_type.name, tensor.shape[::-1].tolist() or [1]
        if format := BLOCK_FORMATS.get(kind):
            count, types[tensor.name] = count // format.elements * format.size, kind
        elif kind not in FLOAT_TYPES:
            known = ", ".join([*FLOAT_TYPES, *BLOCK_FORMATS])
            raise UnsupportedError(
                f"tensor '{tensor.name}': the type {kind} is not supported, only {known}"
            )
        dtype = FLOAT_TYPES.get(kind, U8)
        arrays[tensor.name] = Array.in_file(path, int(tensor.data_offset), (*outer, count), dtype)
    own = {k.removeprefix(f"{name}."): v for k, v in fields.items() if k.startswith(f"{name}.")}
    return json.dumps({"architecture": name, "settings": own, "types": types}).encode(), arrays
