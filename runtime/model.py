"""A compiled model, as its user sees it."""

from __future__ import annotations

import os
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..errors import LaminaError, UnsupportedError
from .backends import Backend, make_backend, why_not_runnable
from .dtypes import DType
from .guards import BrokenGuardError, Facts
from .index import evaluate
from .model_file import write_model
from .program import ALL_REDUCE, Origin, Program, Step, map_steps
from .reports import Profile, Stats
from .settings import RunSettings
from .signature import TensorSpec
from .state import State, Weights, without_values
from .variants import Variants
from .window import WINDOW

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
T = TypeVar("T")

_REMEMBERED_SHAPES = 256
_CONTIGUOUS_AND_ALIGNED = 0x101  # Of ndarray.flags.num.


class _Build:
    """One compilation of a model. A call holds on to it, so replacing it is safe at any time."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self.state = State(program.variables, is_replica=program.communicates)
        program = replace(program, variables=without_values(program.variables))
        self.program, self.settings = program, settings
        # A model for another machine can still be saved, so only running it fails.
        self._executor = None if why_not_runnable(program) else make_backend(program, settings)
        self.input_types = {spec.name: spec.dtype for spec in program.signature.inputs}
        self.calls: OrderedDict[Shapes, tuple[Backend, Any]] = OrderedDict()
        self.variants: Variants[_Build] | None = None
        self.arena_bytes = evaluate(program.arena_bytes, defaultdict(lambda: 1))
        self.retune: Callable[[], Model | None] | None = None
        """Measures the choices that precede kernels, and compiles again if one has changed."""
        self.origin: Callable[[], Origin | None] | None = None
        self.cache_hits = self.cache_misses = 0

    @property
    def executor(self) -> Backend:
        return self._executor or make_backend(self.program, self.settings)

    def symbols(self, shapes: Shapes) -> dict[str, int]:
        signature = self.program.signature
        symbols = signature.bind_symbols(shapes)
        signature.check(symbols)
        return symbols

    def prepare(self, shapes: Shapes) -> tuple[Backend, Any]:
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

    def run_into(self, inputs: list[Any], outputs: Sequence[Any]) -> None:
        """For a model that has no state and measures no extents."""
        shapes = tuple([array.shape for array in inputs])
        executor, call = self.calls.get(shapes) or self.prepare(shapes)
        executor.run(call, inputs, into=outputs)

    def execute(self, executor: Backend, call: Any, inputs: list[Any]) -> list[Any]:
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

    def _rehearsal(self, program: Program) -> Backend:
        """An executor that works on a copy of the variables, and without the other ranks."""

        def alone(step: Step) -> list[Step]:
            kept = tuple(launch for launch in step if launch.kernel != ALL_REDUCE)
            return [kept] if kept else []

        steps = map_steps(program.steps, alone)
        executor = make_backend(replace(program, steps=steps), self.settings)
        if store := executor.store:
            for variable in store.variables:
                store.write(variable, variable.held(self.state.read(variable.name)))
        return executor

    def continued_by(self, other: _Build) -> _Build:
        """Makes ``other``, a new compilation of the same model, share this one's variables."""
        other.state = self.state.adopt(other.state)
        return other

    def snapshot(self) -> Program:
        """The program, with the present values of its variables as their first."""
        return replace(self.tuned(), variables=self.state.current(self.program.variables))

    def serve(self, action: Callable[[_Build, list[Any]], T], inputs: list[Any]) -> T:
        """``action`` on this build or, where its assumptions fail, on a variant."""
        try:
            return action(self, inputs)
        except BrokenGuardError as error:
            if self.variants is None:
                raise
            failure = error.with_traceback(None)
        named = dict(zip(self.input_types, inputs, strict=True))
        return self.variants.serve(failure, named, lambda x: action(x, x.executor.convert(named)))


