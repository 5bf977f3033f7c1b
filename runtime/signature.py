"""What a model takes and gives, and the conversion of a caller's arrays to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.dtypes import F32, F64, DType, is_float, is_integer, native
from ..core.guards import BrokenGuardError, Needs, check_guards
from ..core.index import Index, as_atom, evaluate, free_names
from ..core.shapes import concrete, format_shape
from ..errors import InputError, UnsupportedError, did_you_mean
from .system.dlpack import host_array
from .system.float_state import default_float_state

UNRANKED = ("...",)


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. A symbolic dimension in ``shape`` is a string, such as ``"batch"``."""

    name: str
    extents: tuple[Index, ...]
    dtype: DType
    default: np.ndarray | None = field(default=None, compare=False)
    """The value of an input that the caller leaves out."""
    is_ranked: bool = True
    """If not, it has no ``extents``, and its ``shape`` is ``("...",)``."""

    @property
    def shape(self) -> tuple[int | str, ...]:
        if not self.is_ranked:
            return UNRANKED
        return tuple(e if isinstance(e, int) else str(e) for e in self.extents)

    def __repr__(self) -> str:
        return f"TensorSpec({self.name!r}, shape={self.shape}, dtype={self.dtype})"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    guards: tuple[Index, ...] = ()
    """Expressions in the symbolic dimensions that the compiler took to be zero or more."""
    needs: Needs | None = None
    """If it has any, the model has no code of its own: specialisations serve every call."""

    @property
    def has_specialisations(self) -> bool:
        """Whether some valid call may need other code, and so the model's source."""
        names = [name for spec in self.inputs for name in map(_name_of, spec.extents) if name]
        return bool(self.guards or self.needs) or len(set(names)) < len(names)

    def name_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if len(args) > len(self.inputs):
            raise InputError(f"got {len(args)} inputs, but the model takes {self._input_names()}")
        feeds = {spec.name: value for spec, value in zip(self.inputs, args, strict=False)}
        if twice := feeds.keys() & kwargs.keys():
            raise InputError(f"input '{min(twice)}' is given both by position and by name")
        return feeds | dict(kwargs)

    def convert(
        self, feeds: Mapping[str, Any], convert_one: Callable[[TensorSpec, Any], Any] | None = None
    ) -> list[np.ndarray]:
        """The inputs in order: contiguous, aligned, and of the model's types."""
        if not isinstance(feeds, Mapping):
            raise InputError(f"inputs must map names to arrays, got a {type(feeds).__name__}")
        names = [spec.name for spec in self.inputs]
        for name in feeds:
            if name not in names:
                hint = did_you_mean(str(name), names)
                raise InputError(f"no input '{name}': the model takes {self._input_names()}{hint}")
        arrays = []
        for spec in self.inputs:
            if (value := feeds.get(spec.name, spec.default)) is None:
                raise InputError(
                    f"input '{spec.name}' is missing: the model takes {self._input_names()}"
                )
            arrays.append((convert_one or convert_input)(spec, value))
        return arrays

    def bind_symbols(self, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
        """The symbolic dimensions that inputs of these shapes give."""
        symbols: dict[str, int] = {}
        sources: dict[str, str] = {}
        ambiguous: set[str] = set()
        for spec, shape in zip(self.inputs, shapes, strict=True):
            for extent, size in zip(spec.extents, shape, strict=False):
                if name := _name_of(extent):
                    sources.setdefault(name, spec.name)
                    if symbols.setdefault(name, size) != size:
                        ambiguous.add(name)
        failure = None
        for spec, shape in zip(self.inputs, shapes, strict=True):
            has_rank = len(shape) == len(spec.extents)
            if not spec.is_ranked or (has_rank and shape == concrete(spec.extents, symbols)):
                continue
            bound = "".join(
                f"; {name} is {symbols[name]} in '{sources[name]}'"
                for name in sorted(free_names(*spec.extents))
                if sources.get(name, spec.name) != spec.name
            )
            message = (
                f"input '{spec.name}' must have shape {format_shape(spec.extents)}, "
                f"got {format_shape(shape)}{bound}"
            )
            pairs = zip(spec.extents, shape, strict=False)
            if not (has_rank and all(_name_of(e) or evaluate(e, symbols) == n for e, n in pairs)):
                raise InputError(message)
            # Exporters give one name, such as "dynamic", to axes that have nothing in common.
            failure = failure or BrokenGuardError(message, {}, ambiguous=ambiguous)
        if failure:
            raise failure
        return symbols

    def output_shape(self, number: int, symbols: Mapping[str, int]) -> tuple[int, ...]:
        spec = self.outputs[number]
        if min(shape := concrete(spec.extents, symbols), default=0) < 0:
            raise InputError(
                f"the inputs are too small: output '{spec.name}' would have shape "
                f"{format_shape(shape)}"
            )
        return shape

    def check(self, symbols: Mapping[str, int]) -> None:
        """Raises ``BrokenGuardError`` unless the code suits these symbolic dimensions."""
        if self.needs:
            raise self.unmet_needs(symbols)
        check_guards(self.guards, symbols)

    def unmet_needs(self, symbols: Mapping[str, int]) -> BrokenGuardError:
        needs = self.needs or Needs()
        extents = {name: symbols[name] for name in needs.dimensions}
        message = f"the model must be compiled for {needs}"
        return BrokenGuardError(message, extents, needs.inputs, needs.ranks)

    def _input_names(self) -> str:
        return ", ".join(f"'{spec.name}'" for spec in self.inputs) or "none"


class UndecidedError(UnsupportedError):
    """The model can be compiled only once a call has told what its ``signature`` needs."""

    signature: Signature


def _name_of(extent: Index) -> str | None:
    return atom.text if (atom := as_atom(extent)) and atom.is_name else None


def convert_input(spec: TensorSpec, value: Any) -> np.ndarray:
    array = as_array(spec.name, value)
    given = native(array.dtype)
    if is_integer(given) and is_integer(spec.dtype):
        if array.size and not np.can_cast(given, spec.dtype):
            limits = np.iinfo(spec.dtype)
            for extreme in (int(array.min()), int(array.max())):
                if not limits.min <= extreme <= limits.max:
                    raise InputError(
                        f"input '{spec.name}' must be {spec.dtype}, and {extreme} does not fit"
                    )
    elif given != spec.dtype and not _is_rounded(value, given, spec.dtype):
        raise InputError(f"input '{spec.name}' must be {spec.dtype}, got {given}")
    elif given != spec.dtype:
        with np.errstate(over="ignore"), default_float_state():
            array = array.astype(spec.dtype, order="C")
    return np.require(array, spec.dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _is_rounded(value: Any, given: DType, wanted: DType) -> bool:
    """A number suits any float type. An array must have the type, or be NumPy's default."""
    is_number = isinstance(value, int | float | np.generic) and (
        is_integer(given) or is_float(given)
    )
    return is_float(wanted) if is_number else (given, wanted) == (F64, F32)


def as_array(name: str, value: Any) -> np.ndarray:
    try:
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            return host_array(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input '{name}' cannot be read as an array: {error}") from error
