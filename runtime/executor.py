"""Runs a program on this machine's CPU."""

from __future__ import annotations

import ctypes
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import DeviceError, InputError, LaminaError
from .callbacks import CALLBACK_FAILED, take_failure
from .control import Control
from .dtypes import DType
from .index import evaluate
from .jit import Loader
from .kernel import INDEX_OUT_OF_RANGE, KERNEL_SYMBOL
from .memory import RECYCLED_BYTES, Memory, Recycler, address_of, with_headroom
from .pool import Job, pool_for
from .program import Launch, Program, Region, Step, launches_in, map_steps
from .settings import RunSettings
from .table import Table, TableTemplate

_log = logging.getLogger("lamina")

_FIRST_ARGUMENT = int(Region.FIRST_ARGUMENT)
_TIMED_RUNS, _TIMING_SECONDS = 15, 1.0

Timings = list[tuple[Step, float]]
"""Each step that ran, and its seconds."""


@dataclass(frozen=True, slots=True)
class Call:
    """What follows from the shapes of the inputs."""

    table: Table
    arena_bytes: int
    outputs: tuple[tuple[tuple[int, ...], DType, int, Recycler | None], ...]
    """Each one's shape, type and size, and what makes it if it is large."""


class _Workspace:
    """The memory that one call at a time may write."""

    def __init__(self, program: Program, state: Memory) -> None:
        self.bases = (ctypes.c_void_p * program.regions)()
        self.bases[Region.WEIGHTS] = program.weights.address
        self.bases[Region.STATE] = state.address
        self.job = Job(bases=ctypes.addressof(self.bases))
        self.job_address = ctypes.addressof(self.job)
        self.call: Call | None = None
        self._memory = Memory(0)

    def prepare(self, call: Call, threads: int) -> None:
        scratch_bytes = call.table.scratch_bytes * threads
        if (size := scratch_bytes + call.arena_bytes) > self._memory.size:
            self._memory = Memory(with_headroom(size))
        self.job.scratch, self.job.scratch_stride = self._memory.address, call.table.scratch_bytes
        self.bases[Region.ARENA] = self._memory.address + scratch_bytes
        steps = call.table.addresses
        self.job.first_step, self.job.end_step = steps.start, steps.stop
        self.call = call


