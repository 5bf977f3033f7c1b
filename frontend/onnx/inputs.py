"""The types of a model's inputs, with its symbolic dimensions bound or named."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from onnx import ValueInfoProto

from ...core.dtypes import DType
from ...core.guards import Facts
from ...core.index import Index, symbol
from ...core.index_syntax import symbol_name
from ...core.shapes import Shape
from ...errors import InputError, UnsupportedError, did_you_mean
from ...runtime.specialisations import NoSpecialisationError
from .tensors import element_type

_PLACEHOLDERS = ("", "?", "None", "-1")
"""Converters give these to every symbolic dimension, and do not mean that the extents are equal."""


class InputTypes:
    """Gives each symbolic dimension its value in ``dims``, or else a symbol."""

    def __init__(
        self, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int | str]], facts: Facts
    ) -> None:
        self._dims, self._shapes, self._facts = dims, shapes, facts
        self._named: dict[str | tuple[str, int], str] = {}
        """For each name in the model, or the input and axis of a dimension without one."""
        self.symbols: set[str] = set()
        self._inputs: list[str] = []
        self._axes = Counter[str]()
        """For each symbol, the axes that have it only because the model gave them one name."""

    @property
    def repeated(self) -> frozenset[str]:
        return frozenset(name for name, axes in self._axes.items() if axes > 1)

    def of(self, value: ValueInfoProto, rank: int | None = None) -> tuple[Shape | None, DType]:
        """The shape is None if neither the model, ``rank`` nor the facts give it a rank."""
        self._inputs.append(value.name)
        if (kind := value.type.WhichOneof("value")) != "tensor_type":
            described = (kind or "no type").removesuffix("_type").replace("_", " ")
            raise UnsupportedError(f"it must be a tensor, got {described}")
        dtype = element_type(value.type.tensor_type.elem_type)
        if (sizes := self._dimensions(value, self._facts.ranks.get(value.name, rank))) is None:
            return None, dtype
        return tuple(self._extent(size, value, axis) for axis, size in enumerate(sizes)), dtype

    def _dimensions(self, value: ValueInfoProto, rank: int | None) -> Sequence[int | str] | None:
        given, tensor = self._shapes.get(value.name), value.type.tensor_type
        if not tensor.HasField("shape"):
            return [""] * rank if given is None and rank is not None else given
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

    def _extent(self, size: int | str, value: ValueInfoProto, axis: int) -> Index:
        if not isinstance(size, str):
            return _nonnegative(f"axis {axis} of '{value.name}'", size)
        is_named = size not in _PLACEHOLDERS
        name = self._symbol(size if is_named else (value.name, axis))
        bound = self._dims.get(size if is_named and size in self._dims else name)
        if bound is None:
            self._axes[name] += 1
            name = self._symbol((value.name, axis)) if name in self._facts.ambiguous else name
        bound = self._facts.extents.get(name, bound)
        return symbol(name) if bound is None else _nonnegative(f"dimension '{name}'", bound)

    def _symbol(self, key: str | tuple[str, int]) -> str:
        if key not in self._named:
            wanted = symbol_name(key if isinstance(key, str) else f"{key[0]}_dim{key[1]}")
            candidates = (f"{wanted}_{number}" if number else wanted for number in count())
            self._named[key] = next(c for c in candidates if c not in self.symbols)
            self.symbols.add(self._named[key])
        return self._named[key]

    def check_all_used(self) -> None:
        """A misspelt name would otherwise leave a dimension open without a word."""
        names = {key if isinstance(key, str) else name for key, name in self._named.items()}
        for name in self._dims:
            if name not in names and name not in self.symbols:
                listed = ", ".join(f"'{name}'" for name in sorted(names)) or "none"
                raise InputError(
                    f"no symbolic dimension '{name}': the model has {listed}"
                    f"{did_you_mean(name, names)}"
                )
        for name in sorted(self._facts.ambiguous - self.repeated):
            raise NoSpecialisationError(f"the model needs one size for {name}")
        for name in self._shapes:
            if name not in self._inputs:
                raise InputError(f"no input '{name}'{did_you_mean(name, self._inputs)}")


def _nonnegative(what: str, size: int) -> int:
    if size < 0:
        raise InputError(f"{what} cannot be negative, got {size}")
    return int(size)
