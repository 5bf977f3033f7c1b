"""A compiled model, as its user sees it."""

from __future__ import annotations

import os
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..errors import LaminaError
from .backends import Backend, make_backend, why_not_runnable
from .dtypes import DType
from .guards import BrokenGuardError, Facts
from .index import evaluate
from .model_file import read_model, write_model
from .program import Program
from .reports import Profile, Stats
from .settings import RunSettings
from .signature import TensorSpec
from .variants import Variants

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
T = TypeVar("T")

_REMEMBERED_SHAPES = 256
_CONTIGUOUS_AND_ALIGNED = 0x101  # Of ndarray.flags.num.


class _Build:
    """One compilation of a model. A call holds on to it, so replacing it is safe at any time."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self.program, self.settings = program, settings
        # A model for another machine can still be saved, so only running it fails.
        self._executor = None if why_not_runnable(program) else make_backend(program, settings)
        self.input_types = {spec.name: spec.dtype for spec in program.signature.inputs}
        self.calls: OrderedDict[Shapes, tuple[Backend, Any]] = OrderedDict()
        self.variants: Variants[_Build] | None = None
        self.arena_bytes = evaluate(program.arena_bytes, defaultdict(lambda: 1))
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
        return executor.run(call, inputs)

    def profile(self, inputs: list[Any]) -> Profile:
        symbols = self.symbols(tuple(array.shape for array in inputs))
        return Profile.of(self.executor.time_launches(symbols, inputs), symbols)

    def serve(self, action: Callable[[_Build, list[Any]], T], inputs: list[Any]) -> T:
        """``action`` on this build or, where its assumptions fail, on a variant."""
        try:
            return action(self, inputs)
        except BrokenGuardError as error:
            if self.variants is None:
                raise
            failure = error.with_traceback(None)
        named = dict(zip(self.input_types, inputs, strict=True))
        return self.variants.serve(failure, named, lambda variant: action(variant, inputs))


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
        return build.serve(_Build.run, inputs)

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
        write_model(Path(path), self._build.program, self._build.settings)

    def set_jit_config(self, config: Any) -> None:
        """Compiles the model again with a ``JitConfig``. If that fails, nothing changes."""
        if self._recompile is None:
            raise LaminaError(
                "a loaded model holds only native code: to change its JitConfig, compile its source"
            )
        self._build = self._recompile(config)._build

    def _attach(
        self,
        recompile: Callable[[Any], Model] | None,
        *,
        specialise: Callable[[Facts], Model] | None = None,
        cache_hits: int = 0,
        cache_misses: int = 0,
    ) -> None:
        """Hands over what only the compiler can do or know."""
        self._recompile = recompile
        if specialise:
            self._build.variants = Variants(lambda facts: specialise(facts)._build)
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


def load(
    path: str | os.PathLike[str],
    *,
    exc_mode: str | None = None,
    numa_node_num: int | None = None,
    thread_num_per_node: int | None = None,
    use_default_stream: bool | None = None,
    cuda_init_stream: str | None = None,
) -> Model:
    """Opens what ``Model.save`` wrote. The file holds native code, so load only what you trust.

    The keywords replace the settings that the model was saved with.
    """
    program, settings = read_model(Path(path))
    given = {
        "exc_mode": exc_mode,
        "numa_node_num": numa_node_num,
        "thread_num_per_node": thread_num_per_node,
        "use_default_stream": use_default_stream,
        "cuda_init_stream": cuda_init_stream,
    }
    return Model(program, replace(settings, **{k: v for k, v in given.items() if v is not None}))
