"""Runs compiled kernels outside any model, to check them or to time them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.dtypes import bytes_of
from ..core.index import Index, evaluate
from ..core.targets import Target
from .copy_kernel import COPY_KERNEL, copy_kernel, copy_launch
from .executors import make_executor
from .kernel import KernelCode
from .launches import launch_of
from .program import Launch, Place, Program, Region
from .settings import RunSettings
from .signature import Signature, TensorSpec
from .system.memory import Memory

_POISON = 0x7F
"""Every byte of an output before its kernel runs: a huge number or a NaN."""


def buffer(number: int, offset: int = 0) -> Place:
    """A place in one of the arrays that a runner is given."""
    return Place(Region.FIRST_ARGUMENT + number, offset)


class KernelRunner:
    """A list of launches on the caller's arrays, for one set of symbolic dimensions."""

    def __init__(
        self, target: Target, symbols: Mapping[str, int], settings: RunSettings | None = None
    ) -> None:
        self._target, self._symbols, self._settings = target, symbols, settings or RunSettings()
        self._kernels = {COPY_KERNEL: copy_kernel(target)}
        self._launches: list[Launch] = []
        self._arena_bytes = 0
        self._executor: Any = None

    def launch(
        self,
        name: str,
        code: KernelCode,
        places: Sequence[Place],
        inputs: int,
        sizes: Sequence[Index],
    ) -> None:
        """Adds a launch that reads the first ``inputs`` of the places, and writes the others."""
        self._kernels[name], launch = launch_of(name, code, tuple(places), inputs, sizes)
        self._launches.append(launch)

    def flush_caches(self, size: int) -> None:
        """Adds a copy that touches so many bytes of its own."""
        half, self._arena_bytes = size // 2, size
        self._launches.append(copy_launch(Place(Region.ARENA), Place(Region.ARENA, half), half))

    def outputs(
        self, name: str, code: KernelCode, inputs: Sequence[np.ndarray], specs: Sequence[TensorSpec]
    ) -> list[np.ndarray]:
        """What one launch writes. An element that it forgets does not pass for right."""
        sizes = [evaluate(bytes_of(x.extents, x.dtype), self._symbols) for x in specs]
        poison, first = np.full(max(sizes, default=0), _POISON, np.uint8), len(inputs) + 1
        results = [buffer(first + n) for n in range(len(specs))]
        self._launches += map(partial(copy_launch, buffer(len(inputs))), results, sizes)
        places = [*map(buffer, range(len(inputs))), *results]
        self.launch(name, code, places, len(inputs), [*(x.nbytes for x in inputs), *sizes])
        return self.run([*inputs, poison], specs)

    def run(self, arrays: Sequence[np.ndarray], outputs: Sequence[TensorSpec] = ()) -> list[Any]:
        """Later calls must give arrays like the first's."""
        self._load(arrays, outputs)
        return self._executor.run(self._call, list(arrays))

    def seconds(self, arrays: Sequence[np.ndarray]) -> list[float]:
        """Each launch's median over several runs."""
        self._load(arrays)
        return [seconds for _, seconds in self._executor.time_launches(self._symbols, list(arrays))]

    def device_seconds(self, arrays: Sequence[np.ndarray]) -> float:
        """The last launch's time in one run, by the GPU's own clock."""
        self._load(arrays)
        self._executor.run(self._call, list(arrays), timings := [])
        return timings[-1][1] if timings else 0.0

    def _load(self, arrays: Sequence[np.ndarray], outputs: Sequence[TensorSpec] = ()) -> None:
        if self._executor is None:
            inputs = tuple(TensorSpec(str(n), x.shape, x.dtype) for n, x in enumerate(arrays))
            signature, steps = Signature(inputs, tuple(outputs)), tuple(zip(self._launches))
            program = Program(
                self._target, signature, self._kernels, Memory(0), steps, self._arena_bytes
            )
            self._executor = make_executor(program, self._settings)
            self._call = self._executor.prepare(self._symbols)
