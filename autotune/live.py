"""Tunes models while they run, and swaps the winners in."""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from xdsl.dialects.builtin import StringAttr

from ..core.index import evaluate
from ..dialects import te
from ..dialects.text import parse_module, print_module
from ..lowering.search_space import SearchSpace
from ..runtime.executors import Executor
from ..runtime.kernel import KernelCode
from ..runtime.launches import with_codes
from ..runtime.model import Model
from ..runtime.model_build import Build, Shapes
from ..runtime.program import Program, Region
from ..runtime.tuning_window import WINDOW
from .benchmark import MeasureContext
from .machine import Machine
from .records import Budget, Choice, Record, Records, key_of
from .report import reporting
from .session import recorded, tune_here
from .workload import Usage, Workload, space_of

REMEMBERED_SHAPES = 256
REMEMBERED_REVISIONS = 16

Swaps = frozenset[tuple[str, Choice]]
"""The kernels that leave their compiled schedules, and for which."""


@dataclass
class _Shape:
    """What a build needs for inputs of one set of shapes."""

    symbols: Mapping[str, int]
    workloads: dict[str, list[Workload]]
    """By key. Kernels may differ in nothing but their names."""
    swaps: Swaps | None = None
    executor: Any = None
    call: Any = None
    absent: set[str] = field(default_factory=set)
    """Keys that were not on the disk either."""


class LiveTuner:
    """Holds the choices in memory. Dropping it gives every model its compiled kernels back."""

    def __init__(self) -> None:
        self._choices: OrderedDict[tuple[str, str], Choice | None] = OrderedDict()
        self._builds: WeakKeyDictionary[Build, _LiveBuild] = WeakKeyDictionary()
        self._laid_out: WeakSet[Build] = WeakSet()
        self._lock = threading.RLock()  # Two searches at once would spoil each other's times.

    @property
    def choices(self) -> int:
        return len(self._choices)

    def run(self, model: Model, inputs: list[Any]) -> list[Any]:
        if WINDOW.layout and WINDOW.is_tuning:
            with self._lock:
                self._tune_layout(model)
        return model._build.serve(self._run if WINDOW.kernels else Build.run, inputs)

    def program_of(self, build: Build, inputs: list[Any] | None) -> Program:
        with self._lock:
            live = self._builds.get(build)
            shapes = None if inputs is None else tuple(array.shape for array in inputs)
            return live.revised(live.swaps_for(shapes)) if live else build.program

    def _tune_layout(self, model: Model) -> None:
        """It changes the weights too, so the model keeps its new build for good."""
        if (build := model._build) not in self._laid_out and build.retune:
            if retuned := build.retune():
                model._build = build.continued_by(retuned)
            self._laid_out.add(model._build)

    def _run(self, build: Build, inputs: list[Any]) -> list[Any]:
        with self._lock:
            if (live := self._builds.get(build)) is None:
                live = self._builds[build] = _LiveBuild(build)
            shape = live.shape(build, tuple([array.shape for array in inputs]))
            if (swaps := self._look_up(shape, live)) != shape.swaps:
                shape.executor = live.executor(swaps)
                shape.call, shape.swaps = shape.executor.prepare(shape.symbols), swaps
                build.arena_bytes = shape.call.arena_bytes
            executor, call = shape.executor, shape.call
        return build.execute(executor, call, inputs)

    def _look_up(self, shape: _Shape, live: _LiveBuild) -> Swaps:
        hardware, found, missed = live.machine.name, dict[str, Choice | None](), list[Workload]()
        for key, (workload, *_) in shape.workloads.items():
            if (hardware, key) in self._choices:
                found[key] = self._choices[hardware, key]
                if Records.limit is not None:
                    live.records.mark_used(key)
            elif (WINDOW.is_tuning or key not in shape.absent) and (record := live.read(workload)):
                found[key] = record.choice
            else:
                shape.absent.add(key)
                missed.append(workload)
        WINDOW.count(len(found), len(shape.workloads))
        if missed and WINDOW.is_tuning:
            with reporting() as report:
                tuned = tune_here(
                    missed, MeasureContext(live.machine), Budget(WINDOW.steps), report
                )
            found |= {workload.key: record.choice for workload, record in tuned.items()}
        for key, choice in found.items():
            self._choices[hardware, key] = choice
            self._choices.move_to_end((hardware, key))
        while Records.limit is not None and len(self._choices) > Records.limit:
            self._choices.popitem(last=False)
        return frozenset(
            (workload.name, choice)
            for key, choice in found.items()
            if choice
            for workload in shape.workloads[key]
        )


