"""The one floating-point state that Lamina computes in: round to nearest, with subnormals.

A thread has its own, which a caller or a library built with ``-ffast-math`` may have changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_int64
from functools import cache
from typing import Any

from ...core.targets.cpu import CpuTarget
from .jit import Loader, assemble

# Each defines the default state, and a function that sets a state and returns the one before.
_SOURCES = {
    "x86_64": """
@default_float_state = private constant i64 8064  ; MXCSR with every exception masked
define i64 @lamina_swap_float_state(i64 %new) {
entry:
  %register.at = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %register.at)
  %register = load i32, ptr %register.at
  %old = zext i32 %register to i64
  %changes = xor i64 %old, %new
  %same = icmp ult i64 %changes, 64               ; The low bits only record exceptions.
  br i1 %same, label %done, label %write
write:
  %narrow = trunc i64 %new to i32
  store i32 %narrow, ptr %register.at
  call void @llvm.x86.sse.ldmxcsr(ptr %register.at)
  br label %done
done:
  ret i64 %old
}
""",
    "aarch64": """
@default_float_state = private constant i64 0     ; FPCR
define i64 @lamina_swap_float_state(i64 %new) {
entry:
  %old = call i64 @llvm.aarch64.get.fpcr()
  %same = icmp eq i64 %old, %new
  br i1 %same, label %done, label %write
write:
  call void @llvm.aarch64.set.fpcr(i64 %new)
  br label %done
done:
  ret i64 %old
}
""",
}
_RESET = """
define i64 @lamina_reset_float_state() {
  %default = load i64, ptr @default_float_state
  %old = call i64 @lamina_swap_float_state(i64 %default)
  ret i64 %old
}
"""


def float_state_source(target: CpuTarget) -> str:
    return _SOURCES[target.architecture] + _RESET


@cache
def _library() -> tuple[Any, Any, Loader]:
    loader, code = Loader(), assemble(float_state_source(CpuTarget.host()), CpuTarget.host())
    reset, swap = loader.load(code, ["lamina_reset_float_state", "lamina_swap_float_state"])
    return CFUNCTYPE(c_int64)(reset), CFUNCTYPE(c_int64, c_int64)(swap), loader


@contextmanager
def default_float_state() -> Iterator[None]:
    """For what Python and NumPy compute, such as folded constants. Kernels see to their own."""
    reset, swap, _ = _library()
    callers = reset()
    try:
        yield
    finally:
        swap(callers)
