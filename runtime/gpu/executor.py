"""Runs a program on GPUs."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, permutations
from typing import Any, TypeAlias

import numpy as np

from ...core.dtypes import BOOL, I64
from ...core.index import evaluate, free_names
from ...core.shapes import concrete
from ...core.targets import GpuTarget
from ...errors import DeviceError, InputError
from ..control import needs_flags, unroll
from ..phases import Phase, phases_of
from ..program import ALL_REDUCE, Command, Commit, Launch, Place, Program, Region, Slot, walk
from ..settings import RunSettings
from ..system.interrupts import deferred_interrupts
from ..timing import Timings, median_timings
from .array import DeviceArray, OutputPool, as_it_is, convert_gpu_input
from .binding import status_key
from .bounds import bound_of, bounded_names
from .device import Stream, usable_devices
from .loaded_program import LoadedProgram
from .schedule import Batch, Scheduler, Span, bounce_bytes
from .variables import GpuStore
from .workspace import Argument, GpuCall, Workspace

AnyArray: TypeAlias = np.ndarray | DeviceArray

_FIRST_INPUT = int(Region.FIRST_ARGUMENT)
_REMEMBERED_MEASURES = 16


class GpuExecutor:
    """Any number of threads may call it at once. A call returns when its results are complete."""

    def __init__(self, program: Program, settings: RunSettings) -> None:
        assert isinstance(program.target, GpuTarget)
        self._program, self._settings = program, settings
        self._devices = usable_devices(program.target, program.devices)
        self._first = self._devices[0]
        self._limits = min((x.best_target() for x in self._devices), key=lambda x: x.shared_bytes)
        peers = [a.enable_access_to(b) for a, b in permutations(self._devices, 2)]
        # A graph cannot copy through the host, as GPUs that are not peers must.
        self._sinks = settings.exc_mode != "no_sink" and all(peers) and self._first.has_graphs
        self._sinks &= not program.communicates  # Nor can it call MPI.
        self._phases = phases_of(program)
        # Only within one GPU is a phase independent of what the earlier ones have fetched.
        is_alone = len(self._devices) == 1 and not program.communicates
        # Nor is it if it may use a slot that one of them has chosen.
        is_alone &= not any(isinstance(x, Slot) for y in self._phases[:-1] for x in walk(y.steps))
        self._is_foreseen = not needs_flags(program.steps) or (
            is_alone and not any(needs_flags(phase.steps) for phase in self._phases)
        )
        """Whether a phase's batches follow from its extents."""
        self._checked = self._checked_launches()
        self._types = {spec.name: spec.dtype for spec in program.signature.inputs}
        self._pools = [OutputPool(self._first) for _ in program.signature.outputs]
        self._workspaces: list[Workspace] = []
        is_default = settings.cuda_init_stream == "default" and settings.use_default_stream
        streams = [device.new_stream(is_default=is_default) for device in self._devices]
        self._loaded_programs = [LoadedProgram(program, s.device, s) for s in streams]
        store = GpuStore(program.variables, self._loaded_programs[0].state, streams[0])
        self.store = store if program.variables else None
        if program.setup:
            self._set_up(streams)

    @staticmethod
    def why_not_runnable(target: GpuTarget, devices: int) -> str | None:
        try:
            usable_devices(target, devices)
        except DeviceError as error:
            return str(error)
        return None

    def _checked_launches(self) -> list[Launch]:
        codes = ((x, self._program.gpu_codes.get(x.kernel)) for x in self._program.all_launches)
        return list({status_key(x): x for x, c in codes if c and c.kernel.checks_indices}.values())

    def _set_up(self, streams: Sequence[Stream]) -> None:
        scheduler, size = Scheduler(self._program, {}, self._limits), self._program.state_bytes
        for step in self._program.setup:
            for launch in step:
                scheduler.add(launch)
        with self._first:
            workspace = Workspace(self._loaded_programs, self._checked, streams[0])
            workspace.prepare(GpuCall({}, (), 0, 0))
            workspace.streams.run(scheduler.take_batch(), workspace.binding)
            workspace.finish()
        source = self._loaded_programs[0].state.address
        for loaded_program, stream in zip(self._loaded_programs[1:], streams[1:], strict=True):
            with stream.device:
                stream.copy(loaded_program.state.address, source, size, self._first)
                stream.synchronize()

    def revised(self, program: Program) -> GpuExecutor:
        other = copy.copy(self)
        other._program, other._workspaces = program, []
        other._loaded_programs = [x.revised(self._program, program) for x in self._loaded_programs]
        return other

    def convert(self, feeds: Mapping[str, Any]) -> list[Any]:
        if type(feeds) is dict and len(feeds) == len(types := self._types):
            inputs = [as_it_is(self._first, dtype, feeds.get(x)) for x, dtype in types.items()]
            if None not in inputs:
                return inputs
        return self._program.signature.convert(feeds, partial(convert_gpu_input, self._first))

    def prepare(self, symbols: Mapping[str, int]) -> GpuCall:
        if not self._is_foreseen:
            return self._call_for(self._phases[0], symbols)
        call = self._foreseen(self._phases[0], symbols)
        if len(self._phases) == 1:
            return call
        return replace(call, bounded=bounded_names(self._program, symbols))

    def _foreseen(self, phase: Phase, symbols: Mapping[str, int]) -> GpuCall:
        call = self._call_for(phase, symbols)
        return replace(call, batches=tuple(self._schedule(call, phase.steps)))

    def _following(self, call: GpuCall, phase: Phase, symbols: Mapping[str, int]) -> GpuCall:
        """The next phase of a call, once its extents are measured. It may suit others too."""
        assert phase.opening is not None
        sizes = {name: symbols[name] for name in phase.opening.names}
        sizes |= {name: bound_of(sizes[name]) for name in call.bounded & sizes.keys()}
        if (known := call.following.get(key := tuple(sizes.values()))) is None:
            if len(call.following) >= _REMEMBERED_MEASURES:
                call.following.clear()
            known = call.following[key] = self._foreseen(phase, {**call.symbols, **sizes})
        return known

    def _call_for(self, phase: Phase, symbols: Mapping[str, int]) -> GpuCall:
        """An output whose shape is still unknown is empty."""
        signature = self._program.signature
        shapes = [concrete(spec.extents, symbols) for spec in signature.inputs]
        for number, spec in enumerate(signature.outputs):
            is_known = free_names(*spec.extents) <= symbols.keys()
            shapes.append(signature.output_shape(number, symbols) if is_known else (0,))
        specs = signature.inputs + signature.outputs
        arguments = tuple(Argument(s, spec.dtype) for s, spec in zip(shapes, specs, strict=True))
        arena_bytes = evaluate(phase.arena_bytes, symbols)
        bounce = bounce_bytes(self._program, phase.steps, symbols)
        return GpuCall(symbols, arguments, arena_bytes, bounce)

    def _schedule(
        self, call: GpuCall, steps: Sequence[Command], host: _Host | None = None
    ) -> Iterator[Batch | Commit]:
        """A call's batches. Each starts only once those before it have met no bad index.

        Where the data decide what follows, the ``host`` runs a batch and reads what it wrote.
        """
        symbols, later = dict(call.symbols), iter(self._phases[1:])
        scheduler = Scheduler(self._program, symbols, self._limits)

        def read(place: Place, numbers: Argument) -> list[Any]:
            assert host is not None
            start = evaluate(place.offset, symbols)
            scheduler.fetch(span := Span(0, place.region, start, start + numbers.size))
            host.run(scheduler.take_batch())
            return host.workspace.read(span, numbers).tolist()

        def measure(source: Place) -> None:
            nonlocal call
            phase = next(later)
            assert host is not None and phase.opening is not None
            sizes = read(source, Argument((len(phase.opening.names),), I64))
            symbols.update(phase.bind(symbols, sizes))
            host.enter(phase, call := self._call_for(phase, symbols))

        def is_set(flag: Place) -> bool:
            return read(flag, Argument((1,), BOOL))[0]

        can_stop = host or self._checked or len(self._phases) > 1
        is_one_graph = self._sinks and not can_stop
        for step in unroll(steps, symbols, is_set, measure):
            if isinstance(step, Commit):
                yield from () if is_one_graph else (scheduler.take_batch(), step)
                continue
            for launch in step:
                if launch.kernel == ALL_REDUCE and self._checked:  # Or others would use bad data.
                    yield scheduler.take_batch()
                scheduler.add(launch)
        for region, argument in enumerate(call.arguments, Region.FIRST_ARGUMENT):
            scheduler.fetch(Span(0, region, 0, argument.size))
        scheduler.fetch_variables()
        yield scheduler.take_batch()

    def run(
        self,
        call: GpuCall,
        inputs: Sequence[AnyArray],
        timings: Timings | None = None,
        *,
        into: Sequence[DeviceArray] = (),
    ) -> list[Any]:
        """The outputs go where the first GPU input was. With a list, it times each launch alone."""
        with self._first:
            try:
                workspace = self._workspaces.pop()
            except IndexError:
                main = self._first.new_stream(is_default=self._settings.use_default_stream)
                workspace = Workspace(self._loaded_programs, self._checked, main)
            try:
                outputs = self._run_in(workspace, call, inputs, timings, into)
            except InputError:
                self._workspaces.append(workspace)
                raise
            except BaseException:
                self._drain()  # What was launched must end before its memory is freed or reused.
                raise
            self._workspaces.append(workspace)
        for array in () if into else inputs:
            if isinstance(array, DeviceArray):
                origin = array._origin
                return outputs if origin is self._first else [x._copy_to(origin) for x in outputs]
        return outputs

    def _run_in(
        self,
        workspace: Workspace,
        call: GpuCall,
        inputs: Sequence[AnyArray],
        timings: Timings | None,
        into: Sequence[DeviceArray],
    ) -> list[Any]:
        workspace.prepare(call)
        stays, bases, region = False, workspace.binding.bases[0], _FIRST_INPUT
        for array in (*inputs, *into):
            if isinstance(array, DeviceArray):
                stays, bases[region] = True, array._address
            else:
                workspace.upload(region, array)
            region += 1
        first_output = _FIRST_INPUT + len(inputs)
        host = _Host(workspace, first_output, self._pools if stays and not into else (), timings)
        host.provide(self._phases[0], call)
        if stays:
            workspace.follow_default_stream()
        if call.batches is None:
            steps = [x for phase in self._phases for x in (phase.opening, *phase.steps) if x]
            self._launch(host, None, enumerate(self._schedule(call, steps, host)))
        else:
            self._launch(host, call, enumerate(call.batches))
            if len(self._phases) > 1:
                self._run_later_phases(host, call)
        if stays:
            workspace.finish()
            return list(into) or host.outputs
        staged = [workspace.download(first_output + n) for n in range(len(self._pools))]
        workspace.finish()
        return [array.copy() for array in staged]

    def _run_later_phases(self, host: _Host, call: GpuCall) -> None:
        symbols = call.symbols
        for phase in self._phases[1:]:
            assert phase.opening is not None
            (region, offset), count = phase.opening.source, len(phase.opening.names)
            start, numbers = evaluate(offset, call.symbols), Argument((count,), I64)
            sizes = host.workspace.read(Span(0, region, start, start + numbers.size), numbers)
            symbols = phase.bind(symbols, sizes.tolist())
            host.enter(phase, call := self._following(call, phase, symbols))
            host.symbols = symbols
            # Measured extents may never come again, and a graph costs more than its launches.
            may_repeat = host.workspace.has_met(call)
            self._launch(host, call if may_repeat else None, enumerate(call.batches or ()))

    def _launch(
        self, host: _Host, call: GpuCall | None, batches: Iterator[tuple[int, Batch | Commit]]
    ) -> None:
        """As graphs, if they are those of a ``call``."""
        workspace = host.workspace
        for number, batch in batches:
            if isinstance(batch, Commit):
                if self._checked:
                    workspace.finish()
                with deferred_interrupts():
                    self._launch(host, call, batches)
                return
            if number and self._checked and self._program.communicates:
                workspace.finish()
            if batch and call and self._sinks and host.timings is None:
                workspace.launch_graph(call, number, batch)
            else:
                host.run(batch)

    def _drain(self) -> None:
        for device in self._devices:
            with suppress(DeviceError), device:
                device.synchronize()

    def time_launches(self, symbols: Mapping[str, int], inputs: Sequence[AnyArray]) -> Timings:
        call = self.prepare(symbols)

        def timed_call() -> Timings:
            self.run(call, inputs, timings := [])
            return timings

        return median_timings(timed_call)


