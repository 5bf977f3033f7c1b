"""Measures the most that the cores can compute and read in a second."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
from llvmlite import ir

from ...core.targets.cpu import CpuTarget
from ..system.jit import Loader, assemble
from ..system.topology import allowed_cpus

_CHAINS = 12
"""Independent sums: enough to hide the latency, and few enough for 16 registers."""

_BEYOND_CACHES = 256 << 20
_BURSTS = 7


def fma_limit(target: CpuTarget, threads: int = 0, turns: int = 5_000_000) -> float:
    """Float32 FLOP/s, on ``threads`` cores or by default on all of them."""
    threads = threads or len(allowed_cpus())
    loader = Loader()
    (address,) = loader.load(assemble(str(_fma_loop(target)), target), ["spin"])
    spin = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int64)(address)
    flops = threads * turns * _CHAINS * (target.vector_bytes // 4) * 2
    return flops / _burst_seconds(lambda _: spin(turns), threads)


def bandwidth_limit(threads: int) -> float:
    """The bytes that ``threads`` cores read from memory in a second."""
    parts = np.array_split(np.ones(_BEYOND_CACHES // 4, np.int32), threads)
    return _BEYOND_CACHES / _burst_seconds(lambda thread: parts[thread].max(), threads)


def _burst_seconds(work: Callable[[int], object], threads: int) -> float:
    """The slowest thread's time, as the median of several bursts. ``work`` releases the GIL."""

    def seconds(thread: int) -> float:
        start = time.perf_counter()
        work(thread)
        return time.perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        return median(max(pool.map(seconds, range(threads))) for _ in range(_BURSTS))


def _fma_loop(target: CpuTarget) -> ir.Module:
    lanes, count = target.vector_bytes // 4, ir.IntType(64)
    vector, module = ir.VectorType(ir.FloatType(), lanes), ir.Module()
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    spin = ir.Function(module, ir.FunctionType(ir.FloatType(), [count]), "spin")
    entry, loop, done = (spin.append_basic_block() for _ in range(3))
    b = ir.IRBuilder(entry)
    b.branch(loop)
    b.position_at_end(loop)
    turn, *sums = (b.phi(type) for type in [count, *[vector] * _CHAINS])
    updated = [b.call(fma, [x, vector([0.5] * lanes), vector([1.0] * lanes)]) for x in sums]
    starts = [count(0), *(vector([n + 3.0] * lanes) for n in range(_CHAINS))]
    following = b.add(turn, count(1))
    for phi, start, value in zip([turn, *sums], starts, [following, *updated], strict=True):
        phi.add_incoming(start, entry)
        phi.add_incoming(value, loop)
    b.cbranch(b.icmp_signed("<", following, spin.args[0]), loop, done)
    b.position_at_end(done)
    total = updated[0]
    for x in updated[1:]:
        total = b.fadd(total, x)
    reduce = ir.FunctionType(ir.FloatType(), [vector])
    b.ret(b.call(ir.Function(module, reduce, f"llvm.vector.reduce.fmax.v{lanes}f32"), [total]))
    return module
