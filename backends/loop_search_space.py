"""The tile sizes of a loop kernel, for the tuner."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.printer import Printer

from ..core.targets import CpuTarget
from ..dialects import plan
from ..dialects.common.syntax import IndicesAttr, require
from ..dialects.settings import record_target
from ..dialects.te.stage_graph import StageGraph
from ..dialects.te.terms import TensorRef
from ..lowering.cpu import llvm
from ..lowering.cpu.upstream.emitter import dtype_of
from ..lowering.search_space import SearchSpace, with_entry
from ..passes.affine import sets
from ..passes.affine.loops import LOOPS
from ..passes.polyhedral.regions import SCHEDULE, scops_in
from ..passes.polyhedral.schedule import SchedulePass
from ..passes.polyhedral.scop import Scop
from ..passes.polyhedral.tile import Sizes, tile
from ..runtime.kernel import KernelCode
from .loop_kernels import after_tiling, generating

Tiles = tuple[Sizes, ...]
"""The sizes for each band that is tiled."""

_LARGEST = 4096
_FIRST_CUTS = 256, 32
"""For a loop that is whole."""


def can_run_alone(kernel: FuncOp) -> bool:
    """Whether it has tiles, and is sure to end quietly on any data."""
    names = {op.name for op in kernel.walk()}
    bounded = not any(
        x in LOOPS or x in ("scf.while", "cf.br", "cf.cond_br") for x in names - _AFFINE
    )
    is_quiet = names.isdisjoint(("func.call", "vector.print"))
    return bounded and is_quiet and any(SCHEDULE in op.attributes for op in kernel.walk())


_AFFINE = {"affine.for", "affine.parallel"}


class LoopSearchSpace(SearchSpace[Sizes]):
    """Every candidate passes the check of legality, so all give the same results."""

    attribute = IndicesAttr

    def __init__(self, kernel: FuncOp, inputs: int, target: CpuTarget) -> None:
        self.kernel, self.target = kernel, target
        shapes = (plan.argument_shape(kernel, n) for n in range(len(kernel.args)))
        tensors = list(map(TensorRef, shapes, (dtype_of(x.type) for x in kernel.args)))
        self.graph = StageGraph(tensors[:inputs], [], tensors[inputs:])

    @cached_property
    def expressions(self) -> str:
        """With its schedules, so that a record never replaces one that was made otherwise."""
        Printer(text := StringIO()).print_region(self.kernel.body)
        return text.getvalue()

    def own(self) -> None:
        return None

    def derive(self) -> Tiles:
        return self._retile(self._alone(), None)

    def attach(self, kernel: FuncOp, schedule: Tiles) -> None:
        self._retile(module := self._alone(), schedule)
        for op, copy in zip(kernel.walk(), next(iter(module.ops)).walk(), strict=True):
            if SCHEDULE in copy.attributes:
                op.attributes[SCHEDULE] = copy.attributes[SCHEDULE]

    def changes(self, schedule: Tiles) -> Iterator[tuple[str, Tiles]]:
        for band, sizes in enumerate(schedule):
            for place, size in enumerate(sizes):
                for other in (size // 2, size * 2, 0) if size else _FIRST_CUTS:
                    name = "longer tile" if other > size > 0 or not other else "shorter tile"
                    yield name, with_entry(schedule, band, with_entry(sizes, place, other))

    def verify(self, schedule: Tiles) -> None:
        require(
            list(map(len, schedule)) == list(map(len, self.start)), "it needs a size for each loop"
        )
        fits = all(isinstance(n, int) and 0 <= n <= _LARGEST for sizes in schedule for n in sizes)
        require(fits or schedule == self.start, f"a size must be from 0 to {_LARGEST}")

    def cycles(self, schedule: Tiles, sizes: Mapping[str, int]) -> float:
        """There is no model, so the kinds of change that have lost least go first."""
        return 1

    def compile(self, schedule: Tiles) -> KernelCode:
        module = self._alone()
        if schedule != self.start:
            self._retile(module, schedule)
        for step in generating(plain=False):
            step.apply(Context(), module)
        (kernel,) = module.ops
        assert isinstance(kernel, FuncOp)
        return llvm.compile_kernel(kernel, self.target)

    def _alone(self) -> ModuleOp:
        record_target(module := ModuleOp([self.kernel.clone()]), self.target)
        return module

    def _retile(self, module: ModuleOp, given: Tiles | None) -> Tiles:
        """Schedules it anew, and gives the sizes that it used."""
        used: list[Sizes] = []

        def choose(default: Sizes) -> Sizes:
            used.append(default if given is None else given[len(used)])
            return used[-1]

        for region in scops_in(module):
            region.attributes[SCHEDULE] = StringAttr("")
            with sets.bounded(sets.MAX_OPERATIONS):
                SchedulePass().run(scop := Scop(region))
                tile(scop, choose)
        for step in after_tiling():
            step.apply(Context(), module)
        return tuple(used)
