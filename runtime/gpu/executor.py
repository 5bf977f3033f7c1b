"""Runs a program on GPUs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np

from ...errors import DeviceError, InputError
from ..control import needs_flags, unroll
from ..index import evaluate
from ..program import Launch, Place, Program, Region
from ..settings import RunSettings
from ..shapes import concrete
from .array import DeviceArray, OutputPool, convert_gpu_input
from .binding import status_key
from .device import Stream, usable_devices
from .residence import Residence
from .schedule import Batch, Scheduler, Span, bounce_bytes
from .workspace import Argument, GpuCall, Workspace

AnyArray: TypeAlias = np.ndarray | DeviceArray
Timings: TypeAlias = list[tuple[Launch, float]]

_TIMED_RUNS, _TIMING_SECONDS = 15, 1.0


class GpuExecutor:
    """Any number of threads may call it at once. A call returns when its results are complete."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        assert program.gpu is not None
        self._program, self._settings = program, settings
        self._devices = usable_devices(program.gpu, program.devices)
        self._first = self._devices[0]
        peers = [a.enable_access_to(b) for a, b in permutations(self._devices, 2)]
        # A graph cannot copy through the host, as GPUs that are not peers must.
        self._sinks = settings.exc_mode != "no_sink" and all(peers) and self._first.has_graphs
        self._checked = self._checked_launches()
        self._pools = [OutputPool(self._first) for _ in program.signature.outputs]
        self._workspaces: list[Workspace] = []
        is_default = settings.cuda_init_stream == "default" and settings.use_default_stream
        streams = [device.new_stream(is_default=is_default) for device in self._devices]
        self._residences = [Residence(program, s.device, s) for s in streams]
        if program.setup:
            self._set_up(streams)

    def _checked_launches(self) -> list[Launch]:
        program = self._program
        launches = [*(launch for step in program.setup for launch in step), *program.launches]
        codes = ((launch, program.kernels[launch.kernel].gpu) for launch in launches)
        return list({status_key(x): x for x, c in codes if c and c.kernel.checks_indices}.values())

    def _set_up(self, streams: Sequence[Stream]) -> None:
        scheduler, size = Scheduler(self._program, {}), self._program.state_bytes
        for step in self._program.setup:
            for launch in step:
                scheduler.add(launch)
        with self._first:
            workspace = Workspace(self._residences, self._checked, streams[0])
            workspace.prepare(GpuCall({}, (), 0, 0, None))
            workspace.streams.run(scheduler.take_batch(), workspace.binding)
            workspace.finish()
        source = self._residences[0].state.address
        for residence, stream in zip(self._residences[1:], streams[1:], strict=True):
            with stream.device:
                if size:
                    stream.copy(residence.state.address, source, size, self._first)
                stream.synchronize()

    def convert(self, feeds: Mapping[str, Any]) -> list[Any]:
        return self._program.signature.convert(feeds, partial(convert_gpu_input, self._first))

    def prepare(self, symbols: Mapping[str, int]) -> GpuCall:
        program, signature = self._program, self._program.signature
        shapes = [concrete(spec.extents, symbols) for spec in signature.inputs]
        shapes += [signature.output_shape(n, symbols) for n in range(len(signature.outputs))]
        specs = signature.inputs + signature.outputs
        arguments = tuple(Argument(s, spec.dtype) for s, spec in zip(shapes, specs, strict=True))
        batch = None if needs_flags(program.steps) else self._schedule(symbols, arguments)
        arena_bytes = evaluate(program.arena_bytes, symbols)
        return GpuCall(symbols, arguments, arena_bytes, bounce_bytes(program, symbols), batch)

    def _schedule(
        self,
        symbols: Mapping[str, int],
        arguments: Sequence[Argument],
        flag_after: Callable[[Batch, Span], bool] | None = None,
    ) -> Batch:
        """The last batch of a call. ``flag_after`` runs each earlier one, and reads a bool."""
        scheduler = Scheduler(self._program, symbols)

        def is_set(place: Place) -> bool:
            assert flag_after is not None
            start = evaluate(place.offset, symbols)
            scheduler.fetch(flag := Span(0, place.region, start, start + 1))
            return flag_after(scheduler.take_batch(), flag)

        for step in unroll(self._program.steps, symbols, is_set):
            for launch in step:
                scheduler.add(launch)
        for region, argument in enumerate(arguments, Region.FIRST_ARGUMENT):
            scheduler.fetch(Span(0, region, 0, argument.size))
        return scheduler.take_batch()

    def run(
        self, call: GpuCall, inputs: Sequence[AnyArray], timings: Timings | None = None
    ) -> list[Any]:
        """The outputs are on the GPU if any input is. With a list, it times each launch alone."""
        with self._first:
            try:
                workspace = self._workspaces.pop()
            except IndexError:
                main = self._first.new_stream(is_default=self._settings.use_default_stream)
                workspace = Workspace(self._residences, self._checked, main)
            try:
                outputs = self._run_in(workspace, call, inputs, timings)
            except InputError:
                self._workspaces.append(workspace)
                raise
            except BaseException:
                self._drain()  # What was launched must end before its memory is freed or reused.
                raise
            self._workspaces.append(workspace)
            return outputs

    def _run_in(
        self,
        workspace: Workspace,
        call: GpuCall,
        inputs: Sequence[AnyArray],
        timings: Timings | None,
    ) -> list[AnyArray]:
        workspace.prepare(call)
        bases, first_output = workspace.binding.bases[0], Region.FIRST_ARGUMENT + len(inputs)
        outputs: list[AnyArray] = []
        if stays := any(isinstance(array, DeviceArray) for array in inputs):
            wanted = zip(self._pools, call.arguments[len(inputs) :], strict=True)
            outputs = [pool.empty(*argument) for pool, argument in wanted]
            workspace.follow_default_stream()
        for region, array in enumerate([*inputs, *outputs], Region.FIRST_ARGUMENT):
            if isinstance(array, DeviceArray):
                bases[region] = array._address
            else:
                workspace.upload(region, array)
        if call.batch and self._sinks and timings is None:
            workspace.launch_graph(call, call.batch)
        else:
            self._run_from_host(workspace, call, timings)
        regions = () if stays else range(first_output, first_output + len(self._pools))
        staged = [workspace.download(region) for region in regions]
        workspace.finish()
        return outputs + [array.copy() for array in staged]

    def _run_from_host(self, workspace: Workspace, call: GpuCall, timings: Timings | None) -> None:
        def run(batch: Batch) -> None:
            if timings is None:
                workspace.streams.run(batch, workspace.binding)
            else:
                _time(batch, workspace, timings)

        def flag_after(batch: Batch, flag: Span) -> bool:
            run(batch)
            return workspace.read_flag(flag)

        batch = call.batch
        run(self._schedule(call.symbols, call.arguments, flag_after) if batch is None else batch)

    def _drain(self) -> None:
        for device in self._devices:
            with suppress(DeviceError), device:
                device.synchronize()

    def time_launches(self, symbols: Mapping[str, int], inputs: Sequence[AnyArray]) -> Timings:
        """The seconds that each launch takes alone: the median over several runs of the model."""
        call, runs = self.prepare(symbols), list[Timings]()
        deadline = time.perf_counter() + _TIMING_SECONDS
        while not runs or (len(runs) < _TIMED_RUNS and time.perf_counter() < deadline):
            runs.append([])
            self.run(call, inputs, runs[-1])
        medians = np.median([[seconds for _, seconds in run] for run in runs], axis=0)
        return [(launch, float(s)) for (launch, _), s in zip(runs[0], medians, strict=True)]


def _time(batch: Batch, workspace: Workspace, timings: Timings) -> None:
    """A launch's time includes the copies that align its buffers, but not those between GPUs."""
    for task, seconds in workspace.streams.time(batch, workspace.binding):
        if timings and timings[-1][0] is task.launch:
            timings[-1] = timings[-1][0], timings[-1][1] + seconds
        elif task.launch:
            timings.append((task.launch, seconds))
