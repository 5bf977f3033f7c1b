"""Follows a project's ``manifest.json``, which its README describes."""

from __future__ import annotations

import json
import math
import operator
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .shaders import Gpu

MANIFEST_VERSION = 1

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


class ModelError(Exception):
    """The project's files or the inputs are wrong."""


def dtype_of(tensor: Mapping[str, Any]) -> np.dtype[Any]:
    if tensor["type"] not in np.sctypeDict:
        import_module("ml_dtypes")  # Gives NumPy the name.
    return np.dtype(tensor["type"])


class Model:
    """One thread at a time may use it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)
        self.manifest = manifest = json.loads(self._file("manifest.json"))
        if manifest["version"] > MANIFEST_VERSION:
            raise ModelError(f"{folder}: the manifest is of version {manifest['version']}")
        weights = self._weights(manifest["weights"])
        self._gpu, self._numbers, self._buffers = Gpu(), dict[str, int](), dict[str, Any]()
        self._shaders = {
            name: self._gpu.shader(
                f"#define {x['define']}\n{self._file(x['file']).decode()}", x["entry"]
            )
            for name, x in manifest["shaders"].items()
        }
        self._fill("weights", weights)
        self._fill("state", np.zeros(manifest["state_bytes"], np.uint8))
        self._execute(manifest["setup"])

    def run(
        self, feeds: Mapping[str, Any], outputs: Sequence[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """Writes ``outputs``, which the manifest may say that the caller must allocate."""
        if outputs is None and self.manifest["caller_allocates_outputs"]:
            raise ModelError("the project was made with -fextern_result_memory: pass the outputs")
        self._bind(feeds)
        self._execute(self.manifest["run"])
        results = list(map(self.read, self.manifest["outputs"]))
        if outputs is None:
            return results
        if (given := list(map(_described, outputs))) != (wanted := list(map(_described, results))):
            raise ModelError(f"the outputs must be {', '.join(wanted)}, got {', '.join(given)}")
        for output, result in zip(outputs, results, strict=True):
            output[...] = result
        return list(outputs)

    def read(self, tensor: Mapping[str, Any]) -> np.ndarray:
        """One of the manifest's outputs or variables, as the last call left it."""
        shape, dtype = self.shape(tensor, self._numbers), dtype_of(tensor)
        data = self._bytes(tensor["place"], math.prod(shape) * dtype.itemsize)
        return data.view(dtype).reshape(shape).copy()

    def shape(self, tensor: Mapping[str, Any], dimensions: Mapping[str, int]) -> list[int]:
        return [_evaluate(extent, dimensions) for extent in tensor["shape"]]

    def _file(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except OSError as error:
            raise ModelError(f"{self._folder / name}: cannot read: {error.strerror}") from None

    def _weights(self, entry: Mapping[str, Any]) -> np.ndarray:
        data, path = self._file(entry["file"]), self._folder / entry["file"]
        if len(data) != entry["bytes"]:
            raise ModelError(f"{path}: it has {len(data)} bytes of {entry['bytes']}")
        if not data.startswith(bytes.fromhex(entry["header"])):
            raise ModelError(f"{path}: these are another model's weights")
        return np.frombuffer(data, np.uint8)

    def _bind(self, feeds: Mapping[str, Any]) -> None:
        inputs = {tensor["name"]: tensor for tensor in self.manifest["inputs"]}
        if unknown := feeds.keys() - inputs.keys():
            raise ModelError(f"no input {min(unknown)!r}: the model takes {list(inputs)}")
        arrays = {}
        for name, tensor in inputs.items():
            if name not in feeds and "default" not in tensor:
                raise ModelError(f"input {name!r} is missing")
            given = feeds[name] if name in feeds else self.read(tensor | tensor["default"])
            arrays[name] = np.asarray(given, order="C")
        self._numbers = {
            extent: size
            for name, tensor in reversed(inputs.items())
            for extent, size in zip(tensor["shape"], arrays[name].shape, strict=False)
            if isinstance(extent, str)
        }
        for name, tensor in inputs.items():
            if (array := arrays[name]).ndim != len(tensor["shape"]):
                raise ModelError(f"input {name!r} must have {len(tensor['shape'])} axes")
        for name, tensor in inputs.items():
            array, shape = arrays[name], self.shape(tensor, self._numbers)
            if (array.dtype, list(array.shape)) != (dtype_of(tensor), shape):
                wanted = f"{tensor['type']}{shape}"
                raise ModelError(f"input {name!r} must be {wanted}, got {_described(array)}")
            self._fill(tensor["place"][0], array.reshape(-1).view(np.uint8))

    def _execute(self, commands: Sequence[Mapping[str, Any]]) -> None:
        self._fill("status", np.zeros((len(self.manifest["checks"]), 3), np.int64).view(np.uint8))
        self._follow(commands)
        self._check_indices()

    def _follow(self, commands: Sequence[Mapping[str, Any]]) -> bool:
        """Whether it reached the end, and not a break."""
        numbers = self._numbers
        for command in commands:
            match command:
                case {"dispatch": _}:
                    self._dispatch(command)
                case {"allocate": name, "bytes": size}:
                    self._allocate(name, _evaluate(size, numbers))
                case {"let": name, "value": value}:
                    numbers[name] = _evaluate(value, numbers)
                case {"require": value, "message": message}:
                    if _evaluate(value, numbers) < 0:
                        raise ModelError(message)
                case {"read": name, "from": place}:
                    numbers[name] = self._number(place, np.int64)
                case {"loop": counter, "count": count, "body": body}:
                    limit = math.inf if count is None else _evaluate(count, numbers)
                    numbers[counter] = 0
                    while numbers[counter] < limit and self._follow(body):
                        numbers[counter] += 1
                case {"break_unless": place}:
                    if not self._number(place, np.uint8):
                        return False
                case {"if": place, "then": then, "else": otherwise}:
                    self._follow(then if self._number(place, np.uint8) else otherwise)
                case _:
                    raise ModelError(
                        f"{self._folder}: the manifest has an unknown command: {command}"
                    )
        return True

    def _dispatch(self, command: Mapping[str, Any]) -> None:
        if (blocks := _evaluate(command["blocks"], self._numbers)) <= 0:
            return
        label, is_timed = f"{command['dispatch']}, {command['origin']}", self.manifest["timing"]
        extents = [_evaluate(extent, self._numbers) for extent in command["extents"]]
        if is_timed:
            self._gpu.finish()
        start, places = time.perf_counter(), list(map(self._place, command["buffers"]))
        self._gpu.dispatch(self._shaders[command["dispatch"]], blocks, places, extents)
        if is_timed:
            self._gpu.finish()
            print(f"[timing] {label}: {(time.perf_counter() - start) * 1e3:.4f} ms")
        for number, tensor in enumerate(command.get("debug", ())):
            print(f"[debug] {label}, output {number}: {_summary(self.read(tensor))}")

    def _check_indices(self) -> None:
        origins = self.manifest["checks"]
        statuses = self._bytes(["status", 0], 24 * len(origins)).view(np.int64).reshape(-1, 3)
        for origin, (failed, index, extent) in zip(origins, statuses, strict=True):
            if failed:
                raise ModelError(f"{origin}: index {index} is out of range for an axis of {extent}")

    def _allocate(self, name: str, size: int) -> None:
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = self._gpu.buffer(size)

    def _fill(self, name: str, data: np.ndarray) -> None:
        self._allocate(name, data.size)
        self._gpu.write(self._buffers[name], 0, data.reshape(-1))

    def _place(self, place: Sequence[Any]) -> tuple[Any, int]:
        return self._buffers[place[0]], _evaluate(place[1], self._numbers)

    def _bytes(self, place: Sequence[Any], size: int) -> np.ndarray:
        return self._gpu.read(*self._place(place), size)

    def _number(self, place: Sequence[Any], kind: type[np.integer[Any]]) -> int:
        self._check_indices()  # What a bad index has spoilt could keep a loop going for ever.
        return int(self._bytes(place, np.dtype(kind).itemsize).view(kind)[0])


def _evaluate(number: Any, names: Mapping[str, int]) -> int:
    if isinstance(number, list):
        return reduce(_OPERATORS[number[0]], (_evaluate(x, names) for x in number[1:]))
    return names[number] if isinstance(number, str) else number


def _described(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _summary(array: np.ndarray) -> str:
    text, values = f"{array.size} x {array.dtype}", array.astype(np.float64)
    if (finite := values[np.isfinite(values)]).size:
        text += f", min {finite.min():g}, max {finite.max():g}, mean {finite.mean():g}"
    return text + f", NOT FINITE: {array.size - finite.size}" * (finite.size < array.size)
