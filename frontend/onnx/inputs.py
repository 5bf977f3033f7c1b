"""The types of a model's inputs, with its open dimensions bound or named."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import count

from onnx import ValueInfoProto

from ...errors import InputError, UnsupportedError, did_you_mean
from ...runtime.dtypes import DType
from ...runtime.index import Index, symbol
from ...runtime.index_syntax import symbol_name
from ...runtime.shapes import Shape
from .tensors import element_type

_PLACEHOLDERS = ("", "?", "None", "-1")
"""Converters give these to every open dimension, and do not mean that the extents are equal."""


class InputTypes:
    """Gives each open dimension its value in ``dims``, or else a symbol."""

    def __init__(
        self,
        dims: Mapping[str, int],
        shapes: Mapping[str, Sequence[int | str]],
        facts: Mapping[str, int],
    ) -> None:
        self._dims, self._shapes, self._facts = dims, shapes, facts
        self._symbols: dict[str | tuple[str, int], str] = {}
        """For each name in the model, or the input and axis of a dimension without one."""
        self._inputs: list[str] = []

    @property
    def symbols(self) -> Collection[str]:
        return self._symbols.values()

    def of(self, value: ValueInfoProto) -> tuple[Shape, DType]:
        self._inputs.append(value.name)
        if (kind := value.type.WhichOneof("value")) != "tensor_type":
            described = (kind or "no type").removesuffix("_type").replace("_", " ")
            raise UnsupportedError(f"it must be a tensor, got {described}")
        dimensions = enumerate(self._dimensions(value))
        shape = tuple(self._extent(size, value.name, axis) for axis, size in dimensions)
        return shape, element_type(value.type.tensor_type.elem_type)

    def _dimensions(self, value: ValueInfoProto) -> Sequence[int | str]:
        given, tensor = self._shapes.get(value.name), value.type.tensor_type
        if not tensor.HasField("shape"):
            if given is None:
                raise UnsupportedError("the model must give its rank")
            return given
        declared = [
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param
            for d in tensor.shape.dim
        ]
        if given is None:
            return declared
        pairs = zip(declared, given, strict=False)
        if len(given) != len(declared) or any(isinstance(a, int) and a != b for a, b in pairs):
            expected, got = (", ".join(str(n) or "?" for n in shape) for shape in (declared, given))
            raise InputError(f"input '{value.name}' must have shape [{expected}], got [{got}]")
        return given

    def _extent(self, size: int | str, input_name: str, axis: int) -> Index:
        if not isinstance(size, str):
            return _nonnegative(f"axis {axis} of '{input_name}'", size)
        key = (input_name, axis) if size in _PLACEHOLDERS else size
        if key not in self._symbols:
            wanted = symbol_name(size if key is size else f"{input_name}_dim{axis}")
            candidates = (f"{wanted}_{number}" if number else wanted for number in count())
            self._symbols[key] = next(c for c in candidates if c not in self._symbols.values())
        name = self._symbols[key]
        bound = self._dims.get(size if key is size and size in self._dims else name)
        bound = self._facts.get(name, bound)
        return symbol(name) if bound is None else _nonnegative(f"dimension '{name}'", bound)

    def check_all_used(self) -> None:
        """A misspelt name would otherwise leave a dimension open without a word."""
        names = {key if isinstance(key, str) else name for key, name in self._symbols.items()}
        for name in self._dims:
            if name not in names and name not in self._symbols.values():
                listed = ", ".join(f"'{name}'" for name in sorted(names)) or "none"
                raise InputError(
                    f"no open dimension '{name}': the model has {listed}{did_you_mean(name, names)}"
                )
        for name in self._shapes:
            if name not in self._inputs:
                raise InputError(f"no input '{name}'{did_you_mean(name, self._inputs)}")


def _nonnegative(what: str, size: int) -> int:
    if size < 0:
        raise InputError(f"{what} cannot be negative, got {size}")
    return int(size)
