"""Programs of kernels in LLVM IR, which test the runtime apart from the compiler."""

import ctypes
from functools import cache

import numpy as np
from lamina.core.dtypes import I64
from lamina.core.index import ceildiv, symbol
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.model import Model
from lamina.runtime.program import Kernel, Launch, Place, Program, Region
from lamina.runtime.settings import RunSettings
from lamina.runtime.signature import Signature, TensorSpec
from lamina.runtime.system.jit import assemble
from lamina.runtime.system.memory import Memory
from numpy.testing import assert_array_equal

N = symbol("n")
INPUT, OUTPUT = Place(Region.FIRST_ARGUMENT), Place(Region.FIRST_ARGUMENT + 1)
STEP = 7
"""The model's one weight."""

# out[i] = in[n - 1 - i] + weight, so every task needs what another task of the last launch wrote.
# A negative element fails as an index would. Each task takes `grain` elements.
REVERSE_AND_ADD = """
define i32 @kernel(ptr %buffers, ptr %extents, ptr %scratch, i64 %first, i64 %last) {
entry:
  %addresses = load [3 x ptr], ptr %buffers
  %in = extractvalue [3 x ptr] %addresses, 0
  %weight.at = extractvalue [3 x ptr] %addresses, 1
  %out = extractvalue [3 x ptr] %addresses, 2
  %weight = load i64, ptr %weight.at
  %sizes = load [2 x i64], ptr %extents
  %n = extractvalue [2 x i64] %sizes, 0
  %grain = extractvalue [2 x i64] %sizes, 1
  %start = mul i64 %first, %grain
  %beyond = mul i64 %last, %grain
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %n)
  br label %read
read:
  %i = phi i64 [ %start, %entry ], [ %next, %write ]
  %next = add i64 %i, 1
  %mirror = sub i64 %n, %next
  %from = getelementptr i64, ptr %in, i64 %mirror
  %x = load i64, ptr %from
  store volatile i64 %x, ptr %scratch
  %negative = icmp slt i64 %x, 0
  br i1 %negative, label %fail, label %write
write:
  %kept = load volatile i64, ptr %scratch
  %y = add i64 %kept, %weight
  %to = getelementptr i64, ptr %out, i64 %i
  store i64 %y, ptr %to
  %more = icmp ult i64 %next, %end
  br i1 %more, label %read, label %done
fail:
  %extent.at = getelementptr i64, ptr %scratch, i64 1
  store i64 %n, ptr %extent.at
  ret i32 1
done:
  ret i32 0
}
"""


@cache
def _code():
    return assemble(REVERSE_AND_ADD, CpuTarget.host())


def program_of(kernels, steps, arena_bytes=0, guards=()):
    """A program from an i64 vector ``x`` to one of the same length."""
    weights = Memory(8)
    weights.array((), I64)[...] = STEP
    signature = Signature((TensorSpec("x", (N,), I64),), (TensorSpec("y", (N,), I64),), guards)
    return Program(CpuTarget.host(), signature, kernels, weights, tuple(steps), arena_bytes)


def chain_program(launches=2, grain=1, guards=()):
    """An even number of launches gives ``x + STEP * launches``."""
    places = [INPUT, *(Place(Region.ARENA, N * 8 * (k % 2)) for k in range(launches - 1)), OUTPUT]
    steps = [
        (
            Launch(
                "reverse",
                (places[k], Place(Region.WEIGHTS), places[k + 1]),
                (N, grain),
                ceildiv(N, grain),
                flops=N,
                nodes=(f"layer{k}",),
            ),
        )
        for k in range(launches)
    ]
    return program_of({"reverse": Kernel(_code())}, steps, N * 16, guards)


def chain_model(launches=2, grain=1, guards=(), **settings):
    return Model(chain_program(launches, grain, guards), RunSettings(**settings))


def check_chain(model, n, seed=0):
    x = np.arange(n) + seed
    assert_array_equal(model(x), x + STEP * model.stats.launches)


def watched_model(on_tasks, *steps, **settings):
    """Each step lists its launches' task counts. Calls ``on_tasks(launch number, first, last)``."""

    @ctypes.CFUNCTYPE(
        ctypes.c_int32,
        ctypes.c_void_p,
        ctypes.POINTER(ctypes.c_int64),
        ctypes.c_void_p,
        ctypes.c_int64,
        ctypes.c_int64,
    )
    def kernel(buffers, extents, scratch, first, last):
        on_tasks(extents[0], first, last)
        return 0

    numbers = iter(range(sum(map(len, steps))))
    launches = [tuple(Launch("k", (), (next(numbers),), tasks) for tasks in s) for s in steps]
    program = program_of({"k": Kernel(kernel)}, launches)
    return Model(program, RunSettings(**{"exc_mode": "sink"} | settings))
