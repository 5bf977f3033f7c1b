"""The shapes of a kernel's blocks on a GPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, fields, replace
from typing import Any

from ...core.index import product
from ...core.targets.gpu import GpuTarget
from ...dialects import simt, te
from ...dialects.common.syntax import require
from ...dialects.simt.schedule import SCHEDULE, Attention, Product, Schedule, schedule_of
from ...runtime.gpu_kernel import GpuCode, GpuKernel
from ..search_space import SearchSpace, with_entry
from .generate import generate_kernel
from .heuristics import default_schedule
from .heuristics.contractions import MOST_THREADS, contraction_cycles
from .matchers.contraction import match_contraction
from .parts import parts_of
from .te_to_simt import launch_of

Schedules = tuple[Schedule, ...]

LARGEST = {"vector": 16, "repeats": 16, "stages": 5, "tile": 1024}
"""Beyond these a block is slow, and so is compiling it."""
MOST_SUMS = 256
"""For each thread."""
BYTES_PER_CYCLE = 8
"""From memory to one multiprocessor."""


class GpuSearchSpace(SearchSpace[Schedule]):
    attribute = simt.ScheduleAttr

    def __init__(
        self, kernel: te.KernelOp, target: GpuTarget, compile: Callable[[GpuKernel], GpuCode]
    ) -> None:
        super().__init__(kernel)
        self._compile = compile
        self.target, parts = target, parts_of(kernel, self.graph)
        self.parts = {kernel.stages.index(stage): part for stage, part in parts.items()}

    def own(self) -> Schedules | None:
        found = tuple(filter(None, (schedule_of(self.kernel.stages[n]) for n in self.parts)))
        return found if len(found) == len(self.parts) else None

    def derive(self) -> Schedules:
        return tuple(default_schedule(part, self.target) for part in self.parts.values())

    def attach(self, kernel: te.KernelOp, schedule: Schedules) -> None:
        for number, entry in zip(self.parts, schedule, strict=True):
            kernel.stages[number].attributes[SCHEDULE] = simt.ScheduleAttr(entry)

    def changes(self, schedule: Schedules) -> Iterator[tuple[str, Schedules]]:
        for number, entry in enumerate(schedule):
            for name, changed in _resized(entry):
                yield f"{name} of stage {number}", with_entry(schedule, number, changed)

    def verify(self, schedule: Schedules) -> None:
        threads = set()
        for entry, part, *known in zip(
            schedule, self.parts.values(), self.start, self.default, strict=True
        ):
            require(_arithmetic(entry) in map(_arithmetic, known), "it would round differently")
            for field in fields(entry) if entry not in known else ():
                most = LARGEST.get(field.name, self.target.max_threads)
                sizes = _numbers(getattr(entry, field.name))
                require(all(0 < n <= most for n in sizes), f"{field.name} is out of range")
            if product(part.root.shape) != 0:
                threads.add(count := launch_of(part, entry, self.target).threads)
                require(count <= self.target.max_threads, "a block has too many threads")
                if isinstance(entry, Product | Attention) and entry not in known:
                    require(count <= 2 * MOST_THREADS, "its threads would have few registers")
                    require(math.prod(entry.tile[:2]) <= MOST_SUMS * count, "the tile is too large")
        require(len(threads) <= 1, "the stages of a kernel need equally many threads")

    def cycles(self, schedule: Schedules, sizes: Mapping[str, int]) -> float:
        """Only a contraction has a model. Other work is guessed to be best near its default."""
        moved = self.operand_bytes(sizes)
        streaming = 1 + moved / len(schedule) / (BYTES_PER_CYCLE * self.target.multiprocessors)
        total = 0.0
        for entry, default, part in zip(schedule, self.default, self.parts.values(), strict=True):
            if isinstance(entry, Product) and (form := match_contraction(part.space)):
                total += contraction_cycles(form, entry, self.target)
            else:
                total += streaming * (1 + 0.05 * abs(_doublings(entry) - _doublings(default)))
        return total

    def compile(self, schedule: Schedules) -> GpuCode:
        return self._compile(generate_kernel(self.scheduled(schedule), self.target))


def _resized(entry: Schedule) -> Iterator[tuple[str, Schedule]]:
    """Each number halved and doubled. A tile also changes together with its workers."""
    for field in fields(entry):
        value = getattr(entry, field.name)
        if field.name == "stages":
            yield from (("stages", replace(entry, stages=n)) for n in (2, 3, 4))
        elif field.name != "passes":
            for axis in range(len(_numbers(value))):
                for factor in (0.5, 2):
                    changed = replace(entry, **{field.name: _scaled(value, axis, factor)})
                    yield f"{field.name} {axis}", changed
                    if field.name == "tile" and isinstance(changed, Product | Attention):
                        workers = _scaled(changed.workers, axis, factor)
                        yield f"block {axis}", replace(changed, workers=workers)


def _numbers(value: Any) -> list[int]:
    return [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, int)]


def _scaled(value: Any, axis: int, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(int(n * factor) if at == axis else n for at, n in enumerate(value))
    return int(value * factor)


def _doublings(entry: Schedule) -> float:
    return sum(math.log2(n) for value in astuple(entry) for n in _numbers(value))


def _arithmetic(entry: Schedule) -> tuple[str, int]:
    """What decides the rounding."""
    return getattr(entry, "unit", "fma"), getattr(entry, "passes", 0)