class Model:
    """A compiled model, from ``lamina.compile`` or ``lamina.load``. Threads may share it."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self._build = _Build(program, settings)
        self._recompile: Callable[[Any], Model] | None = None

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(self._build.program.signature.inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(self._build.program.signature.outputs)

    @property
    def weights(self) -> Weights:
        """What the model updates as it runs, by name. Reading one copies it; assigning sets it."""
        return Weights(self._build.state)

    @property
    def stats(self) -> Stats:
        build, kernels = self._build, self._build.program.kernels
        return Stats(
            launches=len(build.program.launches),
            kernels=len(kernels),
            library_kernels=sum(kernel.is_hand_written for kernel in kernels.values()),
            arena_bytes=build.arena_bytes,
            cache_hits=build.cache_hits,
            cache_misses=build.cache_misses,
        )

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """The outputs, in the model's order. They belong to the caller.

        They are NumPy arrays, but a GPU model leaves them on the GPU if any input is there.
        """
        build = self._build
        inputs = _ready_inputs(feeds, build.input_types) or build.executor.convert(feeds)
        tuner = WINDOW.tuner
        outputs = build.serve(_Build.run, inputs) if tuner is None else tuner.run(self, inputs)
        WINDOW.update()
        return outputs

    def _convert(self, feeds: Mapping[str, Any]) -> list[Any]:
        return _ready_inputs(feeds, self._build.input_types) or self._build.executor.convert(feeds)

    def _run_into(self, inputs: list[Any], outputs: Sequence[Any]) -> None:
        """``run``, on what ``_convert`` gave and into arrays that ``BuiltKernel`` has checked."""
        self._build.serve(partial(_Build.run_into, outputs=outputs), inputs)
        WINDOW.update()

    def _evaluate(self, feeds: Mapping[str, Any]) -> list[Any]:
        """For the compiler's own calls, which are no steps and are never tuned."""
        return self._build.serve(_Build.run, self._build.executor.convert(feeds))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes inputs by position or by name, and gives one array or a tuple of them."""
        build = self._build
        if kwargs or len(args) > len(build.input_types):
            feeds = build.program.signature.name_arguments(args, kwargs)
        else:
            feeds = dict(zip(build.input_types, args, strict=False))
        outputs = self.run(feeds)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def profile(self, feeds: Mapping[str, Any]) -> Profile:
        """Runs the model several times, launch by launch, and gives each kernel's median time."""
        build = self._build
        return build.serve(_Build.profile, build.executor.convert(feeds))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, which ``lamina.load`` opens without the compiler."""
        build = self._build
        program, signature = build.snapshot(), build.program.signature
        if build.origin and (signature.guards or signature.needs):
            program = replace(program, origin=build.origin())
            if signature.needs and program.origin is None:
                raise UnsupportedError(
                    f"{path}: cannot save it: it is compiled anew for {signature.needs}, "
                    "from a source or with passes that cannot be saved"
                )
        write_model(Path(path), program, build.settings)

    def set_jit_config(self, config: Any) -> None:
        """Compiles the model again with a ``JitConfig``. If that fails, nothing changes."""
        if self._recompile is None:
            raise LaminaError(
                "a loaded model holds only native code: to change its JitConfig, compile its source"
            )
        self._build = self._build.continued_by(self._recompile(config)._build)

    def _attach(
        self,
        recompile: Callable[[Any], Model] | None,
        *,
        specialise: Callable[[Facts], Model] | None = None,
        retune: Callable[[], Model | None] | None = None,
        origin: Callable[[], Origin | None] | None = None,
        cache_hits: int = 0,
        cache_misses: int = 0,
    ) -> None:
        """Hands over what only the compiler can do or know."""
        self._recompile, self._build.retune = recompile, retune
        if specialise:
            self._build.origin = origin
            owner = weakref.proxy(self._build)  # A cycle would keep the weights until a collection.
            self._build.variants = Variants(lambda f: owner.continued_by(specialise(f)._build))
        self._build.cache_hits, self._build.cache_misses = cache_hits, cache_misses

    def __repr__(self) -> str:
        return f"Model(inputs={self.inputs}, outputs={self.outputs})"

    def __reduce__(self) -> Any:
        raise TypeError("a Model cannot be pickled or copied: use model.save and lamina.load")


def _ready_inputs(feeds: Any, types: dict[str, DType]) -> list[np.ndarray] | None:
    """The inputs in order, if none of them needs converting."""
    if type(feeds) is not dict or len(feeds) != len(types):
        return None
    inputs = []
    for name, dtype in types.items():
        array = feeds.get(name)
        if (
            type(array) is not np.ndarray
            or array.dtype != dtype
            or array.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED
        ):
            return None
        inputs.append(array)
    return inputs
