"""Runs one kernel's candidates alone, to check their outputs and to time them."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.accuracy import agree
from ..core.dtypes import DType, bytes_of
from ..core.shapes import concrete
from ..errors import InputError
from ..runtime.copy_kernel import COPY_KERNEL, copy_kernel, copy_launch
from ..runtime.executors import make_executor
from ..runtime.launches import launch_of
from ..runtime.program import Kernel, Launch, Place, Program, Region
from ..runtime.signature import Signature, TensorSpec
from ..runtime.system.memory import ALIGNMENT, Memory
from .data import RotatingBuffers, made_up
from .machine import Machine
from .spaces import Code
from .workload import Workload

SAMPLE_SECONDS = 5e-4
"""Launches are repeated for about this long, beside which the call from Python is short."""
MOST_REPEATS = 128
LARGEST_CACHE = 96 << 20

_BYTE = np.dtype(np.uint8)
_FIRST = int(Region.FIRST_ARGUMENT)
_POISON = 0x7F
"""Every byte of an output before a check: a huge number or a NaN."""


class MeasureContext:
    """One machine, and the memory that its benchmarks share."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._buffers: dict[tuple[str, DType, bool], RotatingBuffers] = {}

    def buffers(self, role: str, dtype: DType, signed: bool) -> RotatingBuffers:
        return self._buffers.setdefault((role, dtype, signed), RotatingBuffers(dtype, signed))


@dataclass(frozen=True)
class Loaded:
    """A program that is ready to run."""

    executor: Any
    call: Any

    def run(self, arguments: Sequence[np.ndarray], *timings: list[Any]) -> list[np.ndarray]:
        return self.executor.run(self.call, list(arguments), *timings)


