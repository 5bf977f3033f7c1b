"""A program's steps as the commands of an HLSL project's manifest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ..core.dtypes import bytes_of
from ..core.index import Atom, Index, is_nonnegative, sorted_terms, substitute, symbol
from ..runtime.copy_kernel import BLOCK_BYTES, COPY_KERNEL
from ..runtime.gpu.hlsl.interface import copy_shader
from ..runtime.gpu_kernel import STATUS_WORDS
from ..runtime.phases import Phase, phases_of
from ..runtime.program import (
    ALL_REDUCE,
    Branch,
    Break,
    Command,
    Commit,
    Launch,
    Loop,
    Place,
    Region,
    Slot,
)
from .project import Project

Json: TypeAlias = dict[str, Any]

COPY = "copy"
_WORD, _EXTENT_BYTES = 4, 8


def number(index: Index) -> Any:
    """An integer, a name, or a list of an operator and its operands."""

    def joined(operator: str, operands: list[Any]) -> Any:
        return [operator, *operands] if len(operands) > 1 else operands[0]

    def factor(atom: Atom) -> Any:
        return atom.text if atom.is_name else [atom.kind, *map(number, atom.args)]

    if isinstance(index, int):
        return index
    terms = [
        [*map(factor, x), *[scale] * (scale != 1 or not x)] for x, scale in sorted_terms(index)
    ]
    return joined("+", [joined("*", term) for term in terms])


class Commands:
    """Names that it makes up hold a space, which no symbolic dimension's does."""

    def __init__(self, project: Project, weights_start: int) -> None:
        self._project, self._program = project, project.program
        self._weights_start = weights_start
        self._slots: dict[int, Place] = {}
        self._first_output = Region.FIRST_ARGUMENT + len(self._program.signature.inputs)
        self.checks: list[str] = []
        """The origin of each dispatch that has a status."""

    def setup(self, initials: Mapping[str, int]) -> Iterator[Json]:
        """``initials`` says where in the weights a variable's first value is."""
        for x in self._program.variables:
            if x.name in initials:
                places = Place(Region.WEIGHTS, initials[x.name]), Place(Region.STATE, x.offset)
                yield _copy(*map(self.place, places), size=bytes_of(x.shape, x.dtype))
        yield from self._commands(self._program.setup)

    def run(self) -> Iterator[Json]:
        for phase in phases_of(self._program):
            yield from self._opening(phase)
            yield from self._commands(phase.steps)

    def place(self, place: Place) -> list[Any]:
        region, offset = self._resolved(place)
        start = self._weights_start if region == Region.WEIGHTS else 0
        return [self._buffer(region), number(start + offset)]

    def _resolved(self, place: Place) -> Place:
        region, offset = self._slots.get(place.region, Place(place.region))
        return Place(region, offset + place.offset)

    def _buffer(self, region: int) -> str:
        if region < Region.FIRST_ARGUMENT:
            return Region(region).name.lower()
        if region < self._first_output:
            return f"input {region - Region.FIRST_ARGUMENT}"
        is_output = region < self._first_output + len(self._program.signature.outputs)
        return f"output {region - self._first_output}" if is_output else f"arena {region}"

    def _opening(self, phase: Phase) -> Iterator[Json]:
        if measure := phase.opening:
            for position, name in enumerate(measure.names):
                region, offset = measure.source
                source = Place(region, offset + position * _EXTENT_BYTES)
                yield {"read": name, "from": self.place(source)}
                yield {"require": name, "message": f"{measure.origin}: a size is negative"}
        for guard in phase.guards:
            yield {"require": number(guard), "message": f"the model was compiled for {guard} >= 0"}
        yield {"allocate": self._buffer(phase.arena), "bytes": number(phase.arena_bytes)}
        for position in phase.outputs:
            spec = self._program.signature.outputs[position]
            too_small = f"the inputs are too small: output '{spec.name}' would have a negative size"
            for extent in (x for x in spec.extents if not is_nonnegative(x)):
                yield {"require": number(extent), "message": too_small}
            size = bytes_of(spec.extents, spec.dtype)
            yield {"allocate": self._buffer(self._first_output + position), "bytes": number(size)}

    def _commands(self, commands: Sequence[Command]) -> Iterator[Json]:
        for command in commands:
            match command:
                case Loop(counter, count, body):
                    limit = None if count is None else number(count)
                    inside = list(self._commands(body))
                    yield {"loop": f"counter {counter}", "count": limit, "body": inside}
                case Slot(region, source, counter, start, stride, slots, size):
                    name, position = f"slot {region}", start + stride * symbol(f"counter {counter}")
                    yield {"let": name, "value": ["mod", number(position), number(slots)]}
                    moved = Place(source.region, source.offset + symbol(name) * size)
                    self._slots[region] = self._resolved(moved)
                case Commit():
                    if self.checks:  # A host looks at the statuses before it reads anything.
                        yield {"read": "first status", "from": ["status", 0]}
                case Break(unless):
                    yield {"break_unless": self.place(unless)}
                case Branch(condition, then, otherwise):
                    sides = {"then": then, "else": otherwise}
                    inside = {side: list(self._commands(x)) for side, x in sides.items()}
                    yield {"if": self.place(condition), **inside}
                case _:
                    assert isinstance(command, tuple)
                    for launch in command:
                        yield from self._launch(launch)

    def _launch(self, launch: Launch) -> Iterator[Json]:
        places = list(map(self.place, launch.buffers))
        if launch.kernel == COPY_KERNEL:
            size, stride = launch.extents
            yield _copy(*places, size=size, period=0 if stride else BLOCK_BYTES)
        if launch.kernel in (COPY_KERNEL, ALL_REDUCE):
            return
        inputs, sizes, dtypes = self._project.operands[launch.kernel]
        given, afterwards = list(places), list[Json]()
        for position, (place, size) in enumerate(zip(launch.buffers, sizes, strict=True)):
            # A shader reads whole words, and a slice of narrow elements may start inside one.
            if self._resolved(place).offset % _WORD != 0:
                given[position] = aligned = [f"aligned {position}", 0]
                yield {"allocate": aligned[0], "bytes": number(size)}
                if position < inputs:
                    yield _copy(places[position], aligned, size=size)
                else:
                    afterwards.append(_copy(aligned, places[position], size=size))
        dispatch = self._dispatch(launch, given)
        if self._project.options.codegen_debug:
            dispatch["debug"] = [
                {"type": dtype.name, "shape": [number(size // dtype.itemsize)], "place": place}
                for place, size, dtype in list(zip(given, sizes, dtypes, strict=True))[inputs:]
            ]
        yield from (dispatch, *afterwards)

    def _dispatch(self, launch: Launch, places: list[Any]) -> Json:
        code = self._program.gpu_codes[launch.kernel]
        if code.kernel.checks_indices:
            places = [*places, ["status", len(self.checks) * STATUS_WORDS * _EXTENT_BYTES]]
            self.checks.append(launch.origin)
        return {
            "dispatch": self._project.kernel_names[launch.kernel],
            "origin": launch.origin,
            "blocks": number(code.kernel.grid[0]),
            "buffers": places,
            "extents": list(map(number, launch.extents)),
        }


def _copy(*places: list[Any], size: Index, period: int = 0) -> Json:
    return {
        "dispatch": COPY,
        "origin": "a fill" if period else "a copy",
        "blocks": number(substitute(copy_shader().grid[0], {"bytes": size})),
        "buffers": list(places),
        "extents": [number(size), period],
    }
