"""What the driver asks of a back end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ..core.index import Index
from ..dialects import plan, te
from ..lowering.search_space import SearchSpace
from ..runtime.kernel import KernelCode
from .kernel_workers import Helpers
from .kernels import Job, Kernel
from .options import PipelineOptions

Stage: TypeAlias = Literal[
    "layout", "fuse", "kernels", "schedule", "after:schedule", "plan", "after:plan-build", "loops"
]
"""Where ``driver/pipeline.py`` runs a back end's passes."""


class Backend(Protocol):
    """A back end is made for one target, which its constructor takes."""

    def passes(self, stage: Stage, options: PipelineOptions) -> Iterator[ModulePass]: ...

    def search_space(self, kernel: te.KernelOp, threads: int) -> SearchSpace[Any]:
        """The schedules that the tuner may try."""
        ...

    def loop_search_space(self, kernel: FuncOp, inputs: int) -> SearchSpace[Any] | None:
        """The same for a loop kernel with so many inputs, if it can be tuned."""
        return None

    def start_helpers(self, module: ModuleOp, helpers: Helpers) -> None:
        """Called before the passes, so that helper processes can do their imports meanwhile."""
        return

    def cache_key(self, text: str, optimise: bool) -> str:
        """Of the kernel with this text. It covers everything that the code depends on."""
        ...

    def cached_code(self, key: str) -> KernelCode | None: ...

    def compile_kernels(
        self, kernels: Mapping[Job, Kernel], helpers: Helpers, optimise: bool
    ) -> Iterator[tuple[Job, KernelCode]]:
        """Compiles and caches the kernels, and gives each as it is finished."""
        ...

    def describe(self, kernel: Kernel) -> KernelCode:
        """How to launch a lowered kernel. It needs no toolchain, and gives no machine code."""
        ...

    def emit(self, kernels: Sequence[Kernel], form: str) -> str:
        """The kernels as text, in one of the device's ``forms``."""
        ...

    def build_hand_written(self, op: plan.HandWrittenOp) -> tuple[KernelCode, tuple[Index, ...]]:
        """The code of a registered kernel, and the extents to launch it with."""
        ...
