"""What compiled code assumes about its extents, and what a specialisation is told instead."""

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
    ranks: tuple[str, ...] = ()
    """The inputs that are unranked."""

    def __str__(self) -> str:
        parts = [f"the dimension '{name}'" for name in self.dimensions]
        parts += [f"the input '{name}'" for name in self.inputs]
        return " and ".join(parts + [f"the rank of '{name}'" for name in self.ranks])


@dataclass(frozen=True)
class Facts:
    """What one specialisation is compiled for: extents, and the values and ranks of inputs."""

    extents: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    ranks: Mapping[str, int] = field(default_factory=dict)
    ambiguous: frozenset[str] = frozenset()
    """Names that the model gives to axes of different sizes. Each such axis gets its own."""

    def __bool__(self) -> bool:
        return bool(self.extents or self.values or self.ranks or self.ambiguous)

    def __str__(self) -> str:
        values = {name: array.tolist() for name, array in self.values.items()}
        parts = [f"{name} = {x}" for name, x in sorted({**self.extents, **values}.items())]
        parts += [f"{name} of rank {rank}" for name, rank in sorted(self.ranks.items())]
        return ", ".join(parts + [f"several sizes for {name}" for name in sorted(self.ambiguous)])

    @property
    def key(self) -> tuple[Any, ...]:
        values = ((name, x.shape, x.tobytes().hex()) for name, x in self.values.items())
        ranks = ((name, "rank", rank) for name, rank in sorted(self.ranks.items()))
        return *sorted(self.extents.items()), *sorted(values), *ranks, *sorted(self.ambiguous)


class BrokenGuardError(InputError):
    """The code does not suit a call, though a specialisation with these further facts may."""

    def __init__(
        self,
        message: str,
        extents: Mapping[str, int],
        inputs: Sequence[str] = (),
        ranks: Sequence[str] = (),
        ambiguous: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.extents, self.inputs = extents, tuple(inputs)
        self.ranks, self.ambiguous = tuple(ranks), frozenset(ambiguous)

    def __reduce__(self) -> Any:
        return type(self), (str(self), self.extents, self.inputs, self.ranks, self.ambiguous)

    def added_to(self, facts: Facts, arrays: Mapping[str, Any]) -> Facts:
        values = {name: np.asarray(arrays[name]).copy() for name in self.inputs}
        return Facts(
            {**facts.extents, **self.extents},
            {**facts.values, **values},
            {**facts.ranks, **{name: len(arrays[name].shape) for name in self.ranks}},
            facts.ambiguous | self.ambiguous,
        )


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
    """An extent of 0 or 1 is the usual cause, and then the other extents can stay symbolic."""
    names = sorted(free_names(guard))
    return [name for name in names if symbols[name] <= 1] or names


def measured(names: Iterable[str], sizes: Iterable[int], place: str = "") -> dict[str, int]:
    """The extents that a call has computed, by name."""
    extents = dict(zip(names, sizes, strict=True))
    if (least := min(extents.values(), default=0)) < 0:
        raise InputError(f"{place}an extent cannot be negative, got {least}")
    return extents
