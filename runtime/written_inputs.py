"""A model that writes to an input gives its new value as an output, which is copied back here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from .signature import Signature, TensorSpec, as_array

T = TypeVar("T")

WRITTEN = "lamina.written."
"""Starts the name of such an output, and the input's name follows."""
_HOST = (1, 3)  # In DLPack's numbering of devices: plain and pinned memory.


def is_written(output: str) -> bool:
    return output.startswith(WRITTEN)


def returned(signature: Signature, outputs: Sequence[T]) -> list[T]:
    """Those that a caller gets."""
    pairs = zip(signature.outputs, outputs, strict=True)
    return [output for spec, output in pairs if not is_written(spec.name)]


def destinations(signature: Signature, feeds: Mapping[str, Any]) -> dict[int, np.ndarray]:
    """The caller's memory, by the number of the output that goes there. Ask before the call."""
    inputs, arrays, found = {spec.name: spec for spec in signature.inputs}, {}, {}
    for name, value in feeds.items():
        with suppress(InputError):
            if _is_on_host(value):
                arrays[name] = as_array(name, value)
    for number, output in enumerate(signature.outputs):
        if is_written(output.name) and (name := output.name.removeprefix(WRITTEN)) in inputs:
            if reason := _why_unwritable(inputs[name], arrays):
                raise InputError(f"the model writes to input '{name}', so it {reason}")
            found[number] = arrays[name]
    return found


def _is_on_host(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return True
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _HOST


def _why_unwritable(spec: TensorSpec, arrays: Mapping[str, np.ndarray]) -> str | None:
    if (array := arrays.get(spec.name)) is None:
        return "must be an array or a tensor in the host's memory"
    if array.dtype != spec.dtype:
        return f"must be {spec.dtype}, got {array.dtype}"
    repeats = any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
    if not array.flags.writeable or (repeats and array.size):
        return "cannot be read-only or broadcast"
    for name, other in arrays.items():
        if name != spec.name and np.shares_memory(other, array):
            return f"cannot share memory with input '{name}'"
    return None


def write_back(outputs: Sequence[Any], targets: Mapping[int, np.ndarray]) -> list[Any]:
    """Gives the other outputs."""
    for number, target in targets.items():
        np.copyto(target, np.asarray(outputs[number]))
    return [output for number, output in enumerate(outputs) if number not in targets]
