"""The kernels of a module, as every back end sees them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ..dialects import plan, simd, simt, te
from ..dialects.common.array_syntax import WeightPrinter
from ..dialects.common.diagnostics import place_of
from ..dialects.common.syntax import find_symbol
from ..errors import LaminaError
from ..runtime.kernel import KERNEL_SYMBOL

Kernel = te.KernelOp | plan.RoutineOp | FuncOp | simd.KernelOp | simt.KernelOp


class Job(NamedTuple):
    """A kernel to compile: its key in the cache, and its ``anonymous_text``."""

    key: str
    text: str


def kernels_of(module: ModuleOp) -> list[Kernel]:
    kernels = (op for op in module.ops if isinstance(op, Kernel))
    return [op for op in kernels if not isinstance(op, FuncOp) or plan.is_loop_kernel(op)]


def anonymous_text(kernel: Kernel) -> str:
    """Without its name or its locations, so that models share their equal kernels."""
    text = StringIO()
    WeightPrinter(text).print_op(kernel)
    if isinstance(kernel, FuncOp):  # Its code holds the functions that it calls, and its messages.
        for function in (functions := _reachable(kernel))[1:]:
            WeightPrinter(text).print_op(function)
        text.writelines(f"\n// {place_of(op)}" for x in functions for op in x.walk())
    return text.getvalue().replace(f"@{kernel.sym_name.data}", f"@{KERNEL_SYMBOL}", 1)


def _reachable(kernel: FuncOp) -> list[Operation]:
    found: list[Operation] = [kernel]
    for function in found:
        called = (find_symbol(op, op.callee) for op in function.walk() if isinstance(op, CallOp))
        found += (x for x in dict.fromkeys(called) if x and x not in found)
    return found


@contextmanager
def blamed_on(kernel: Kernel) -> Iterator[None]:
    place = f"{place_of(kernel)} @{kernel.sym_name.data}"
    try:
        yield
    except LaminaError as error:
        raise type(error)(f"{_nodes_served_by(kernel)}{place}: {error}") from error
    except Exception as error:
        error.add_note(f"while compiling {place}")
        raise


def _nodes_served_by(kernel: Kernel) -> str:
    """Those of its first call, for a message. Kernels are shared, so they hold no names."""
    for op in kernel.get_toplevel_object().walk():
        is_call = isinstance(op, te.CallOp | plan.KernelWorkOp)
        if is_call and op.callee.root_reference == kernel.sym_name and op.nodes:
            return ", ".join(f"node '{node}'" for node in op.nodes) + ": "
    return ""
