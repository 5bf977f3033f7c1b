"""Loops and conditionals, as the jumps that ``control.ll`` takes or as the steps that they run."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from ..core.index import Index, evaluate
from .program import Branch, Break, Command, Commit, Loop, Measure, Place, Slot, Step, walk

_ENDLESS = 2**63 - 1


class _Kind(IntEnum):
    JUMP = 0
    COUNT = 1
    TEST = 2
    SELECT = 3


@dataclass(frozen=True)
class Control:
    """``%Control`` in control.ll."""

    kind: _Kind
    arguments: tuple[Index, ...] = ()
    if_true: int = 1
    if_false: int = 1

    @property
    def words(self) -> tuple[Index, ...]:
        return (int(self.kind), self.if_true, self.if_false, *self.arguments)


COMMIT = Control(_Kind.JUMP)
"""It does nothing, but marks its place in a table."""


def flatten(commands: Sequence[Command]) -> list[Step | Control]:
    flat: list[Step | Control] = []
    breaks: list[tuple[int, Break]] = []
    for command in commands:
        match command:
            case Slot(region, source, counter, start, stride, slots, size):
                arguments = (*source, region, counter, start, stride, slots, size)
                flat.append(Control(_Kind.SELECT, arguments))
            case Loop(counter, count, body):
                inside, limit = flatten(body), _ENDLESS if count is None else count
                flat.append(Control(_Kind.COUNT, (counter, 0, limit), if_false=len(inside) + 2))
                flat += inside
                flat.append(Control(_Kind.COUNT, (counter, 1, limit), if_true=-len(inside)))
            case Branch(condition, then, otherwise):
                first, second = flatten(then), flatten(otherwise)
                flat += [Control(_Kind.TEST, condition, if_false=len(first) + 2), *first]
                flat += [Control(_Kind.JUMP, if_true=len(second) + 1), *second]
            case Commit():
                flat.append(COMMIT)
            case Break():
                breaks.append((len(flat), command))
                flat.append(())
            case _:
                assert isinstance(command, tuple), "each phase is flattened alone"
                flat.append(command)
    for at, command in breaks:  # These commands are a loop's body, and its last count follows.
        flat[at] = Control(_Kind.TEST, command.unless, if_false=len(flat) - at + 1)
    return flat


def needs_flags(commands: Sequence[Command]) -> bool:
    """Whether the data decide which steps run, or their extents."""
    return any(isinstance(command, Break | Branch | Measure) for command in walk(commands))


def unroll(
    commands: Sequence[Command],
    symbols: Mapping[str, int],
    is_set: Callable[[Place], bool],
    measure: Callable[[Place], None] | None = None,
) -> Iterator[Step | Commit]:
    """The steps of one call, for a device whose host launches each. No place is in a slot.

    ``is_set`` reads a bool that the steps so far have written. ``measure`` takes the source of
    each ``Measure`` in turn, and adds its extents to ``symbols``.
    """
    return _Unroller(symbols, is_set, measure, {}, {}).steps(commands)


class _Unroller(NamedTuple):
    symbols: Mapping[str, int]
    is_set: Callable[[Place], bool]
    measure: Callable[[Place], None] | None
    counters: dict[int, int]
    slots: dict[int, Place]

    def resolve(self, place: Place) -> Place:
        region, offset = self.slots.get(place.region, Place(place.region))
        return Place(region, evaluate(offset + place.offset, self.symbols))

    def steps(self, commands: Sequence[Command]) -> Generator[Step | Commit, None, bool]:
        """Returns whether it reached the end, and not a break."""
        for command in commands:
            match command:
                case Slot(region, source, counter, start, stride, slots, size):
                    position = evaluate(start, self.symbols) + stride * self.counters[counter]
                    slot = position % max(evaluate(slots, self.symbols), 1)
                    moved = Place(source.region, source.offset + slot * size)
                    self.slots[region] = self.resolve(moved)
                case Loop(counter, count, body):
                    limit = _ENDLESS if count is None else evaluate(count, self.symbols)
                    self.counters[counter] = 0
                    while self.counters[counter] < limit and (yield from self.steps(body)):
                        self.counters[counter] += 1
                case Branch(condition, then, otherwise):
                    holds = self.is_set(self.resolve(condition))
                    yield from self.steps(then if holds else otherwise)
                case Break(unless):
                    if not self.is_set(self.resolve(unless)):
                        return False
                case Commit():
                    yield command
                case Measure(source=source):
                    assert self.measure is not None
                    self.measure(self.resolve(source))
                case _:
                    yield tuple(
                        replace(launch, buffers=tuple(map(self.resolve, launch.buffers)))
                        for launch in command
                    )
        return True
