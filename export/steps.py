"""A program's commands as the statements of a C function, in the words of program.h."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..core.index import Index, free_names, minimum, product
from ..runtime.copy_kernel import BLOCK_BYTES, COPY_KERNEL
from ..runtime.phases import Phase, phases_of
from ..runtime.program import (
    ALL_REDUCE,
    Branch,
    Break,
    Command,
    Commit,
    Launch,
    Loop,
    Measure,
    Place,
    Region,
    Slot,
    walk,
)
from . import c_syntax as c
from .project import Project

Lines = Iterator[str]

_EXTENT_BYTES = 8


def indented(lines: Iterable[str]) -> Lines:
    return (f"  {line}" for line in lines)


def checks(guards: Iterable[Index], sizes: Iterable[Index]) -> Lines:
    """Returns from the function unless the dimensions suit the code."""
    if not isinstance(bound := sum(map(c.magnitude, dict.fromkeys(sizes))), int):
        yield f"require_addressable({c.expression(bound, '.0')});"
    for guard in guards:
        names = sorted(free_names(guard))
        values = ", ".join(f"{name} = %lld" for name in names)
        message = c.string(f"the model was compiled for {guard} >= 0, got {values}")
        arguments = "".join(f", (long long){c.dimension(name)}" for name in names)
        yield f"if (!failed() && {c.expression(guard)} < 0)"
        yield f"  fail(BAD_INPUT, {message}{arguments});"
    yield "if (failed()) return;"


class Statements:
    def __init__(self, project: Project) -> None:
        self._project, self._program = project, project.program
        self._slots = {x.region for x in walk(self._program.steps) if isinstance(x, Slot)}
        self.checks = 0
        """How many launches so far can report an index."""
        self._loop_check = 0
        """The one that all loop kernels share."""

    def setup(self) -> Lines:
        return self._commands(self._program.setup)

    def run(self) -> Lines:
        for command in walk(self._program.steps):
            if isinstance(command, Loop):
                yield f"int64_t counter_{command.counter} = 0;"
            elif isinstance(command, Slot):
                yield f"Span slot_{command.region} = {{0, 0, 0}};"
        for phase in phases_of(self._program):
            yield from self._phase(phase)

    def _phase(self, phase: Phase) -> Lines:
        specs = {number: self._program.signature.outputs[number] for number in phase.outputs}
        if phase.opening:
            yield from self._measure(phase.opening)
            sizes = [phase.arena_bytes, *(product(spec.extents) for spec in specs.values())]
            yield from checks(phase.guards, sizes)
        arena, size = self._region(phase.arena), c.expression(phase.arena_bytes)
        yield f"reserve_arena(call, {arena}, {size});"
        for number, spec in specs.items():
            shape = ", ".join(map(c.expression, spec.extents)) or 0
            yield f"place_output(call, {number}, SHAPE({shape}));"
        yield from self._commands(phase.steps)

    def _measure(self, measure: Measure) -> Lines:
        region, offset = measure.source
        for number, name in enumerate(measure.names):
            span = self._span(Place(region, offset + number * _EXTENT_BYTES), _EXTENT_BYTES)
            yield f"DIMENSION({c.dimension(name)},"
            yield f"          read_extent(call, SPAN({span}), {c.string(measure.origin)}));"

    def _commands(self, commands: Sequence[Command]) -> Lines:
        for command in commands:
            match command:
                case Loop(counter, limit, body):
                    name = f"counter_{counter}"
                    below = "" if limit is None else f" && {name} < {c.expression(limit)}"
                    yield f"for ({name} = 0; !failed(){below}; {name}++) {{"
                    yield from indented(self._commands(body))
                    yield "}"
                case Slot(region, source, counter, start, stride, slots, size):
                    position = f"{c.expression(start)} + {stride} * counter_{counter}"
                    yield f"slot_{region} = SPAN({self._span(source, size)});"
                    yield (
                        f"slot_{region}.offset += "
                        f"mod({position}, {c.expression(slots)}) * slot_{region}.bytes;"
                    )
                case Commit():
                    yield "commit(call);"
                case Break(unless):
                    yield f"if (!read_flag(call, SPAN({self._span(unless, 1)}))) break;"
                case Branch(condition, then, otherwise):
                    yield f"if (read_flag(call, SPAN({self._span(condition, 1)}))) {{"
                    yield from indented(self._commands(then))
                    yield "} else {"
                    yield from indented(self._commands(otherwise))
                    yield "}"
                case _:
                    assert isinstance(command, tuple)
                    for position, launch in enumerate(command):
                        yield from self._launch(launch, is_beside_last=position > 0)

    def _launch(self, launch: Launch, *, is_beside_last: bool) -> Lines:
        if launch.kernel == ALL_REDUCE:
            elements, item_bytes = launch.extents
            span = self._span(launch.buffers[0], elements * item_bytes)
            yield f"average_over_ranks(call, SPAN({span}), FLOAT{item_bytes * 8});"
            return
        if launch.kernel == COPY_KERNEL:
            size, stride = launch.extents
            name, origin = "copy", "a copy" if stride else "a fill"
            sizes = (size if stride else minimum(size, BLOCK_BYTES), size)
        else:
            name, origin = self._project.kernel_names[launch.kernel], launch.origin
            sizes = self._project.operands[launch.kernel].sizes
        is_on_host = self._program.target.device == "cpu"
        fields = _cpu_fields(launch) if is_on_host else self._gpu_fields(launch)
        if is_beside_last and is_on_host:
            fields.append(".beside_last = true")
        if launch.forks:
            fields.append(".forks = true")
        if launch.extents:
            fields.append(f"EXTENTS({', '.join(map(c.expression, launch.extents))})")
        spans = (f"{{{self._span(*buffer)}}}" for buffer in zip(launch.buffers, sizes, strict=True))
        yield f"LAUNCH({name}, {c.string(origin)},"
        yield f"       {', '.join(fields)},"
        yield f"       BUFFERS({', '.join(spans)}));"

    def _gpu_fields(self, launch: Launch) -> list[str]:
        fields = [f".gpu = {launch.device}", f".stream = {launch.stream}"]
        if not (code := self._program.gpu_codes.get(launch.kernel)):
            return fields
        fields.append(f".grid = {c.braced(map(c.expression, code.kernel.grid))}")
        if code.kernel.shared_bytes:
            fields.append(f".shared_bytes = {c.expression(code.kernel.shared_bytes)}")
        if code.kernel.is_loop_kernel and self._loop_check:
            fields.append(f".check = {self._loop_check}")
        elif code.kernel.checks_indices:
            self.checks += 1
            self._loop_check = self.checks if code.kernel.is_loop_kernel else self._loop_check
            fields.append(f".check = {self.checks}")
        return fields

    def _span(self, place: Place, size: Index) -> str:
        region, offset = self._region(place.region), c.expression(place.offset)
        if place.region in self._slots:
            slot = f"slot_{place.region}"
            region, offset = f"{slot}.region", f"{slot}.offset + {offset}".removesuffix(" + 0")
        return f"{region}, {offset}, {c.expression(size)}"

    def _region(self, region: int) -> str:
        inputs, outputs = self._program.signature.inputs, self._program.signature.outputs
        if (argument := region - Region.FIRST_ARGUMENT) < 0:
            return Region(region).name
        if argument < len(inputs):
            return f"INPUT({argument})"
        is_output = argument < len(inputs) + len(outputs)
        return f"OUTPUT({argument - len(inputs)})" if is_output else str(region)


def _cpu_fields(launch: Launch) -> list[str]:
    scratch = [f".scratch_bytes = {c.expression(launch.scratch_bytes)}"]
    return [f".tasks = {c.expression(launch.tasks)}", *(scratch if launch.scratch_bytes else [])]