class _LiveBuild:
    """One build's kernels as expressions again. It must not keep the build alive."""

    def __init__(self, build: Build) -> None:
        self.program, self._compiled = build.program, build.executor
        self.machine = Machine(self.program.target, build.settings)
        self.records = Records(self.machine.name)
        self._launches = {launch.kernel: launch for launch in self.program.launches}
        self._counts = Counter(launch.kernel for launch in self.program.launches)
        texts = {name: self.program.kernels[name].text for name in self._launches}
        self._spaces = {name: self._space(name, text) for name, text in texts.items() if text}
        self._shapes: OrderedDict[Shapes, _Shape] = OrderedDict()
        self._revisions: OrderedDict[Swaps, Executor] = OrderedDict()
        self._codes: dict[tuple[str, Choice], KernelCode] = {}

    def _space(self, name: str, text: str) -> SearchSpace[Any]:
        kernel = parse_module(text).ops.first
        assert isinstance(kernel, te.KernelOp)
        kernel.sym_name = StringAttr(name)
        return space_of(kernel, self.machine)

    def shape(self, build: Build, shapes: Shapes) -> _Shape:
        if shapes not in self._shapes:
            symbols, workloads = build.symbols(shapes), dict[str, list[Workload]]()
            for workload in self._workloads(symbols):
                workloads.setdefault(workload.key, []).append(workload)
            self._shapes[shapes] = _Shape(symbols, workloads)
        return _used(self._shapes, shapes, REMEMBERED_SHAPES)

    def _workloads(self, symbols: Mapping[str, int]) -> list[Workload]:
        """Of the kernels whose extents the inputs decide."""
        total = self.program.weights.size + self.program.state_bytes
        total += evaluate(self.program.arena_bytes, symbols)
        workloads = []
        for name, space in self._spaces.items():
            if symbols.keys() >= set(space.symbolic_dimensions):
                sizes = {dimension: symbols[dimension] for dimension in space.symbolic_dimensions}
                places = self._launches[name].buffers[: len(space.graph.inputs)]
                kept = (Region.WEIGHTS, Region.STATE)
                weights = [n for n, place in enumerate(places) if place.region in kept]
                others = max(total - space.operand_bytes(sizes), 0)
                usage = Usage([sizes], weights, others, self._counts[name])
                workloads.append(Workload(space, usage, sizes))
        return workloads

    def read(self, workload: Workload) -> Record | None:
        """Its record, or the one that gave it its schedule when it was compiled."""
        if (record := recorded(workload, self.records)) or workload.only_for:
            return record
        space = workload.space
        applied = self.records.get(key_of(space.expressions, {}))
        is_applied = applied and applied.choice == space.encode(space.start)
        return replace(applied, choice=None) if applied and is_applied else None

    def swaps_for(self, shapes: Shapes | None) -> Swaps:
        """Those of the last call with these shapes. With none, those that suit every shape."""
        if shapes is not None:
            return (shapes in self._shapes and self._shapes[shapes].swaps) or frozenset()
        last = self.swaps_for(next(reversed(self._shapes))) if self._shapes else ()
        return frozenset(swap for swap in last if not self._spaces[swap[0]].symbolic_dimensions)

    def executor(self, swaps: Swaps) -> Executor:
        if swaps not in self._revisions:
            self._revisions[swaps] = (
                self._compiled.revised(self.revised(swaps)) if swaps else self._compiled
            )
        return _used(self._revisions, swaps, REMEMBERED_REVISIONS)

    def revised(self, swaps: Swaps) -> Program:
        for name, choice in swaps - self._codes.keys():
            space = self._spaces[name]
            schedule = space.decode(choice)
            text = print_module(space.scheduled(schedule))
            self._codes[name, choice] = replace(space.compile(schedule), text=text)
        return with_codes(self.program, {swap[0]: self._codes[swap] for swap in swaps})


def _used(table: OrderedDict[Any, Any], key: Any, limit: int) -> Any:
    table.move_to_end(key)
    if len(table) > limit:
        table.popitem(last=False)
    return table[key]
