"""The loop nests of a kernel on the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....core.index import estimate, product
from ....core.targets.cpu import CpuTarget
from ....dialects import te
from ....dialects.common.syntax import require
from ....dialects.te import Nest
from ....runtime.kernel import CpuCode
from ...search_space import SearchSpace, with_entry
from ...work import instructions_per_vector
from ..heuristics import default_schedule
from ..llvm import compile_kernel
from ..loops.hoisting import hoistable, splittable_sum
from .cost import CostModel
from .mutations import loop_changes, tile_changes

Nests = tuple[Nest, ...]

# A tile is unrolled, so these bound the time that compiling it takes.
MOST_VECTORS = 128
MOST_UNROLLED = 512
MOST_PARTS = 1024
MOST_LANES = 64

LIGHT = 0.03
"""A stage with less than this share of the work could gain nothing that can be measured."""


class CpuSearchSpace(SearchSpace[Nest]):
    attribute = te.NestAttr

    def __init__(self, kernel: te.KernelOp, target: CpuTarget, threads: int) -> None:
        super().__init__(kernel)
        self.target, self.threads = target, threads
        self._models: dict[tuple[tuple[str, int], ...], CostModel] = {}

    def own(self) -> Nests | None:
        nests = tuple(stage.nest for stage in self.graph.stages if stage.nest)
        return nests if len(nests) == len(self.graph.stages) else None

    def derive(self) -> Nests:
        return tuple(default_schedule(self.graph, self.target))

    def attach(self, kernel: te.KernelOp, schedule: Nests) -> None:
        for stage, nest in zip(kernel.stages, schedule, strict=True):
            stage.nest = te.NestAttr(nest)

    def changes(self, schedule: Nests) -> Iterator[tuple[str, Nests]]:
        is_serial = sum(not nest.at for nest in schedule) > 1
        work = [estimate(product(x.shape) * instructions_per_vector(x)) for x in self.graph.stages]
        for number, (stage, nest) in enumerate(zip(self.graph.stages, schedule, strict=True)):
            has_tasks, is_light = not (nest.at or is_serial), work[number] < LIGHT * sum(work)
            tiles = () if is_light else tile_changes(stage, nest, self.target)
            loops = () if is_light and not has_tasks else loop_changes(stage, nest, has_tasks)
            for name, changed in (*tiles, *loops):
                yield f"{name} of stage {number}", _with_nest(schedule, number, changed)
            for step in (-1, 1) if nest.at else ():
                moved = replace(nest, at=(nest.at[0], nest.at[1] + step))
                yield f"place of stage {number}", with_entry(schedule, number, moved)
        for step in (-1, 1):  # A stage cannot pass one that reads it, so they also move together.
            moved = (replace(x, at=(x.at[0], x.at[1] + step)) if x.at else x for x in schedule)
            yield "places", tuple(moved)

    def verify(self, schedule: Nests) -> None:
        stages = self.graph.stages
        for number, (stage, nest) in enumerate(zip(stages, schedule, strict=True)):
            nest.verify(len(stage.shape))
            vectors = math.prod(nest.tile) * nest.across or math.prod(nest.tile) // nest.lanes
            require(
                vectors <= MOST_VECTORS
                and vectors * nest.unroll <= MOST_UNROLLED
                and max(nest.split, nest.prefetch) <= MOST_PARTS
                and nest.lanes <= MOST_LANES
                and len(nest.loops) <= 4 * len(nest.axes)
                and all(step.bit_length() < 32 for _, step in nest.loops),
                f"the nest of stage {number} is too large",
            )
            if nest.split > 1:
                splittable_sum(stage.expressions, nest.split)
            if nest.hoisted:
                hoistable(stage.expressions, len(nest.hoisted))
            if nest.at:
                self._verify_place(schedule, number)

    def _verify_place(self, schedule: Nests, number: int) -> None:
        stages, (host, depth) = self.graph.stages, schedule[number].at
        results = set(stages[number].results)
        require(number < host < len(stages), f"stage {number} cannot run inside stage {host}")
        require(
            schedule[host].parallel <= depth <= len(schedule[host].order),
            f"stage {number} cannot run inside {depth} loops of stage {host}",
        )
        require(results.isdisjoint(self.graph.outputs), "an output is at the top level")
        for reader, (stage, nest) in enumerate(zip(stages, schedule, strict=True)):
            if reader != host and any(load.tensor in results for load in stage.loads):
                is_inside = nest.at and (nest.at[0] != host or nest.at[1] >= depth)
                require(is_inside, f"stage {reader} reads stage {number} from outside its loop")

    def cycles(self, schedule: Nests, sizes: Mapping[str, int]) -> float:
        if (key := tuple(sizes.items())) not in self._models:
            self._models[key] = CostModel(self.graph, self.target, self.threads, sizes)
        return self._models[key].cycles(schedule)

    def compile(self, schedule: Nests) -> CpuCode:
        return compile_kernel(self.scheduled(schedule), self.target)


def _with_nest(schedule: Nests, number: int, nest: Nest) -> Nests:
    """The stages inside this one stay inside as many of its serial loops as they were."""
    shift = nest.parallel - schedule[number].parallel

    def placed(guest: Nest) -> Nest:
        if guest.at[:1] != (number,):
            return guest
        return replace(guest, at=(number, min(guest.at[1] + shift, len(nest.order))))

    return with_entry(tuple(map(placed, schedule)), number, nest)