class Executor:
    """Any number of threads may call it at once."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        if reason := program.target.why_not_runnable():
            raise DeviceError(reason)
        self._program = program
        self._pool = pool_for(settings)
        self._loader = Loader()
        self._addresses = self._load_kernels()
        self._template = TableTemplate(program.steps, self._addresses)
        self._recyclers = [Recycler() for _ in program.signature.outputs]
        self._state = Memory(program.state_bytes)
        self._workspaces: list[_Workspace] = []
        needs_host = any(kernel.callback for kernel in program.kernels.values())
        self._sinks = settings.exc_mode == "sink" or (
            settings.exc_mode == "auto" and not needs_host
        )
        if program.setup:
            table = TableTemplate(program.setup, self._addresses).fill({})
            self.run(Call(table, 0, ()), [])

    def convert(self, feeds: Mapping[str, Any]) -> list[np.ndarray]:
        return self._program.signature.convert(feeds)

    def prepare(self, symbols: Mapping[str, int]) -> Call:
        return self._prepare(self._template, symbols)

    def run(
        self, call: Call, inputs: list[np.ndarray], timings: Timings | None = None
    ) -> list[np.ndarray]:
        """``inputs`` must be contiguous and aligned, with the types and shapes of ``call``.

        If given a list, it runs step by step and appends their ``timings``.
        """
        pool, table = self._pool, call.table
        if table.needs_workers and not pool.is_started:
            pool.start()
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = _Workspace(self._program, self._state)
        try:
            if workspace.call is not call:
                workspace.prepare(call, pool.threads)
            outputs = [
                recycler.empty(shape, dtype, size) if recycler else np.empty(shape, dtype)
                for shape, dtype, size, recycler in call.outputs
            ]
            bases = workspace.bases
            for region, array in enumerate(inputs + outputs, _FIRST_ARGUMENT):
                bases[region] = address_of(array)
            if not self._sinks or timings is not None:
                self._run_stepwise(workspace, table, timings)
            elif pool.run(pool.address, workspace.job_address):
                raise _failure(workspace.job, table)
            return outputs
        finally:
            self._workspaces.append(workspace)

    def time_launches(
        self, symbols: Mapping[str, int], inputs: list[np.ndarray]
    ) -> list[tuple[Launch, float]]:
        """Each launch that a call makes, and its seconds alone: the median over several calls."""
        alone = map_steps(self._program.steps, lambda step: [(launch,) for launch in step])
        call = self._prepare(TableTemplate(alone, self._addresses), symbols)
        self.run(call, inputs)  # Faults the memory in.
        runs: list[Timings] = []
        deadline = time.perf_counter() + _TIMING_SECONDS
        while not runs or (len(runs) < _TIMED_RUNS and time.perf_counter() < deadline):
            runs.append([])
            self.run(call, inputs, runs[-1])
        # A hand-written kernel may be random, and send each call another way.
        launches = [[launch for (launch,), _ in run] for run in runs]
        alike = [run for run, made in zip(runs, launches, strict=True) if made == launches[0]]
        medians = np.median([[seconds for _, seconds in run] for run in alike], axis=0)
        return list(zip(launches[0], medians.tolist(), strict=True))

    def _run_stepwise(self, workspace: _Workspace, table: Table, timings: Timings | None) -> None:
        pool, job = self._pool, workspace.job
        workspace.call = None  # Its job no longer spans the table.
        position = 0
        while position < len(table.steps):
            address, step = table.addresses[position], table.steps[position]
            if isinstance(step, Control):
                position += pool.control(job.bases, table.control_address(position))
                continue
            job.first_step, job.end_step = address, address + table.addresses.step
            start = time.perf_counter()
            if pool.run(pool.address, workspace.job_address):
                raise _failure(job, table)
            seconds = time.perf_counter() - start
            if timings is not None:
                timings.append((step, seconds))
            if _log.isEnabledFor(logging.DEBUG):
                launches = " beside ".join(launch.origin for launch in step)
                _log.debug("launched %s in %.1f us", launches, seconds * 1e6)
            position += 1

    def _prepare(self, template: TableTemplate, symbols: Mapping[str, int]) -> Call:
        outputs, signature = [], self._program.signature
        shapes = signature.output_shapes(symbols)
        for spec, shape, recycler in zip(signature.outputs, shapes, self._recyclers, strict=True):
            size = math.prod(shape) * spec.dtype.itemsize
            outputs.append((shape, spec.dtype, size, recycler if size >= RECYCLED_BYTES else None))
        arena_bytes = evaluate(self._program.arena_bytes, symbols)
        return Call(template.fill(symbols), arena_bytes, tuple(outputs))

    def _load_kernels(self) -> dict[str, int]:
        addresses: dict[str, int] = {}
        for launch in launches_in(self._program.setup + self._program.steps):
            if launch.kernel not in addresses:
                addresses[launch.kernel] = self._load_kernel(launch)
        return addresses

    def _load_kernel(self, launch: Launch) -> int:
        kernel = self._program.kernels[launch.kernel]
        if kernel.callback is not None:
            return ctypes.cast(kernel.callback, ctypes.c_void_p).value or 0
        try:
            return self._loader.load(kernel.code, [KERNEL_SYMBOL])[0]
        except RuntimeError as error:
            raise DeviceError(
                f"{launch.origin}: cannot load its kernel, which may call a function that this "
                f"process lacks: {error}"
            ) from None


def _failure(job: Job, table: Table) -> BaseException:
    origin = table.launch_at(job.failed_launch).origin
    if job.status == INDEX_OUT_OF_RANGE:
        index, extent = job.details
        return InputError(f"{origin}: index {index} is out of range for an axis of {extent}")
    if job.status == CALLBACK_FAILED:
        return take_failure(job.details[0], origin)
    return LaminaError(f"{origin}: the kernel failed with status {job.status}")
