"""A compiled model, as its user sees it."""

from __future__ import annotations

import os
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..errors import InputError, LaminaError
from .backends import Backend, make_backend, why_not_runnable
from .dtypes import DType
from .index import evaluate
from .model_file import read_model, write_model
from .program import Program
from .reports import Profile, Stats
from .settings import RunSettings
from .signature import TensorSpec

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
T = TypeVar("T")

_REMEMBERED_SHAPES = 256
_VARIANTS = 8
_CONTIGUOUS_AND_ALIGNED = 0x101  # Of ndarray.flags.num.


class _Build:
    """One compilation of a model. A call holds on to it, so replacing it is safe at any time."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        self.program, self.settings = program, settings
        # A model for another machine can still be saved, so only running it fails.
        self._executor = None if why_not_runnable(program) else make_backend(program, settings)
        self.input_types = {spec.name: spec.dtype for spec in program.signature.inputs}
        self.calls: OrderedDict[Shapes, tuple[Backend, Any]] = OrderedDict()
        self.variants: OrderedDict[Shapes, Model] = OrderedDict()
        self.specialise: Callable[[Mapping[str, tuple[int, ...]]], Model] | None = None
        self.arena_bytes = evaluate(program.arena_bytes, defaultdict(lambda: 1))
        self.cache_hits = self.cache_misses = 0

    @property
    def executor(self) -> Backend:
        return self._executor or make_backend(self.program, self.settings)

    def serving(self, shapes: Shapes) -> tuple[_Build, dict[str, int]]:
        """This build or, where its assumptions fail, a variant; and the open dimensions in it."""
        signature = self.program.signature
        symbols = signature.bind_symbols(shapes)
        if (failure := signature.failed_guard(symbols)) is None:
            return self, symbols
        if self.specialise is None:
            raise InputError(failure)
        if (variant := self.variants.get(shapes)) is None:
            names = (spec.name for spec in signature.inputs)
            variant = self.specialise(dict(zip(names, shapes, strict=True)))
            _remember(self.variants, shapes, variant, _VARIANTS)
        return variant._build.serving(shapes)

    def prepare(self, shapes: Shapes) -> tuple[Backend, Any]:
        build, symbols = self.serving(shapes)
        call = build.executor.prepare(symbols)
        self.arena_bytes = call.arena_bytes
        if build is self:  # Otherwise the call would keep a variant, and its weights, alive.
            _remember(self.calls, shapes, (build.executor, call), _REMEMBERED_SHAPES)
        return build.executor, call


def _remember(table: OrderedDict[Shapes, T], shapes: Shapes, value: T, limit: int) -> None:
    table[shapes] = value
    if len(table) > limit:
        table.popitem(last=False)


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
        shapes = tuple([array.shape for array in inputs])
        executor, call = build.calls.get(shapes) or build.prepare(shapes)
        return executor.run(call, inputs)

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
        inputs = self._build.executor.convert(feeds)
        build, symbols = self._build.serving(tuple(array.shape for array in inputs))
        return Profile.of(build.executor.time_launches(symbols, inputs), symbols)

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
        specialise: Callable[[Mapping[str, tuple[int, ...]]], Model] | None = None,
        cache_hits: int = 0,
        cache_misses: int = 0,
    ) -> None:
        """Hands over what only the compiler can do or know."""
        self._recompile = recompile
        self._build.specialise = specialise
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
