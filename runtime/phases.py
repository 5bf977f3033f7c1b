"""A program, cut at each point where the data decide an extent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..core.guards import check_guards, measured
from ..core.index import Index, free_names
from .program import Command, Commit, Measure, Program, Region


@dataclass(frozen=True)
class Phase:
    """Steps whose every extent is known when the first of them starts."""

    opening: Measure | None
    """Nothing for the first phase, which the shapes of the inputs open."""
    steps: tuple[Command, ...]
    arena: int
    """The region of the memory that it adds. What earlier phases added stays where it is."""
    arena_bytes: Index
    outputs: tuple[int, ...]
    """Those whose shapes become known."""
    guards: tuple[Index, ...]
    """Those that can first be checked."""

    def bind(self, symbols: Mapping[str, int], sizes: Iterable[int]) -> dict[str, int]:
        """``symbols``, and the extents that the opening has read."""
        assert self.opening is not None
        symbols = {**symbols, **measured(self.opening.names, sizes, f"{self.opening.origin}: ")}
        check_guards(self.guards, symbols)
        return symbols


def phases_of(program: Program) -> list[Phase]:
    openings: list[Measure | None] = [None]
    steps: list[list[Command]] = [[]]
    measured_in: dict[str, int] = {}
    for command in program.steps:
        if isinstance(command, Measure):
            measured_in |= dict.fromkeys(command.names, len(openings))
            openings.append(command)
            steps.append([])
        else:
            steps[-1].append(command)
    if program.variables and Commit() not in steps[-1]:  # Then any step may write them.
        steps[-1].insert(0, Commit())

    def known_from(*extents: Index) -> int:
        return max((measured_in.get(name, 0) for name in free_names(*extents)), default=0)

    outputs: list[list[int]] = [[] for _ in openings]
    for number, spec in enumerate(program.signature.outputs):
        outputs[known_from(*spec.extents)].append(number)
    guards: list[list[Index]] = [[] for _ in openings]
    for guard in program.signature.guards:
        guards[known_from(guard)].append(guard)
    return [
        Phase(
            opening,
            tuple(steps[number]),
            opening.arena if opening else Region.ARENA,
            opening.arena_bytes if opening else program.arena_bytes,
            tuple(outputs[number]),
            tuple(guards[number]),
        )
        for number, opening in enumerate(openings)
    ]
