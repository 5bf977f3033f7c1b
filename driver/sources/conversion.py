"""Models of other frameworks: exported programs as ATen graphs, GGUF, and the others as ONNX."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError, InvalidModelError, UnsupportedError
from ...frontend.converters import InputType, require
from ...runtime.system.files import protect
from .snapshot import Snapshot

CONVERTERS = {
    "torchscript": ("torch",),
    "pt2": ("torch",),
    "tensorflow": ("tf2onnx",),
}
"""For each format, the packages that decide what it is converted to."""
TAKE_INPUT_TYPES = ("torchscript", "tensorflow")


def convert_file(path: Path, format: str, inputs: Sequence[InputType], training: bool) -> Snapshot:
    try:
        if format == "gguf":
            from ...frontend.gguf.reader import read_gguf

            protect(path)
            return Snapshot(*read_gguf(path), format="gguf")
        if format == "tensorflow":
            from ...frontend.tensorflow import convert_frozen_graph

            return Snapshot.of(convert_frozen_graph(path, inputs))
        if format == "torchscript":
            from ...frontend.torchscript.conversion import convert_torchscript

            return Snapshot.of(convert_torchscript(path, inputs, training))
        require("torch", "torch")
        from ...frontend.torch.exported import load_pt2

        return converted_if_program(load_pt2(path))
    except (InputError, InvalidModelError, UnsupportedError) as error:
        raise type(error)(f"{path}: {error}") from error.__cause__


def converted_if_program(source: Any) -> Any:
    """An ``ExportedProgram`` as a snapshot, and JAX's ``Exported`` as a module."""
    if is_instance_of(source, "jax.export", "Exported"):
        from ...frontend.stablehlo.exported import exported_module

        return exported_module(source)
    if not is_instance_of(source, "torch.export", "ExportedProgram"):
        return source
    from ...frontend.torch.exported import convert_program

    graph, arrays = convert_program(source)
    return Snapshot(graph.encode(), arrays, format="aten")


def is_instance_of(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a class that has not been imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def converter_versions(format: str) -> dict[str, str]:
    """Of those that are installed. It imports none of them."""
    versions = {}
    for package in CONVERTERS.get(format, ()):
        from importlib.metadata import PackageNotFoundError, version

        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
