"""Kernels stay inside their buffers and their scratch, and read nothing that they did not write."""

import ctypes
import math
import mmap

import lamina
import numpy as np
import pytest
from generated_graphs import GRAPHS, build
from lamina.core.targets.cpu import CpuTarget
from lamina.dialects import te
from lamina.dialects.te.stage_graph import read_kernel
from lamina.lowering.cpu.llvm import compile_kernel
from lamina.runtime.kernel import KERNEL_SYMBOL
from lamina.runtime.system.jit import Loader
from sampling import sampled

FENCE = 16 * mmap.PAGESIZE
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)


def fenced(data, at_end):
    """A copy of some bytes that touches, with one of its ends, pages that cannot be accessed."""
    room = -(-data.size // FENCE) * FENCE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * FENCE), np.uint8)
    for start in (0, FENCE + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + start), FENCE, 0) == 0
    copy = pages[FENCE + (room - data.size) * at_end :][: data.size]
    copy[:] = data
    return copy


def assert_stays_inside(kernel):
    graph, code = read_kernel(kernel), compile_kernel(kernel, CpuTarget.host())
    loader, rng = Loader(), np.random.default_rng(0)
    function = KERNEL(*loader.load(code.code, [KERNEL_SYMBOL]))
    inputs = [rng.integers(1, 3, x.shape).astype(x.dtype) for x in graph.inputs]
    sizes = [math.prod(x.shape) * x.dtype.itemsize for x in graph.outputs]

    def run(garbage, at_end):
        written = [np.full(size, garbage, np.uint8) for size in (*sizes, code.scratch_bytes)]
        contents = [x.reshape(-1).view(np.uint8) for x in inputs] + written
        *buffers, scratch = (fenced(x, at_end) for x in contents)
        addresses = np.array([x.ctypes.data for x in buffers])
        assert function(addresses.ctypes.data, None, scratch.ctypes.data, 0, code.tasks) == 0
        return np.concatenate(buffers)

    np.testing.assert_array_equal(run(0x00, at_end=False), run(0xFF, at_end=True))


@pytest.mark.parametrize("is_wide", [False, True], ids=["host", "avx512"])
@pytest.mark.parametrize("name", sampled(GRAPHS, 6))
def test_a_kernel_touches_only_its_own_memory(name, is_wide, monkeypatch):
    """A stray access ends the process, with this test's name in the trace."""
    if is_wide:
        monkeypatch.setattr(CpuTarget, "vector_bytes", 64)
        monkeypatch.setattr(CpuTarget, "vector_registers", 32)
    module = lamina.import_model(build(name)[0])
    lamina.run_pipeline(module, "lamina-schedule")
    kernels = [op for op in module.ops if isinstance(op, te.KernelOp)]
    assert kernels
    for kernel in kernels:
        assert_stays_inside(kernel)