class _Host:
    """The host's part in one call: it provides each phase's memory, and launches batches."""

    def __init__(
        self,
        workspace: Workspace,
        first_output: int,
        pools: Sequence[OutputPool],
        timings: Timings | None,
    ) -> None:
        """With ``pools``, the outputs are the caller's own memory."""
        self.workspace, self.timings = workspace, timings
        self.outputs: list[Any] = [None] * len(pools)
        self._first_output, self._pools = first_output, pools

    def provide(self, phase: Phase, call: GpuCall) -> None:
        """Makes the outputs whose shapes the phase knows."""
        self.symbols, bases = call.symbols, self.workspace.binding.bases[0]
        for number in phase.outputs if self._pools else ():
            argument = call.arguments[(region := self._first_output + number) - _FIRST_INPUT]
            array = self.outputs[number] = self._pools[number].empty(*argument)
            bases[region] = array._address

    def enter(self, phase: Phase, call: GpuCall) -> None:
        """Starts a later phase."""
        self.workspace.extend(call, phase.arena, [self._first_output + n for n in phase.outputs])
        self.provide(phase, call)
        if self._pools:  # Another library may still be reading that memory.
            self.workspace.follow_default_stream()

    def run(self, batch: Batch) -> None:
        streams, binding = self.workspace.streams, self.workspace.binding
        if self.timings is None:
            streams.run(batch, binding)
            return
        # A launch's time includes the copies that align its buffers, but not those between GPUs.
        timed = ((task.launch, seconds) for task, seconds in streams.time(batch, binding))
        for _, group in groupby((pair for pair in timed if pair[0]), lambda pair: id(pair[0])):
            launches, seconds = zip(*group, strict=True)
            self.timings.append((launches[0].counted(self.symbols), sum(seconds)))
