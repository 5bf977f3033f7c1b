"""The most float32 arithmetic that the cores can do, and how much a model needs."""

from __future__ import annotations

import ctypes
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import lamina
import llvmlite.binding as llvm
import numpy as np
from lamina.dialects import nn
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.types import shape_of
from lamina.runtime.shapes import concrete
from lamina.runtime.target import Target
from llvmlite import ir

CHAINS = 12
"""Independent sums: enough to hide the latency, and few enough for 16 registers."""


def fma_loop(target: Target) -> ir.Module:
    lanes, count = target.vector_bytes // 4, ir.IntType(64)
    vector, module = ir.VectorType(ir.FloatType(), lanes), ir.Module()
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    spin = ir.Function(module, ir.FunctionType(ir.FloatType(), [count]), "spin")
    entry, loop, done = (spin.append_basic_block() for _ in range(3))
    b = ir.IRBuilder(entry)
    b.branch(loop)
    b.position_at_end(loop)
    turn, *sums = (b.phi(type) for type in [count, *[vector] * CHAINS])
    updated = [b.call(fma, [x, vector([0.5] * lanes), vector([1.0] * lanes)]) for x in sums]
    starts = [count(0), *(vector([n + 3.0] * lanes) for n in range(CHAINS))]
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


def fma_limit(target: Target, threads: int = 0, turns: int = 5_000_000) -> float:
    """FLOP/s: the median of several bursts on ``threads`` cores, by default all of them."""
    threads = threads or len(os.sched_getaffinity(0))
    machine = target.machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(fma_loop(target))), machine)
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int64)(engine.get_function_address("spin"))

    def seconds(_: int) -> float:
        start = time.perf_counter()
        spin(turns)
        return time.perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        burst = median(max(pool.map(seconds, range(threads))) for _ in range(7))
    return threads * turns * CHAINS * (target.vector_bytes // 4) * 2 / burst


def product_flops(model: Path, folder: Path) -> int:
    """The arithmetic of the model's matmuls and convolutions, done directly, outside any loop."""
    module = lamina.import_model(model)
    with np.load(folder / "inputs.npz") as feeds:
        signature = function_signature(main := main_function(module))
        symbols = signature.bind_symbols([feeds[x.name].shape for x in signature.inputs])
    total = 0
    for op in main.body.ops:
        if isinstance(op, nn.MatmulOp | nn.ConvOp):
            weight = shape_of(op.operands[1])
            depth = weight[-2:-1] if isinstance(op, nn.MatmulOp) else weight[:-1]
            total += 2 * math.prod(concrete((*op.shape, *depth), symbols))
    return total
