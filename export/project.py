"""A compiled model, as the writers of projects see it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from ..backends import backend_for
from ..backends.kernels import Kernel, blamed_on, kernels_of
from ..core.dtypes import DType
from ..core.index import Index
from ..dialects import plan
from ..dialects.settings import target_of
from ..driver.compilation import Compilation
from ..driver.link.program import link_program, weights_for
from ..driver.observer import Observer
from ..driver.options import Options
from ..runtime.kernel import KernelCode
from ..runtime.program import Program

Chunk: TypeAlias = bytes | memoryview
Content: TypeAlias = str | Chunk | list[Chunk]
Files: TypeAlias = Iterator[tuple[str, Content]]
"""Paths inside a project, and what they hold."""

_LONGEST_NAME = 48


class Operands(NamedTuple):
    """What every launch of one kernel reads and then writes."""

    inputs: int
    sizes: tuple[Index, ...]
    dtypes: tuple[DType, ...]


@dataclass(frozen=True)
class Project:
    name: str
    """An identifier, which the library and its functions are named after."""
    options: Options
    module: ModuleOp
    """Lowered to loops."""
    program: Program
    """Its generated kernels have no machine code, so making it needs no device or toolchain."""

    @staticmethod
    def of(compilation: Compilation, name: str, observer: Observer) -> Project:
        manager = compilation.planned(observer)
        manager.run_through("loops")
        module, codes = manager.module, dict[str, KernelCode]()
        for kernel in kernels_of(module):
            with blamed_on(kernel):
                codes[kernel.sym_name.data] = backend_for(target_of(module)).describe(kernel)
        observer.working_on("Linking the weights")
        program = link_program(module, codes, weights_for(module, manager.context))
        program.require_storable("a project cannot hold")
        return Project(name, manager.options, module, program)

    @cached_property
    def operands(self) -> dict[str, Operands]:
        """By the kernel's symbol, in the order of first use."""
        return {
            op.callee.string_value(): Operands(
                len(op.inputs),
                tuple(map(plan.bytes_of, op.operands)),
                tuple(plan.layout_of(buffer)[1] for buffer in op.operands),
            )
            for op in self.module.walk()
            if isinstance(op, plan.KernelWorkOp)
        }

    @cached_property
    def kernel_names(self) -> dict[str, str]:
        """For each kernel's symbol, a name of its own that suits C and any file system."""
        return {
            symbol: f"kernel_{number}_{identifier(symbol)[:_LONGEST_NAME]}"
            for number, symbol in enumerate(self.operands)
        }

    @cached_property
    def generated(self) -> dict[str, Kernel]:
        """The kernels that are not hand-written, by their symbols."""
        kernels = {kernel.sym_name.data: kernel for kernel in kernels_of(self.module)}
        return {symbol: kernels[symbol] for symbol in self.operands if symbol in kernels}

    @property
    def hand_written(self) -> list[str]:
        return [symbol for symbol in self.operands if symbol not in self.generated]

    def kernel_files(self) -> dict[str, list[str]]:
        """The generated kernels' symbols, by the path of their file without its suffix."""
        symbols, count = list(self.generated), self.options.kernels_files_number
        if not self.options.kernels_as_files:
            return {"kernels": symbols}
        if count < 1:
            return {f"kernels/{self.kernel_names[symbol]}": [symbol] for symbol in symbols}
        return {f"kernels/part_{n}": symbols[n::count] for n in range(min(count, len(symbols)))}


def identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII)


def library_name(folder: str) -> str:
    """What a project in a folder of this name is called."""
    name = identifier(folder).strip("_") or "model"
    return f"model_{name}" if name[0].isdigit() else name
