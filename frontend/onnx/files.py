"""Reads a model's file without its weights, and checks its text."""

from __future__ import annotations

import mmap
import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto

from ...errors import InvalidModelError

_LARGE_BYTES = 1024
"""Smaller tensors are cheaper to parse than to map."""
_MAX_NESTING = 100
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_PLAIN_DATA_FIELDS = (
    TensorProto.RAW_DATA_FIELD_NUMBER,
    TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE_DATA_FIELD_NUMBER,
)
"""The fields whose bytes on the wire are the little-endian array itself."""
_UNREAD = ("doc_string", "metadata_props", "value_info")


def read_model(path: Path) -> ModelProto:
    """The model, with each large tensor turned into external data in the model's own file."""
    try:
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:  # A pipe, which cannot be read again.
                return ModelProto.FromString(file.read())
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                stripper = _WeightStripper(data, path.name)
                return ModelProto.FromString(stripper.strip(0, len(data), ModelProto.DESCRIPTOR))
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read the model: {error.strerror}") from error
    except DecodeError as error:
        raise InvalidModelError(f"{path}: not an ONNX model, or a damaged one: {error}") from None


class _Field(NamedTuple):
    number: int
    start: int
    payload: int
    end: int


class _WeightStripper:
    """Walks protobuf's wire format, since the library can only parse a message whole."""

    def __init__(self, data: mmap.mmap, file_name: str) -> None:
        self.data, self.file_name = data, file_name

    def strip(self, start: int, end: int, descriptor: Any, depth: int = 0) -> bytes:
        if depth > _MAX_NESTING:
            raise DecodeError("it is nested too deeply")
        fields = list(self.fields(start, end))
        if descriptor is TensorProto.DESCRIPTOR:
            return self.strip_tensor(fields)
        parts = []
        for field in fields:
            declared = descriptor.fields_by_number.get(field.number)
            if field.end - field.payload >= _LARGE_BYTES and declared and declared.message_type:
                body = self.strip(field.payload, field.end, declared.message_type, depth + 1)
                parts += [_varint(field.number << 3 | _LENGTH_DELIMITED), _varint(len(body)), body]
            else:
                parts.append(self.data[field.start : field.end])
        return b"".join(parts)

    def strip_tensor(self, fields: list[_Field]) -> bytes:
        counts = Counter(field.number for field in fields)
        parts, reference = [], TensorProto()
        for field in fields:
            length = field.end - field.payload
            is_whole = field.number in _PLAIN_DATA_FIELDS and counts[field.number] == 1
            if is_whole and length >= _LARGE_BYTES:
                reference.data_location = TensorProto.EXTERNAL
                entries = {"location": self.file_name, "offset": field.payload, "length": length}
                for key, value in entries.items():
                    reference.external_data.add(key=key, value=str(value))
            else:
                parts.append(self.data[field.start : field.end])
        return b"".join([*parts, reference.SerializeToString()])

    def fields(self, start: int, end: int) -> Iterator[_Field]:
        while start < end:
            tag, payload = self.varint(start, end)
            if (wire_type := tag & 7) == _VARINT:
                _, stop = self.varint(payload, end)
            elif wire_type == _LENGTH_DELIMITED:
                length, payload = self.varint(payload, end)
                stop = payload + length
            elif wire_type in _FIXED_WIDTHS:
                stop = payload + _FIXED_WIDTHS[wire_type]
            else:
                raise DecodeError(f"byte {start} does not start a field")
            if stop > end:
                raise DecodeError(f"it is truncated at byte {end}, in a field that ends at {stop}")
            yield _Field(tag >> 3, start, payload, stop)
            start = stop

    def varint(self, start: int, end: int) -> tuple[int, int]:
        value = 0
        for count, byte in enumerate(self.data[start : min(start + 10, end)]):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return value, start + count + 1
        raise DecodeError(f"it is truncated in the number at byte {start}")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def check_text(message: Any) -> None:
    """Protobuf gives bytes for a name that is not UTF-8, which no later step expects."""
    for name, holds_messages in _text_fields(message.DESCRIPTOR):
        value = getattr(message, name)
        if isinstance(value, Message):
            if message.HasField(name):
                check_text(value)
        elif holds_messages:
            for item in value:
                check_text(item)
        elif not isinstance(value, str):
            for item in [value] if isinstance(value, bytes) else value:
                if isinstance(item, bytes):
                    raise InvalidModelError(f"the model is damaged: {name} {item!r} is not UTF-8")


@cache
def _text_fields(descriptor: Any) -> list[tuple[str, bool]]:
    return [
        (field.name, field.type == field.TYPE_MESSAGE)
        for field in descriptor.fields
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name not in _UNREAD
    ]
