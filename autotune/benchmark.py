"""Runs one kernel's candidates alone, to check their outputs and to time them."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..core.accuracy import agree
from ..core.dtypes import DType, bytes_of
from ..core.shapes import concrete
from ..core.targets import CpuTarget
from ..errors import InputError
from ..runtime.kernel import KernelCode
from ..runtime.kernel_runner import KernelRunner, buffer
from ..runtime.signature import TensorSpec
from ..runtime.system.memory import ALIGNMENT
from .data import RotatingBuffers, made_up
from .machine import Machine
from .workload import Workload

SAMPLE_SECONDS = 5e-4
"""Launches are repeated for about this long, beside which the call from Python is short."""
MOST_REPEATS = 128
LARGEST_CACHE = 96 << 20


class MeasureContext:
    """One machine, and the memory that its benchmarks share."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._buffers: dict[tuple[str, DType, bool], RotatingBuffers] = {}

    def buffers(self, role: str, dtype: DType, signed: bool) -> RotatingBuffers:
        return self._buffers.setdefault((role, dtype, signed), RotatingBuffers(dtype, signed))


class KernelBenchmark:
    """For one set of symbolic dimensions. Candidates must give the outputs of ``reference``."""

    def __init__(
        self,
        context: MeasureContext,
        workload: Workload,
        sizes: Mapping[str, int],
        reference: KernelCode,
    ) -> None:
        self.context, self.workload, self.sizes, self._reference = (
            context,
            workload,
            sizes,
            reference,
        )
        graph = workload.space.graph
        self._inputs = len(graph.inputs)
        self._specs = [
            TensorSpec(workload.name, concrete(tensor.shape, sizes), tensor.dtype)
            for tensor in (*graph.inputs, *graph.outputs)
        ]
        self._bytes = [bytes_of(concrete(x.extents), x.dtype) for x in self._specs]
        self._strides = [-(-size // ALIGNMENT) * ALIGNMENT for size in self._bytes]
        self._signed, self._repeats = True, 1
        self._timed: dict[KernelCode, KernelRunner] = {}
        self._is_on_host = isinstance(context.machine.target, CpuTarget)

    def is_right(self, code: KernelCode) -> bool:
        arguments, expected = self._example
        return all(map(agree, self._outputs(code, arguments), expected))

    def seconds(self, code: KernelCode) -> float:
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
        return arguments, self._outputs(self._reference, arguments)

    def _outputs(self, code: KernelCode, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._runner().outputs(self.workload.name, code, inputs, self._specs[self._inputs :])

    def _calibrate(self) -> None:
        _ = self._example  # Settles which numbers suit the kernel.
        if self._is_on_host:
            once = self._load_timed(self._reference)
            shortest = min(self._sample(once) for _ in range(2))
            self._repeats = min(math.ceil(SAMPLE_SECONDS / shortest), MOST_REPEATS)

    def _load_timed(self, code: KernelCode) -> KernelRunner:
        """Each repeat has operands of its own, as far as the real run would not find them warm."""
        runner = self._runner()
        if not self._is_on_host and (distance := self._distance("weights")):
            runner.flush_caches(distance)
        for turn in range(self._repeats):
            offsets = (turn % self._copies(n) * stride for n, stride in enumerate(self._strides))
            places = [buffer(n, offset) for n, offset in enumerate(offsets)]
            runner.launch(self.workload.name, code, places, self._inputs, self._bytes)
        return runner

    def _sample(self, runner: KernelRunner) -> float:
        arguments = self._next_operands()
        if not self._is_on_host:
            return runner.device_seconds(arguments)
        start = time.perf_counter()
        runner.run(arguments)
        return (time.perf_counter() - start) / self._repeats

    def _next_operands(self) -> list[np.ndarray]:
        groups: dict[tuple[str, DType], list[int]] = defaultdict(list)
        for number, spec in enumerate(self._specs):
            groups[self._role(number), spec.dtype].append(number)
        operands: dict[int, np.ndarray] = {}
        for (role, dtype), numbers in groups.items():
            sizes = [self._copies(n) * self._strides[n] for n in numbers]
            others = self._distance(role) if self._is_on_host else 0
            pieces = self.context.buffers(role, dtype, self._signed).take(sizes, others)
            operands.update(zip(numbers, pieces, strict=True))
        return [operands[number] for number in range(len(operands))]

    def _role(self, number: int) -> str:
        if number >= self._inputs:
            return "outputs"
        return "weights" if number in self.workload.usage.weights else "inputs"

    def _distance(self, role: str) -> int:
        """The bytes that go by between two uses. An activation is at worst in the shared cache."""
        machine, most = self.context.machine, LARGEST_CACHE
        if role != "weights" and isinstance(machine.target, CpuTarget):
            most = 2 * machine.threads * machine.target.l2_bytes
        return min(self.workload.usage.other_bytes, most) // ALIGNMENT * ALIGNMENT

    def _copies(self, number: int) -> int:
        distance = self._distance(self._role(number))
        return min(self._repeats, 1 + distance // max(self._strides[number], 1))

    def _runner(self) -> KernelRunner:
        machine = self.context.machine
        return KernelRunner(machine.target, self.sizes, machine.settings)
