"""Runs a program on this machine's CPU."""

from __future__ import annotations

import copy
import ctypes
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from ...core.dtypes import I64
from ...core.index import evaluate
from ...core.log import logger
from ...core.targets import CpuTarget, Target
from ...core.training import CACHED_TOKENS
from ...errors import DeviceError, InputError, LaminaError
from ..callbacks import CALLBACK_FAILED, take_failure
from ..control import COMMIT, Control
from ..kernel import CHECK_FAILED, INDEX_OUT_OF_RANGE, KERNEL_SYMBOL, filled
from ..mpi import all_reduce_callback
from ..program import ALL_REDUCE, Launch, Measure, Program, Region, Step, map_steps
from ..settings import RunSettings
from ..state import HostStore
from ..system.interrupts import deferred_interrupts
from ..system.jit import Loader
from ..system.memory import Memory, address_of, array_at, with_headroom
from ..timing import Timings, median_timings
from .calls import Call, Calls
from .pool import PAUSED, Job, pool_for
from .table import Table, TableTemplate

_FIRST_ARGUMENT = int(Region.FIRST_ARGUMENT)

StepTimings = list[tuple[Step, float]]
"""Each step that ran, and its seconds."""


class _Workspace:
    """The memory that one call at a time may write."""

    def __init__(self, program: Program, state: Memory) -> None:
        self.bases = (ctypes.c_void_p * program.regions)()
        self.bases[Region.WEIGHTS] = program.weights.address
        self.bases[Region.STATE] = state.address
        self.job = Job(bases=ctypes.addressof(self.bases))
        self.job_address = ctypes.addressof(self.job)
        self.call: Call | None = None
        self._arenas: dict[int, Memory] = {}

    def prepare(self, call: Call, threads: int) -> None:
        scratch_bytes = call.table.scratch_bytes * threads
        size, memory = scratch_bytes + call.arena_bytes, self._arenas.get(call.arena)
        if memory is None or size > memory.size:
            memory = self._arenas[call.arena] = Memory(with_headroom(size))
        self.job.scratch, self.job.scratch_stride = memory.address, call.table.scratch_bytes
        self.bases[call.arena] = memory.address + scratch_bytes
        steps = call.table.addresses
        self.job.first_step, self.job.end_step = steps.start, steps.stop
        self.job.end_of_pauses, self.job.first_task = call.table.commit, 0
        self.call = call

    def read(self, measure: Measure, symbols: Mapping[str, int]) -> list[int]:
        address = self.bases[measure.source.region] + evaluate(measure.source.offset, symbols)
        return array_at(address, (len(measure.names),), I64, self).tolist()


