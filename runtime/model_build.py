"""One compilation of a model: its executor, its state, and what it has prepared for each shape."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from ..core.guards import BrokenGuardError
from ..core.index import evaluate
from .executors import Executor, make_executor, why_not_runnable
from .program import ALL_REDUCE, Origin, Program, Step, map_steps
from .reports import Profile
from .settings import RunSettings
from .specialisations import Specialisations
from .state import State, without_values
from .tuning_window import WINDOW
from .written_inputs import aliases, written_inputs

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
T = TypeVar("T")

_REMEMBERED_SHAPES = 256


class Build:
    """A call holds on to it, so a model may replace it at any time."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self.state = State(program.variables, is_replica=program.communicates)
        program = replace(program, variables=without_values(program.variables))
        self.program, self.settings = program, settings
        # A model for another machine can still be saved, so only running it fails.
        is_foreign = why_not_runnable(program.target, program.devices)
        self._executor = None if is_foreign else make_executor(program, settings)
        self.input_types = {spec.name: spec.dtype for spec in program.signature.inputs}
        self.written = written_inputs(program.signature)
        self.aliases = aliases(program)
        self.calls: OrderedDict[Shapes, tuple[Executor, Any]] = OrderedDict()
        self.specialisations: Specialisations[Build] | None = None
        self.arena_bytes = evaluate(program.arena_bytes, defaultdict(lambda: 1))
        self.retune: Callable[[], Build | None] | None = None
        """Measures the choices that precede kernels, and compiles again if one has changed."""
        self.origin: Callable[[], Origin] | None = None
        self.cache_hits = self.cache_misses = 0

    @property
    def executor(self) -> Executor:
        return self._executor or make_executor(self.program, self.settings)

    def symbols(self, shapes: Shapes) -> dict[str, int]:
        signature = self.program.signature
        symbols = signature.bind_symbols(shapes)
        signature.check(symbols)
        return symbols

    def prepare(self, shapes: Shapes) -> tuple[Executor, Any]:
        executor = self.executor
        call = executor.prepare(self.symbols(shapes))
        self.arena_bytes = call.arena_bytes
        self.calls[shapes] = executor, call
        if len(self.calls) > _REMEMBERED_SHAPES:
            self.calls.popitem(last=False)
        return executor, call

    def run(self, inputs: list[Any]) -> list[Any]:
        shapes = tuple([array.shape for array in inputs])
        executor, call = self.calls.get(shapes) or self.prepare(shapes)
        return self.execute(executor, call, inputs)

    def run_in_place(self, inputs: list[Any]) -> list[Any]:
        """``run``, where an input that the model writes may be overwritten."""
        if not self.aliases:
            return self.run(inputs)
        shapes = tuple([array.shape for array in inputs])
        executor, call = self.calls.get(shapes) or self.prepare(shapes)
        into: list[Any] = [None] * len(self.program.signature.outputs)
        for output, source in self.aliases.items():
            into[output] = inputs[source]
        if executor.store is None:
            return executor.run(call, inputs, into=into)
        with self.state.lent_to(executor.store):
            return executor.run(call, inputs, into=into)

    def run_into(self, inputs: list[Any], outputs: Sequence[Any]) -> list[Any]:
        """For a model that has no state and measures no extents."""
        shapes = tuple([array.shape for array in inputs])
        executor, call = self.calls.get(shapes) or self.prepare(shapes)
        return executor.run(call, inputs, into=outputs)

    def execute(self, executor: Executor, call: Any, inputs: list[Any]) -> list[Any]:
        if executor.store is None:
            return executor.run(call, inputs)
        with self.state.lent_to(executor.store):
            return executor.run(call, inputs)

    def profile(self, inputs: list[Any]) -> Profile:
        symbols = self.symbols(tuple(array.shape for array in inputs))
        has_effects = self.program.variables or self.program.communicates
        program, executor = self.tuned(inputs), self.executor
        if has_effects:
            executor = self._rehearsal(program)
        elif program is not self.program:
            executor = executor.revised(program)
        return Profile.of(executor.time_launches(symbols, inputs), symbols)

    def tuned(self, inputs: list[Any] | None = None) -> Program:
        """With what ``lamina.autotune`` has swapped in for these inputs, or else for any."""
        return tuner.program_of(self, inputs) if (tuner := WINDOW.tuner) else self.program

    def _rehearsal(self, program: Program) -> Executor:
        """An executor that works on a copy of the variables, and without the other ranks."""

        def alone(step: Step) -> list[Step]:
            kept = tuple(launch for launch in step if launch.kernel != ALL_REDUCE)
            return [kept] if kept else []

        steps = map_steps(program.steps, alone)
        executor = make_executor(replace(program, steps=steps), self.settings)
        if store := executor.store:
            for variable in store.variables:
                store.write(variable, variable.held(self.state.read(variable.name)))
        return executor

    def continued_by(self, other: Build) -> Build:
        """Makes ``other``, a new compilation of the same model, share this one's variables."""
        other.state = self.state.adopt(other.state)
        return other

    def snapshot(self) -> Program:
        """The program, with the present values of its variables as their first."""
        return replace(self.tuned(), variables=self.state.current(self.program.variables))

    def serve(self, action: Callable[[Build, list[Any]], T], inputs: list[Any]) -> T:
        """``action`` on this build or, where its assumptions fail, on a specialisation."""
        try:
            return action(self, inputs)
        except BrokenGuardError as error:
            if self.specialisations is None:
                raise
            failure = error.with_traceback(None)
        named = dict(zip(self.input_types, inputs, strict=True))
        return self.specialisations.serve(
            failure, named, lambda x: action(x, x.executor.convert(named))
        )
