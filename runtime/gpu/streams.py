"""Runs a batch launch by launch, with events between its streams."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...core.log import logger
from ...errors import DeviceError
from ..program import ALL_REDUCE
from .binding import Binding
from .device import Device, DriverError, Event, KernelCall, Stream
from .schedule import MAIN_LANE, Batch, Lane, Task
from .variables import Averager


class Streams:
    """The streams and events of one call at a time."""

    def __init__(self, devices: Sequence[Device], main: Stream) -> None:
        self._devices, self.main = devices, main
        self._streams = {MAIN_LANE: main}
        self._events: dict[tuple[int, int | Lane], Event] = {}
        self._averager = Averager()

    def run(self, batch: Batch, binding: Binding) -> None:
        others = list(dict.fromkeys(task.lane for task in batch if task.lane != MAIN_LANE))
        awaited = {number for task in batch for number in task.after}
        for lane in others:
            self._order(lane, after=MAIN_LANE)
        for number, task in enumerate(batch):
            stream = self._stream(task.lane)
            with stream.device:
                for earlier in task.after:
                    stream.wait_for(self._event(batch[earlier].lane.device, earlier))
                self._enqueue(task, stream, binding)
                if number in awaited:
                    stream.record(self._event(task.lane.device, number))
        for lane in others:
            self._order(MAIN_LANE, after=lane)

    def time(self, batch: Batch, binding: Binding) -> Iterator[tuple[Task, float]]:
        """Runs each task alone, and gives the seconds that its GPU took."""
        self.main.synchronize()
        timers = [[device.new_event(is_timed=True) for _ in range(2)] for device in self._devices]
        for task in batch:
            stream, (start, end) = self._stream(task.lane), timers[task.lane.device]
            with stream.device:
                stream.record(start)
                self._enqueue(task, stream, binding)
                stream.record(end)
                stream.synchronize()
                seconds = stream.device.seconds_between(start, end)
            yield task, seconds

    def _enqueue(self, task: Task, stream: Stream, binding: Binding) -> None:
        if task.launch and task.launch.kernel == ALL_REDUCE:
            self._averager.average(stream, binding.address(task.buffers[0]), *task.extents)
        else:
            _enqueue(task, stream, binding)

    def _order(self, lane: Lane, *, after: Lane) -> None:
        event, first, second = self._event(after.device, after), *map(self._stream, (after, lane))
        with first.device:
            first.record(event)
        with second.device:
            second.wait_for(event)

    def _stream(self, lane: Lane) -> Stream:
        if lane not in self._streams:
            self._streams[lane] = self._devices[lane.device].new_stream(is_default=False)
        return self._streams[lane]

    def _event(self, device: int, name: int | Lane) -> Event:
        if (device, name) not in self._events:
            self._events[device, name] = self._devices[device].new_event()
        return self._events[device, name]


def _enqueue(task: Task, stream: Stream, binding: Binding) -> None:
    origin = task.launch.origin if task.launch else "a copy between GPUs"
    try:
        if isinstance(work := binding.work(task), KernelCall):
            stream.launch(work)
        else:
            stream.copy(*work)
    except DriverError as error:
        raise DeviceError(f"{origin}: {error}") from None
    logger.debug("launched %s on GPU %d, stream %d", origin, *task.lane)
