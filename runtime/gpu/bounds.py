"""Finds the measured extents of which a call's launches need only an upper bound."""

from __future__ import annotations

from collections.abc import Mapping

from ...core.index import Atom, Index, free_names, is_nonnegative, substitute, symbol, terms_of
from ...core.shapes import next_power_of_two
from ..program import Commit, Launch, Loop, Measure, Program, Slot

LEAST_BOUND = 256
"""Idle blocks for so many keys cost less than building more graphs would."""


def bound_of(extent: int) -> int:
    return next_power_of_two(max(extent, LEAST_BOUND))


def bounded_names(program: Program, symbols: Mapping[str, int]) -> frozenset[str]:
    """Every kernel that uses one loads it from memory, and no size or grid shrinks as it grows.

    ``symbols`` are those of the inputs, which rule out some of the launches.
    """
    exact: list[Index] = [x for spec in program.signature.outputs for x in spec.extents]
    growing: set[Index] = set()
    launches: dict[str, Launch] = {}
    pending = list(program.steps)
    while pending:
        match command := pending.pop():
            case Loop(count=count, body=body):
                exact.append(count or 0)
                pending += body if count is None or substitute(count, symbols) != 0 else ()
            case Slot(source=source, start=start, slots=slots, slot_bytes=size):
                exact += source.offset, start, slots, size
            case Measure(arena_bytes=size):
                growing.add(size)
            case Commit():
                pass
            case _:
                assert isinstance(command, tuple), "no flag decides what runs"
                growing.update(place.offset for launch in command for place in launch.buffers)
                for launch in command:
                    if launch.kernel in program.gpu_codes:
                        launches[launch.kernel] = launch
                    else:
                        exact += launch.extents
    loaded: set[str] = set()
    for name, launch in launches.items():
        code = program.gpu_codes[name]
        loaded.update(own := code.kernel.loaded_extents)
        sizes = (*launch.extents, *code.kernel.grid, *code.buffer_bytes)
        exact += code.kernel.shared_bytes, *map(symbol, free_names(*sizes).difference(own))
        growing.update(sizes)
    names, known = loaded - free_names(*exact), [substitute(x, symbols) for x in growing]
    return frozenset(name for name in names if all(never_falls(x, name) for x in known))


def never_falls(index: Index, name: str) -> bool:
    def of_atom(atom: Atom) -> bool:
        if atom.is_name or name not in free_names(atom.expr):
            return True
        if atom.kind == "floordiv":
            return name not in free_names(atom.args[1]) and never_falls(atom.args[0], name)
        return atom.kind in ("min", "max") and all(never_falls(x, name) for x in atom.args)

    return all(
        factor > 0
        and all(map(of_atom, atoms))
        and (len(atoms) == 1 or all(is_nonnegative(x.expr) for x in atoms))
        for atoms, factor in terms_of(index).items()
        if name in free_names(*(x.expr for x in atoms))
    )
