"""How a pass compiles other modules, without importing the pass manager that runs it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..runtime.kernel import KernelCode
from ..runtime.model import Model
from ..runtime.settings import RunSettings


@runtime_checkable
class Compiler(Protocol):
    def lower(self, module: ModuleOp, stage: str, **options: Any) -> None:
        """Runs the pipeline on ``module``, through ``stage``."""
        ...

    def compile(self, module: ModuleOp) -> Mapping[str, KernelCode]:
        """The code of its kernels, by their symbols."""
        ...

    def link(
        self, module: ModuleOp, codes: Mapping[str, KernelCode], settings: RunSettings
    ) -> Model:
        """``module`` must have been through the stage ``plan``."""
        ...


def compiler_in(context: Context) -> Compiler:
    assert isinstance(context, Compiler), "this pass must be run by Lamina's pass manager"
    return context
