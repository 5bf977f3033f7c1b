"""A compiled model, as its user sees it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.guards import Facts
from ..core.log import logger
from ..core.training import CACHED_TOKENS
from ..errors import LaminaError, UnsupportedError
from .formats.model_file import write_model
from .model_build import Build
from .program import Origin, Program
from .reports import Profile, Stats
from .settings import RunSettings
from .signature import TensorSpec
from .specialisations import NoSpecialisationError, Specialisations
from .state import Weights
from .tuning_window import WINDOW
from .written_inputs import destinations, own_destinations, returned, write_back

_CONTIGUOUS_AND_ALIGNED = 0x101  # Of ndarray.flags.num.


class Model:
    """A compiled model, from ``lamina.compile`` or ``lamina.load``. Threads may share it."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self._build = Build(program, settings)
        self._recompile: Callable[[Any], Model] | None = None

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(self._build.program.signature.inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        signature = self._build.program.signature
        return returned(signature, signature.outputs)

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
        outputs = self._run_if_ready(build, _in_order(feeds, build))
        if outputs is not None:
            return outputs
        inputs = build.executor.convert(feeds)
        return self._run(
            build, inputs, build.written and destinations(build.program.signature, feeds, inputs)
        )

    def _run_if_ready(self, build: Build, given: Sequence[Any]) -> list[Any] | None:
        """Nothing, if an input needs converting or may be at fault."""
        if not (inputs := _ready_inputs(given, build)):
            return None
        targets = build.written and own_destinations(build.written, given, inputs)
        return self._run(build, inputs, targets) if targets or not build.written else None

    def _run(self, build: Build, inputs: list[Any], targets: Mapping[int, Any]) -> list[Any]:
        tuner, action = WINDOW.tuner, Build.run_in_place if targets else Build.run
        outputs = build.serve(action, inputs) if tuner is None else tuner.run(self, inputs)
        WINDOW.update()
        return write_back(outputs, targets) if targets else outputs

    def _convert(self, feeds: Mapping[str, Any]) -> list[Any]:
        build = self._build
        return _ready_inputs(_in_order(feeds, build), build) or build.executor.convert(feeds)

    def _run_into(self, inputs: list[Any], outputs: Sequence[Any]) -> list[Any]:
        """``run``, on what ``_convert`` gave and into arrays that the caller has checked.

        On the CPU, ``None`` leaves an output to the model.
        """
        results = self._build.serve(partial(Build.run_into, outputs=outputs), inputs)
        WINDOW.update()
        return results

    def _evaluate(self, feeds: Mapping[str, Any]) -> list[Any]:
        """For the compiler's own calls, which are no steps and are never tuned."""
        outputs = self._build.serve(Build.run, self._build.executor.convert(feeds))
        return returned(self._build.program.signature, outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes inputs by position or by name, and gives one array, a tuple of them, or None."""
        build = self._build
        outputs = None if kwargs else self._run_if_ready(build, args)
        if outputs is None:
            outputs = self.run(build.program.signature.name_arguments(args, kwargs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def reset(self) -> None:
        """Gives every variable the value that it had when the model was compiled or loaded."""
        self._build.state.reset()

    def _forget_tokens(self) -> None:
        """Lets a tool repeat a call without ever filling the key-value cache."""
        if CACHED_TOKENS in (state := self._build.state).names:
            state.write(CACHED_TOKENS, state.zeros(CACHED_TOKENS))

    def profile(self, feeds: Mapping[str, Any]) -> Profile:
        """Runs the model several times, launch by launch, and gives each kernel's median time."""
        build = self._build
        return build.serve(Build.profile, build.executor.convert(feeds))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, which ``lamina.load`` opens without the compiler."""
        build = self._build
        program, signature = build.snapshot(), build.program.signature
        if build.origin and signature.has_specialisations:
            try:
                program = replace(program, origin=build.origin())
            except NoSpecialisationError as error:
                if signature.needs:
                    raise UnsupportedError(
                        f"{path}: cannot save it: it is compiled anew for {signature.needs}, "
                        f"and {error}"
                    ) from None
                if signature.guards:
                    logger.warning(
                        "%s: the saved model cannot compile specialisations: %s", path, error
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
        retune: Callable[[], Build | None] | None = None,
        origin: Callable[[], Origin] | None = None,
        cache_hits: int = 0,
        cache_misses: int = 0,
    ) -> None:
        """Hands over what only the compiler can do or know."""
        self._recompile, self._build.retune = recompile, retune
        if specialise:
            self._build.origin = origin
            owner = weakref.proxy(self._build)  # A cycle would keep the weights until a collection.
            self._build.specialisations = Specialisations(
                lambda f: owner.continued_by(specialise(f)._build)
            )
        self._build.cache_hits, self._build.cache_misses = cache_hits, cache_misses

    def __repr__(self) -> str:
        return f"Model(inputs={self.inputs}, outputs={self.outputs})"

    def __reduce__(self) -> Any:
        raise TypeError("a Model cannot be pickled or copied: use model.save and lamina.load")


def _in_order(feeds: Any, build: Build) -> Sequence[Any]:
    is_whole = type(feeds) is dict and len(feeds) == len(build.input_types)
    return list(map(feeds.get, build.input_types)) if is_whole else ()


def _ready_inputs(given: Sequence[Any], build: Build) -> list[np.ndarray] | None:
    """The inputs, if each is an array that needs no converting or a number of the very type."""
    if len(given) != len(build.input_types):
        return None
    inputs = list(given)
    for number, dtype in enumerate(build.input_types.values()):
        if (kind := type(x := given[number])) is np.ndarray:
            if x.dtype != dtype or x.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED:
                return None
        elif kind is dtype.type or kind in (int, float, bool):
            inputs[number] = x = np.array(x)
            if x.dtype != dtype:
                return None
        else:
            return None
    return inputs
