"""Loads object code into this process."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import llvmlite.binding as llvm

from ...core.targets.cpu import CpuTarget


def assemble(source: str, target: CpuTarget) -> bytes:
    """The object code of a module in LLVM's text."""
    machine = target.machine()
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        return machine.emit_object(module)


@cache
def _expose_helpers() -> None:
    """LLVM calls these libraries for maths, and for conversions that the CPU cannot do itself."""
    for library in ("libm.so.6", "libgcc_s.so.1"):
        with suppress(OSError):  # Other systems keep the same functions in their C library.
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)


class Loader:
    """Owns the code that it loads, which is unloaded when the loader is dropped."""

    def __init__(self) -> None:
        _expose_helpers()
        # LLVM names a missing symbol only on the standard error, so that is left on.
        # JITLink keeps code within the reach of its constants. The default linker maps each apart.
        self._jit = llvm.create_lljit_compiler(CpuTarget.host().machine(), use_jit_link=True)
        self._libraries: list[llvm.ResourceTracker] = []

    def load(self, code: bytes, symbols: Sequence[str]) -> list[int]:
        """The addresses of ``symbols``. Raises RuntimeError if the code cannot be linked."""
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        library = builder.link(self._jit, f"library{len(self._libraries)}")
        self._libraries.append(library)
        return [library[symbol] for symbol in symbols]
