"""What compiled code assumes about its extents, and what a variant is told instead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .index import Index, evaluate, free_names


class Needs(NamedTuple):
    """What must be known before a model can be compiled at all."""

    dimensions: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """Small ones, whose values are such things as axes."""

    def __str__(self) -> str:
        parts = [f"the dimension '{name}'" for name in self.dimensions]
        return " and ".join(parts + [f"the input '{name}'" for name in self.inputs])


@dataclass(frozen=True)
class Facts:
    """The extents and the values of inputs that one variant of a model is compiled for."""

    extents: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.extents or self.values)

    def __str__(self) -> str:
        values = {name: array.tolist() for name, array in self.values.items()}
        return ", ".join(f"{name} = {x}" for name, x in sorted({**self.extents, **values}.items()))

    @property
    def key(self) -> tuple[Any, ...]:
        values = ((name, x.shape, x.tobytes().hex()) for name, x in self.values.items())
        return *sorted(self.extents.items()), *sorted(values)


class BrokenGuardError(InputError):
    """The code does not suit a call, though a variant for these extents and inputs may."""

    def __init__(
        self, message: str, extents: Mapping[str, int], inputs: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.extents, self.inputs = extents, tuple(inputs)

    def __reduce__(self) -> Any:
        return type(self), (str(self), self.extents, self.inputs)

    def added_to(self, facts: Facts, arrays: Mapping[str, Any]) -> Facts:
        values = {name: np.asarray(arrays[name]).copy() for name in self.inputs}
        return Facts({**facts.extents, **self.extents}, {**facts.values, **values})


def broken_guards(guards: Iterable[Index], symbols: Mapping[str, int]) -> list[Index]:
    """A guard on an extent that has yet to be measured is not broken."""
    due = (guard for guard in guards if free_names(guard) <= symbols.keys())
    return [guard for guard in due if evaluate(guard, symbols) < 0]


def check_guards(guards: Iterable[Index], symbols: Mapping[str, int]) -> None:
    if not (broken := broken_guards(guards, symbols)):
        return
    values = ", ".join(f"{name} = {symbols[name]}" for name in sorted(free_names(broken[0])))
    extents = {name: symbols[name] for guard in broken for name in _suspects(guard, symbols)}
    raise BrokenGuardError(f"the model was compiled for {broken[0]} >= 0, got {values}", extents)


def _suspects(guard: Index, symbols: Mapping[str, int]) -> list[str]:
    """An extent of 0 or 1 is the usual cause, and then the variant can leave the others open."""
    names = sorted(free_names(guard))
    return [name for name in names if symbols[name] <= 1] or names


def measured(names: Iterable[str], sizes: Iterable[int], place: str = "") -> dict[str, int]:
    """The extents that a call has computed, by name."""
    extents = dict(zip(names, sizes, strict=True))
    if (least := min(extents.values(), default=0)) < 0:
        raise InputError(f"{place}an extent cannot be negative, got {least}")
    return extents