class CpuExecutor:
    """Any number of threads may call it at once."""

    _origin: CpuExecutor | None = None
    """What it is a revision of, which owns the code that they share."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        if reason := self.why_not_runnable(program.target, 1):
            raise DeviceError(reason)
        self._program = program
        self._pool = pool_for(settings)
        self._loader = Loader()
        self._addresses = self._load_kernels()
        self._calls = Calls(program, self._addresses)
        first = _FIRST_ARGUMENT + len(program.signature.inputs)
        self._output_regions = range(first, first + len(program.signature.outputs))
        self._state = Memory(program.state_bytes)
        self._workspaces: list[_Workspace] = []
        self.store = HostStore(program.variables, self._state) if program.variables else None
        needs_host = program.communicates or any(callable(x.code) for x in program.kernels.values())
        self._sinks = settings.exc_mode == "sink" or (
            settings.exc_mode == "auto" and not needs_host
        )
        if program.setup:
            table = TableTemplate(program.setup, self._addresses).fill(defaultdict(int))
            self.run(Call(table), [])

    @staticmethod
    def why_not_runnable(target: Target, devices: int) -> str | None:
        return cast(CpuTarget, target).why_not_runnable()

    def revised(self, program: Program) -> CpuExecutor:
        other = copy.copy(self)
        other._program, other._loader = program, Loader()
        other._origin = self
        other._addresses = self._addresses | {
            name: other._loader.load(kernel.code, [KERNEL_SYMBOL])[0]
            for name, kernel in program.kernels.items()
            if kernel is not self._program.kernels[name] and isinstance(kernel.code, bytes)
        }
        other._calls = Calls(program, other._addresses)
        return other

    def convert(self, feeds: Mapping[str, Any]) -> list[np.ndarray]:
        return self._program.signature.convert(feeds)

    def prepare(self, symbols: Mapping[str, int]) -> Call:
        return self._calls.make(0, symbols)

    def run(
        self,
        call: Call,
        inputs: list[np.ndarray],
        timings: StepTimings | None = None,
        *,
        into: Sequence[np.ndarray | None] = (),
    ) -> list[np.ndarray]:
        """``inputs`` must be contiguous, with the types and shapes of ``call``.

        Only a hand-written kernel needs them aligned. If given a list, it runs step by step and
        appends their ``timings``.
        """
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = _Workspace(self._program, self._state)
        try:
            bases = workspace.bases
            for region, array in enumerate(inputs, _FIRST_ARGUMENT):
                bases[region] = address_of(array)
            if call.sequel:
                return self._run_phases(workspace, call, timings, into)
            return self._run_phase(workspace, call, self._output_regions, timings, into)
        except BaseException:
            workspace.call = None  # Its job may have stopped inside a step.
            raise
        finally:
            self._workspaces.append(workspace)

    def _run_phase(
        self,
        workspace: _Workspace,
        call: Call,
        regions: Sequence[int],
        timings: StepTimings | None,
        into: Sequence[np.ndarray | None] = (),
    ) -> list[np.ndarray]:
        """Gives the outputs that it has put in ``regions``. A later phase may write them."""
        pool, table = self._pool, call.table
        if table.needs_workers and not pool.is_started:
            pool.start()
        if workspace.call is not call:
            workspace.prepare(call, pool.threads)
        outputs = [x.empty() if y is None else y for x, y in zip_longest(call.outputs, into)]
        bases = workspace.bases
        for region, array in zip(regions, outputs, strict=False):
            bases[region] = address_of(array)
        if not self._sinks or timings is not None:
            with ExitStack() as rest_of_call:
                self._run_stepwise(workspace, call, timings, rest_of_call)
        elif pool.run(pool.address, workspace.job_address):
            self._resume(workspace, table)
        return outputs

    def _resume(self, workspace: _Workspace, table: Table) -> None:
        """Python runs its signal handlers whenever the job has paused, and one may raise."""
        pool, job = self._pool, workspace.job
        while job.status == PAUSED:
            workspace.call = None  # Its job no longer spans the table.
            job.first_step = job.next_step
            pool.run(pool.address, workspace.job_address)
        if job.status:
            raise _failure(job, table)

    def _run_phases(
        self,
        workspace: _Workspace,
        call: Call,
        timings: StepTimings | None,
        into: Sequence[np.ndarray | None],
    ) -> list[np.ndarray]:
        phase, outputs = self._calls.phases[0], dict[int, np.ndarray]()
        while True:
            regions = [self._output_regions[number] for number in phase.outputs]
            given = [into[number] for number in phase.outputs] if into else ()
            made = self._run_phase(workspace, call, regions, timings, given)
            outputs.update(zip(phase.outputs, made, strict=True))
            if call.sequel is None:
                return [outputs[number] for number in range(len(outputs))]
            calls, number = call.sequel
            phase = calls.phases[number]
            assert phase.opening is not None
            sizes = workspace.read(phase.opening, call.symbols)
            call = calls.later(number, phase.bind(call.symbols, sizes))

    def time_launches(self, symbols: Mapping[str, int], inputs: list[np.ndarray]) -> Timings:
        alone = map_steps(self._program.steps, lambda step: [(launch,) for launch in step])
        call = Calls(replace(self._program, steps=alone), self._addresses).make(0, symbols)
        store = self.store or HostStore((), self._state)
        # Each call must find the key-value cache as full as the first did.
        lengths = [(x, store.read(x)) for x in store.variables if x.name == CACHED_TOKENS]
        self.run(call, inputs)  # Faults the memory in.

        def timed_call() -> Timings:
            for variable, length in lengths:
                store.write(variable, length)
            self.run(call, inputs, steps := [])
            return [(launch, seconds) for (launch,), seconds in steps]

        return median_timings(timed_call)

    def _run_stepwise(
        self, workspace: _Workspace, call: Call, timings: StepTimings | None, stack: ExitStack
    ) -> None:
        pool, job, table = self._pool, workspace.job, call.table
        workspace.call = None  # Its job no longer spans the table.
        position = 0
        while position < len(table.steps):
            address, step = table.addresses[position], table.steps[position]
            if step is COMMIT:
                stack.enter_context(deferred_interrupts())
            if isinstance(step, Control):
                position += pool.control(job.bases, table.control_address(position))
                continue
            job.first_step, job.end_step = address, address + table.addresses.step
            start = time.perf_counter()
            if pool.run(pool.address, workspace.job_address):
                self._resume(workspace, table)
            seconds = time.perf_counter() - start
            if timings is not None:
                timings.append((tuple(launch.counted(call.symbols) for launch in step), seconds))
            if logger.isEnabledFor(logging.DEBUG):
                launches = " beside ".join(launch.origin for launch in step)
                logger.debug("launched %s in %.1f us", launches, seconds * 1e6)
            position += 1

    def _load_kernels(self) -> dict[str, int]:
        addresses: dict[str, int] = {}
        for launch in self._program.all_launches:
            if launch.kernel not in addresses:
                addresses[launch.kernel] = self._load_kernel(launch)
        return addresses

    def _load_kernel(self, launch: Launch) -> int:
        kernel = self._program.kernels[launch.kernel]
        code: Any = all_reduce_callback() if launch.kernel == ALL_REDUCE else kernel.code
        if callable(code):
            return ctypes.cast(cast(Any, code), ctypes.c_void_p).value or 0
        try:
            return self._loader.load(code, [KERNEL_SYMBOL])[0]
        except RuntimeError as error:
            raise DeviceError(
                f"{launch.origin}: cannot load its kernel, which may call a function that this "
                f"process lacks: {error}"
            ) from None


def _failure(job: Job, table: Table) -> BaseException:
    launch = table.launch_at(job.failed_launch)
    origin = launch.origin
    if job.status == INDEX_OUT_OF_RANGE:
        index, extent, _ = job.details
        return InputError(f"{origin}: index {index} is out of range for an axis of {extent}")
    if job.status == CHECK_FAILED:
        *values, address = job.details
        return InputError(filled(ctypes.string_at(address).decode(), values))
    if job.status == CALLBACK_FAILED:
        return take_failure(job.details[0], None if launch.kernel == ALL_REDUCE else origin)
    return LaminaError(f"{origin}: the kernel failed with status {job.status}")
