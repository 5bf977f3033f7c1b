"""Chooses the tasks of a kernel of several stages, and the loop that each earlier stage runs in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....core.dtypes import bytes_of
from ....core.index import product
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest
from ....dialects.te.stage_graph import Stage, StageGraph
from ....dialects.te.terms import Load
from ....passes.panels import MEMORY_BYTES_PER_CYCLE
from ...work import SMALLEST_TASK
from ..loops.regions import Span, needed_boxes, unnamed
from ..loops.tiling import tilings_of
from .tasks import Sizes, cycles_per_element, tile_counts, with_tasks
from .tiles import Tiled

NOMINAL_CORES = 4
"""Tasks never depend on the real number, or results would."""

LONG = 4096
"""What a symbolic dimension is taken to be, to see whether a choice of tasks still suits it."""

PART_OF_A_WIDTH = 1.3
"""How much slower a contraction is there: finding each row divides by a symbolic width."""

ROW_BLOCK = 2048
"""Elements to make at once: enough to overlap rows' latencies, and few enough for the L1 cache."""


class Placer:
    def __init__(
        self, graph: StageGraph, tiled: Mapping[Stage, Tiled], target: CpuTarget, sizes: Sizes
    ) -> None:
        self.graph, self.tiled, self.target, self.sizes = graph, tiled, target, sizes
        *self.earlier, self.root = graph.stages
        self.nest = tiled[self.root].nest
        self.counts = tile_counts(self.root.shape, self.nest)
        self.tiles = [sizes(count) for count in self.counts]
        self.costs = {x: cycles_per_element(x, tiled[x].nest, sizes) for x in graph.stages}
        self.whole_boxes = self.boxes(self.tiles)
        self.whole = self.work(self.whole_boxes)
        self.repeated: list[set[Stage]] = []
        """For each fused axis, the stages that would cost more if it were taken tile by tile."""
        for fused in range(len(self.tiles)):
            work = self.work_in_steps(fused, 1)
            self.repeated.append({x for x in work if work[x] > self.whole[x] * 1.05})
        if self.tiles:
            # Narrower than a packed panel, an earlier contraction would lose its vectors.
            self.repeated[-1] |= {x for x in self.earlier if self._unit(x) > 1}

    def work_in_steps(self, fused: int, step: int) -> dict[Stage, float]:
        """The work of all the blocks that one fused axis makes, ``step`` tiles at a time."""
        extent = self.sizes(product(self.root.shape[axis] for axis in self.nest.axes[fused]))
        blocks = max(extent / (step * self.nest.tile[fused]), 1)
        steps = [step if n == fused else count for n, count in enumerate(self.tiles)]
        return {stage: work * blocks for stage, work in self.work(self.boxes(steps)).items()}

    def _unit(self, stage: Stage) -> int:
        """The root's tiles along its last fused axis that make whole panels of ``stage``."""
        tiled = self.tiled[stage]
        if not tiled.operands or stage.shape[-1] != self.root.shape[-1]:
            return 1
        return math.lcm(tiled.nest.tile[-1], self.nest.tile[-1]) // self.nest.tile[-1]

    def boxes(self, steps: Sequence[int]) -> dict[Stage, list[int]]:
        """The extents of each stage that a block of ``steps`` tiles needs."""
        whole = tuple(map(Span.whole, self.root.shape))
        tilings = tilings_of(self.nest.axes, self.nest.tile, 1, whole, balanced=False)
        spans: dict[int, Span] = {}
        for fused, tiling, step, tiles in zip(
            self.nest.axes, tilings, steps, self.tiles, strict=True
        ):
            window = Span(step * (2 * step < tiles), step, step)
            box = tiling.spans if step >= tiles else tiling.box(window, unnamed)
            spans.update(zip(fused, box, strict=True))
        box = tuple(spans[axis] for axis in sorted(spans))
        boxes = needed_boxes(self.graph.stages, self.root, box, self.graph.inputs)
        boxes[self.root] = box
        return {stage: [self.sizes(span.extent) for span in box] for stage, box in boxes.items()}

    def work(self, boxes: Mapping[Stage, Sequence[int]]) -> dict[Stage, float]:
        work = {}
        for stage, box in boxes.items():
            work[stage] = self.costs[stage] * math.prod(box)
            if (tiled := self.tiled[stage]).operands:
                rows = math.prod(box[axis] for axis in tiled.nest.axes[-2])
                work[stage] *= (max(rows, self._rows_per_fetch(tiled.operands[1])) + 2) / rows
        return work

    def _rows_per_fetch(self, columns: Load) -> float:
        """How many rows could use a vector of ``columns`` in the time that it takes to arrive."""
        size = self.sizes(bytes_of(columns.tensor.shape, columns.dtype))
        is_far = columns.tensor in self.graph.inputs and size > self.target.l2_bytes
        return 2 * self.target.vector_bytes / MEMORY_BYTES_PER_CYCLE if is_far else 0

    def _slowing(self, stage: Stage, box: Sequence[int]) -> float:
        """A contraction's rows may be the pixels of an image, and a box may cut its width."""
        if not (tiled := self.tiled[stage]).operands:
            return 1
        whole = self.whole_boxes[stage]
        inner = [axis for axis in tiled.nest.axes[-2] if whole[axis] > 1][1:]
        return PART_OF_A_WIDTH if any(box[axis] < whole[axis] for axis in inner) else 1

    def cycles(self, steps: Sequence[int]) -> float:
        """A rough time for the kernel, which weighs repeated work against balance and cache."""
        boxes = self.boxes(steps)
        tasks = math.prod(math.ceil(x / step) for x, step in zip(self.tiles, steps, strict=True))
        share = math.prod(x / step for x, step in zip(self.tiles, steps, strict=True))
        task = sum(work * self._slowing(x, boxes[x]) for x, work in self.work(boxes).items())
        outermost = next((fused for fused, step in enumerate(steps) if step > 1), None)
        held = sum(
            bytes_of(boxes[stage], stage.results[0].dtype)
            for stage in (self.repeated[outermost] if outermost is not None else boxes)
            if stage in boxes
        )
        spilling = 1 + 0.25 * math.log2(max(held / (self.target.l2_bytes / 2), 1))
        rounds = max(share / NOMINAL_CORES, 1) + 0.5 * (tasks > 1)
        return (task * spilling + 0.05 * SMALLEST_TASK) * rounds + SMALLEST_TASK * (tasks > 1)

    def tasks(self) -> Nest:
        """Halves whichever fused axis gains most, for as long as one does."""
        steps, units = list(self.tiles), [1] * len(self.tiles)
        if units:
            units[-1] = math.lcm(*map(self._unit, self.earlier))
        best, chosen = self.cycles(steps), steps
        for _ in range(sum(x.bit_length() for x in self.tiles)):
            halved = [
                [*steps[:fused], half, *steps[fused + 1 :]]
                for fused, unit in enumerate(units)
                if (half := _half(steps[fused], self.tiles[fused], unit)) < steps[fused]
            ]
            # Of near equals take the outermost, whose tasks are consecutive in memory.
            scored = [(self.cycles(x), n, x) for n, x in enumerate(halved)]
            if not scored:
                break
            cycles, _, steps = min(scored, key=lambda x: x[0] * 1.02 ** x[1])
            if cycles < best:
                best, chosen = cycles, steps
            elif cycles > 2 * best:
                break
        divided = {
            fused: step for fused, step in enumerate(chosen) if self._may_divide(fused, step)
        }
        nest = with_tasks(self.nest, self.counts, divided, range(len(chosen)))
        return self.with_row_blocks(nest, chosen)

    def _may_divide(self, fused: int, step: int) -> bool:
        """A symbolic axis stays whole if, when long, blocks of ``step`` would double the work."""
        if isinstance(self.counts[fused], int):
            return True
        long = Placer(self.graph, self.tiled, self.target, Sizes({}, LONG))
        return sum(long.work_in_steps(fused, step).values()) < 2 * sum(long.whole.values())

    def with_row_blocks(self, nest: Nest, steps: Sequence[int]) -> Nest:
        rows = len(steps) - 2
        if rows < 0 or (rows, 1) not in nest.loops[nest.parallel :]:
            return nest
        row = steps[-1] * nest.tile[-1] * nest.tile[rows]
        most = 1 if self.tiled[self.root].operands else max(ROW_BLOCK // row, 1)
        is_whole = rows not in dict(nest.loops[: nest.parallel])
        block = max(n for n in range(1, most + 1) if is_whole or steps[rows] % n == 0)
        at = nest.loops.index((rows, 1))
        return replace(
            nest, loops=(*nest.loops[:at], *[(rows, block)] * (block > 1), *nest.loops[at:])
        )

    def depths(self, nest: Nest) -> dict[Stage, int]:
        """Each stage goes inside as many loops as it can without being computed again."""
        inner = nest.loops[nest.parallel : -1]
        if len(inner) > 1 and inner[-1][0] == inner[-2][0]:
            inner = inner[:-1]  # Stay with the block of rows.
        depths: dict[Stage, int] = {}
        for stage in reversed(self.earlier):
            stops = (n for n, (fused, _) in enumerate(inner) if stage in self.repeated[fused])
            own = nest.parallel + next(stops, len(inner))
            readers = (x for x in depths if any(y.tensor in stage.results for y in x.loads))
            depths[stage] = min([own, *(depths[x] for x in readers)])
        return depths


def _half(step: int, count: int, unit: int) -> int:
    """About half of ``step``: a multiple of ``unit`` that, if one is near, divides ``count``."""
    half = math.ceil(step / 2 / unit) * unit
    near = range(half, step // 3 - 1, -unit) if step > 2 else ()
    return next((n for n in near if n > 0 and count % n == 0), half)
