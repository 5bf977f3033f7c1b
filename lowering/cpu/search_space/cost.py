"""Ranks loop nests by a model of one core's ports, its caches, and the sharing of tasks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....core.dtypes import bytes_of
from ....core.index import Index, evaluate, product
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest, terms
from ....dialects.te.stage_graph import Stage, StageGraph, axis_name
from ...work import INSTRUCTIONS, INSTRUCTIONS_PER_CYCLE, operations
from ..loops.regions import Span, needed_boxes

# Round figures for a server's core. Only their ratios matter.
PORTS = 2
"""For arithmetic, and as many for loads."""
LATENCY = 4
LOOP_INSTRUCTIONS = 3
TILE_CYCLES = 6
TASK_CYCLES = 150
HANDOVER_CYCLES = 2000
L2_BYTES_PER_CYCLE, L3_BYTES_PER_CYCLE = 64, 16
"""Above the real rates, since fetching mostly overlaps arithmetic."""


@dataclass(frozen=True)
class _Data:
    """A tensor, and for each axis of a stage, the share of it that one position needs."""

    size: float
    shares: Sequence[float]

    def within(self, box: Sequence[float], shape: Sequence[int]) -> float:
        axes = zip(self.shares, box, shape, strict=True)
        return self.size * math.prod(
            share + (1 - share) * (side - 1) / max(extent - 1, 1) for share, side, extent in axes
        )


class CostModel:
    def __init__(
        self, graph: StageGraph, target: CpuTarget, threads: int, sizes: Mapping[str, int]
    ) -> None:
        self.graph, self.target, self.threads, self.sizes = graph, target, threads, sizes
        self.shapes = {stage: list(map(self.size, stage.shape)) for stage in graph.stages}
        self.operands = {stage: self._operands(stage) for stage in graph.stages}
        self._needs: dict[Stage, dict[Stage, _Data]] = {}

    def size(self, index: Index) -> int:
        return max(evaluate(index, self.sizes), 1)

    def cycles(self, nests: Sequence[Nest]) -> float:
        stages = self.graph.stages
        roots = [number for number, nest in enumerate(nests) if not nest.at]
        work = sum(self._root_cycles(number, nests) for number in roots)
        nest = nests[roots[0]]
        tasks = self._levels(stages[roots[0]], nest)[nest.parallel][0] if len(roots) == 1 else 1
        if tasks == 1 or self.threads == 1:
            return work + tasks * TASK_CYCLES
        rounds = math.ceil(tasks / self.threads) + 0.25  # Threads never finish together.
        return rounds * (work / tasks + TASK_CYCLES) + HANDOVER_CYCLES

    def _root_cycles(self, number: int, nests: Sequence[Nest]) -> float:
        root, nest = self.graph.stages[number], nests[number]
        shape, levels = self.shapes[root], self._levels(root, nest)
        total = math.prod(shape) * self._element_cycles(root, nest) + self._fetching(root, nest)
        held = 0.0
        for stage, guest in zip(self.graph.stages, nests, strict=True):
            if guest.at[:1] == (number,) and (needed := self._needed_by(root).get(stage)):
                turns, box = levels[sum(map(bool, nest.order[: guest.at[1]]))]
                elements = needed.within(box, shape)
                total += turns * (elements * self._element_cycles(stage, guest) + 10 * TILE_CYCLES)
                held += elements * stage.results[0].dtype.itemsize
        return total * (1 + 0.1 * math.log2(max(2 * held / self.target.l2_bytes, 1)))

    def _levels(self, stage: Stage, nest: Nest) -> list[tuple[int, list[float]]]:
        """Inside each number of loops: how often that point is reached, and the box it covers."""
        shape = self.shapes[stage]
        windows = [float(math.prod(shape[axis] for axis in fused)) for fused in nest.axes]
        levels: list[tuple[int, list[float]]] = [(1, list(shape))]
        for fused, step in nest.loops:
            trips = math.ceil(windows[fused] / (step * nest.tile[fused]))
            left = windows[fused] = windows[fused] / trips
            turns, box = levels[-1][0] * trips, list(levels[-1][1])
            for axis in reversed(nest.axes[fused]):
                box[axis], left = min(left, shape[axis]), max(left / shape[axis], 1)
            levels.append((turns, box))
        return levels

    def _fetching(self, stage: Stage, nest: Nest) -> float:
        """An operand is fetched again for each turn of the loops whose data outgrows a cache."""
        shape, levels, operands = (
            self.shapes[stage],
            self._levels(stage, nest),
            self.operands[stage],
        )
        sizes = [[x.within(box, shape) for x in operands] for _, box in levels]
        held = [sum(level) for level in sizes]
        held[-2:] = [size / nest.split for size in held[-2:]]  # Parts enclose the innermost loop.
        caches = self.target.l1_bytes, self.target.l2_bytes
        total = 0.0
        for capacity, rate in zip(caches, (L2_BYTES_PER_CYCLE, L3_BYTES_PER_CYCLE), strict=True):
            fits = next((n for n, size in enumerate(held) if size <= 0.75 * capacity), None)
            # The loop around one that fits still keeps whatever it does not step through.
            depth = len(levels) - 1 if fits is None else max(fits - 1, 0)
            total += levels[depth][0] * sum(sizes[depth]) / rate
        return total

    def _element_cycles(self, stage: Stage, nest: Nest) -> float:
        extents = [math.prod(self.shapes[stage][axis] for axis in fused) for fused in nest.axes]
        counts = [min(size, extent) for size, extent in zip(nest.tile, extents, strict=True)]
        # A tile at the end of an axis is shorter, which saves about half of what it leaves out.
        tiles = math.prod(
            (math.ceil(extent / count) + extent / count) / 2
            for count, extent in zip(counts, extents, strict=True)
        )
        if counts and not nest.across:
            counts[-1] = math.ceil(counts[-1] / nest.lanes)
        points = math.prod(counts)
        outside = self.size(operations(stage.likely_expressions, INSTRUCTIONS))
        cycles = float(TILE_CYCLES)
        for term in terms.reductions(*stage.likely_expressions):
            outside -= self.size(operations([term], INSTRUCTIONS))
            steps = self.size(product(dict(term.axes).values())) / (nest.lanes * nest.across or 1)
            cycles += steps * self._step_cycles(term, nest, counts)
            cycles += points * (nest.split - 1 + bool(nest.across) * nest.lanes)
        cycles += points * (max(outside, 0) / PORTS + len(stage.results))
        return tiles * cycles / math.prod(extents)

    def _step_cycles(self, term: terms.Reduce, nest: Nest, counts: Sequence[int]) -> float:
        """One step of a reduction over a whole tile, whose points share the loads that they can."""
        ways = nest.across or 1
        accumulators = math.prod(counts) * ways
        reads = [
            ways
            * math.prod(
                count
                for fused, count in zip(nest.axes, counts, strict=True)
                if any(axis_name(axis) in load.names for axis in fused)
            )
            for load in terms.loads(term.body)
        ]
        kept = min(reads) + 1 if len(reads) > 1 else 1
        spilled = max(accumulators + kept - self.target.vector_registers, 0)
        arithmetic = accumulators * self.size(operations([term.body], INSTRUCTIONS))
        loads = sum(reads) + 2 * spilled
        issuing = (arithmetic + loads + LOOP_INSTRUCTIONS / nest.unroll) / INSTRUCTIONS_PER_CYCLE
        limit = max(arithmetic / PORTS + spilled, loads / PORTS, LATENCY)
        return max(limit, issuing) + 0.1 * issuing

    def _operands(self, stage: Stage) -> list[_Data]:
        shape = self.shapes[stage]
        names: dict[terms.TensorRef, set[str]] = {}
        for load in stage.loads:
            names.setdefault(load.tensor, set()).update(load.names)
        names |= {tensor: set(map(axis_name, range(len(shape)))) for tensor in stage.results}
        return [
            _Data(
                self.size(bytes_of(tensor.shape, tensor.dtype)),
                [1 / extent if axis_name(n) in used else 1 for n, extent in enumerate(shape)],
            )
            for tensor, used in names.items()
        ]

    def _needed_by(self, root: Stage) -> dict[Stage, _Data]:
        """In elements, from bounds inference on one slice along each axis."""

        def elements(box: Sequence[Span]) -> dict[Stage, int]:
            stages, inputs = self.graph.stages, self.graph.inputs
            boxes = needed_boxes(stages, root, tuple(box), inputs)
            return {x: math.prod(self.size(span.extent) for span in y) for x, y in boxes.items()}

        if root not in self._needs:
            whole = list(map(Span.whole, root.shape))
            slices = [
                elements([*whole[:axis], Span(extent // 2, 1, 1), *whole[axis + 1 :]])
                for axis, extent in enumerate(self.shapes[root])
            ]
            self._needs[root] = {
                stage: _Data(count, [each[stage] / count for each in slices])
                for stage, count in elements(whole).items()
            }
        return self._needs[root]
