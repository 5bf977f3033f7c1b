"""The CPU's passes on the loops that a user wrote."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.passes import ModulePass

from ..passes.affine.interchange import InterchangePass
from ..passes.affine.mark_loops import MarkLoopsPass
from ..passes.affine.raise_loops import RaiseLoopsPass
from ..passes.affine.scalrep import ScalrepPass
from ..passes.polyhedral.codegen import CodegenPass
from ..passes.polyhedral.contractions import ContractionsPass
from ..passes.polyhedral.detect import DetectPass
from ..passes.polyhedral.parallelize import ParallelizePass
from ..passes.polyhedral.schedule import SchedulePass
from ..passes.polyhedral.tile import TilePass
from ..passes.polyhedral.vectorize import VectorizePass
from .options import PipelineOptions
from .protocol import Stage


def loop_passes(stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]:
    if stage == "schedule" and options.polyhedral:
        yield RaiseLoopsPass()
        yield InterchangePass()  # Once it is known which loops are not affine.
        yield DetectPass()
        yield SchedulePass()
        yield TilePass()
        yield from after_tiling()
    elif stage == "plan":  # So that the text of the stage before has schedules to edit.
        yield from generating(plain=options.plain)


def after_tiling() -> Iterator[ModulePass]:
    yield ParallelizePass()  # Over the tiles, before anything splits their points.
    yield ContractionsPass()
    yield VectorizePass()  # Last, for what is no contraction.


def generating(*, plain: bool) -> Iterator[ModulePass]:
    yield CodegenPass()
    if not plain:
        yield ScalrepPass()  # It makes the reductions that the next pass looks for.
        yield MarkLoopsPass()