class KernelBenchmark:
    """For one set of symbolic dimensions. Candidates must give the outputs of ``reference``."""

    def __init__(
        self, context: MeasureContext, workload: Workload, sizes: Mapping[str, int], reference: Code
    ) -> None:
        self.context, self.workload, self.sizes, self._reference = (
            context,
            workload,
            sizes,
            reference,
        )
        program = workload.space.program
        self._inputs = len(program.inputs)
        self._specs = [
            TensorSpec(workload.name, concrete(tensor.shape, sizes), tensor.dtype)
            for tensor in (*program.inputs, *program.outputs)
        ]
        self._bytes = [bytes_of(concrete(x.extents), x.dtype) for x in self._specs]
        self._strides = [-(-size // ALIGNMENT) * ALIGNMENT for size in self._bytes]
        self._signed, self._repeats = True, 1
        self._timed: dict[Code, Loaded] = {}

    def is_right(self, code: Code) -> bool:
        arguments, expected = self._example
        return all(map(agree, self._outputs(code, arguments), expected))

    def seconds(self, code: Code) -> float:
        """One sample of a launch's time, with the caches as the rest of the model leaves them."""
        if not self._timed:
            self._calibrate()
        if code not in self._timed:
            self._timed = dict(list(self._timed.items())[-2:]) | {code: self._load_timed(code)}
            self._sample(self._timed[code])  # Faults its scratch in, and wakes the workers.
        return self._sample(self._timed[code])

    @cached_property
    def _example(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Signed numbers tell more, unless they are bad indices or make mostly NaN."""
        try:
            _, outputs = example = self._try_example()
            if all(np.count_nonzero(x != x) <= x.size // 2 for x in outputs):
                return example
        except InputError:
            pass
        self._signed = False
        return self._try_example()

    def _try_example(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        arguments = [
            made_up(concrete(spec.extents), spec.dtype, seed, signed=self._signed)
            for seed, spec in enumerate(self._specs[: self._inputs])
        ]
        arguments.append(np.full(max(self._bytes[self._inputs :]), _POISON, _BYTE))
        return arguments, self._outputs(self._reference, arguments)

    def _outputs(self, code: Code, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        poison = Place(_FIRST + self._inputs)
        places = [Place(_FIRST + n + (n >= self._inputs)) for n in range(len(self._specs))]
        outputs = list(zip(places, self._bytes, strict=True))[self._inputs :]
        launches = [copy_launch(poison, place, size) for place, size in outputs]
        kernel, launch = self._launch(code, places)
        inputs = (*self._specs[: self._inputs], _raw(arguments[-1].size))
        signature = Signature(inputs, tuple(self._specs[self._inputs :]))
        return self._load(signature, kernel, [*launches, launch]).run(arguments)

    def _calibrate(self) -> None:
        _ = self._example  # Settles which numbers suit the kernel.
        if not self.context.machine.gpu:
            once = self._load_timed(self._reference)
            shortest = min(self._sample(once) for _ in range(2))
            self._repeats = min(math.ceil(SAMPLE_SECONDS / shortest), MOST_REPEATS)

    def _load_timed(self, code: Code) -> Loaded:
        """Each repeat has operands of its own, as far as the real run would not find them warm."""
        launches, kernel = list[Launch](), Kernel(b"")
        for turn in range(self._repeats):
            places = [
                Place(_FIRST + n, turn % self._copies(n) * stride)
                for n, stride in enumerate(self._strides)
            ]
            kernel, launch = self._launch(code, places)
            launches.append(launch)
        specs = tuple(_raw(self._copies(n) * stride) for n, stride in enumerate(self._strides))
        swept = self._distance("weights") // 2 if self.context.machine.gpu else 0
        sweep = copy_launch(Place(Region.ARENA), Place(Region.ARENA, swept), swept)
        return self._load(Signature(specs, ()), kernel, [sweep] * bool(swept) + launches, 2 * swept)

    def _sample(self, loaded: Loaded) -> float:
        arguments = self._next_operands()
        if self.context.machine.gpu:
            loaded.run(arguments, timings := [])
            return timings[-1][1] if timings else 0.0
        start = time.perf_counter()
        loaded.run(arguments)
        return (time.perf_counter() - start) / self._repeats

    def _next_operands(self) -> list[np.ndarray]:
        groups: dict[tuple[str, DType], list[int]] = defaultdict(list)
        for number, spec in enumerate(self._specs):
            groups[self._role(number), spec.dtype].append(number)
        operands: dict[int, np.ndarray] = {}
        for (role, dtype), numbers in groups.items():
            sizes = [self._copies(n) * self._strides[n] for n in numbers]
            others = 0 if self.context.machine.gpu else self._distance(role)
            pieces = self.context.buffers(role, dtype, self._signed).take(sizes, others)
            operands.update(zip(numbers, pieces, strict=True))
        return [operands[number] for number in range(len(operands))]

    def _role(self, number: int) -> str:
        if number >= self._inputs:
            return "outputs"
        return "weights" if number in self.workload.usage.weights else "inputs"

    def _distance(self, role: str) -> int:
        """The bytes that go by between two uses. An activation is at worst in the shared cache."""
        machine = self.context.machine
        most = LARGEST_CACHE if role == "weights" else 2 * machine.threads * machine.target.l2_bytes
        return min(self.workload.usage.other_bytes, most) // ALIGNMENT * ALIGNMENT

    def _copies(self, number: int) -> int:
        distance = self._distance(self._role(number))
        return min(self._repeats, 1 + distance // max(self._strides[number], 1))

    def _launch(self, code: Code, places: Sequence[Place]) -> tuple[Kernel, Launch]:
        return launch_of(self.workload.name, code, tuple(places), self._inputs, self._bytes)

    def _load(
        self, signature: Signature, kernel: Kernel, launches: Sequence[Launch], arena_bytes: int = 0
    ) -> Loaded:
        machine = self.context.machine
        copy = Kernel(b"") if machine.gpu else copy_kernel(machine.target)
        kernels = {self.workload.name: kernel, COPY_KERNEL: copy}
        steps = tuple((launch,) for launch in launches)
        program = Program(
            machine.target, signature, kernels, Memory(0), steps, arena_bytes, gpu=machine.gpu
        )
        executor = make_executor(program, machine.settings)
        return Loaded(executor, executor.prepare(self.sizes))


def _raw(size: int) -> TensorSpec:
    return TensorSpec("bytes", (size,), _BYTE)
