"""The variables that a loop carries from one iteration to the next."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from xdsl.ir import Attribute, SSAValue

from . import integers
from .arrays import Outside, RestartError, View
from .branches import Variables, label
from .kinds import ArrayKind, Kind, NumberKind, Unbound, join, kind_of, map_kinds, renamed
from .slots import give_all, slot_for, take_all
from .translation import Translation

_COUNTER = 1 << 60
_LARGEST_START = 1 << 56
_LARGEST_STEP = 1 << 11
"""A counter that starts and steps by no more stays below ``_COUNTER`` for 2**48 iterations."""


class _Earlier(NamedTuple):
    """Names an array that an earlier iteration made, which is not the one that this one makes."""

    site: Hashable


class Carried:
    """It assumes a type for each variable, and starts again if the loop's body widens one."""

    def __init__(
        self,
        translation: Translation,
        initial: Variables,
        spare: Callable[[str], View | None],
        made_before: frozenset[Hashable],
    ) -> None:
        self.translation, self.arrays, self.site = translation, translation.arrays, translation.site
        self.names, self._made_before = list(initial), made_before
        self.kinds = {name: self._assumed(name, x) for name, x in initial.items()}
        self.slots = [
            slot_for(self.arrays, self.kinds[name], [x], (self.site, name), spare(name))
            for name, x in initial.items()
        ]
        self.operands = give_all(self.arrays, self.slots, list(initial.values()))

    def _assumed(self, name: str, x: Any) -> Kind:
        kind = map_kinds(kind_of(x, self.translation.code), partial(_widened, _LARGEST_START))
        known = self.translation.findings.kinds.get((self.site, name))
        return kind if known is None else join(kind, known, label(name))

    @property
    def types(self) -> list[Attribute]:
        return [x for slot in self.slots for x in slot.types]

    def take(self, values: Sequence[SSAValue]) -> Variables:
        return dict(zip(self.names, take_all(self.slots, values), strict=True))

    def confirm(self, variables: Variables) -> list[Any]:
        """Gives the values at the end of the body, whose block must have ended."""
        values = [variables.get(name, Unbound()) for name in self.names]
        widened: dict[Hashable, Kind] = {}
        for (name, assumed), x in zip(self.kinds.items(), values, strict=True):
            found = map_kinds(kind_of(x, self.translation.code), self._at_back_edge)
            if (kind := join(assumed, found, label(name))) != join(assumed, assumed, name):
                widened[self.site, name] = kind
        if widened:
            self.translation.findings.kinds.update(widened)
            raise RestartError
        return values

    def _at_back_edge(self, kind: NumberKind | ArrayKind) -> Kind:
        if isinstance(kind, NumberKind):
            return _widened(_COUNTER + _LARGEST_STEP, kind)

        def rename(site: Hashable) -> Hashable:
            is_older = site in self._made_before or isinstance(site, Outside | _Earlier)
            return site if is_older else _Earlier(site)

        return replace(kind, storage=renamed(kind.storage, rename))


def _widened(tolerated: int, kind: NumberKind | ArrayKind) -> Kind:
    """An integer's range becomes one of a few, so that it soon stops growing."""
    if not (isinstance(kind, NumberKind) and kind.is_integer):
        return kind
    low = 0 if kind.low >= 0 else -_COUNTER if kind.low >= -tolerated else integers.LEAST
    return replace(kind, low=low, high=_COUNTER if kind.high <= tolerated else integers.MOST)
