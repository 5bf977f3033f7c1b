"""Runs a module's GPU kernels on the simulator one by one, and the rest on the interpreter."""

from dataclasses import dataclass

import lamina
import numpy as np
import pytest
from lamina.backends.kernels import kernels_of
from lamina.core.dtypes import BOOL, is_float
from lamina.core.index import evaluate
from lamina.core.shapes import concrete
from lamina.core.targets.gpu import simulated_arch
from lamina.dialects import simt, te
from lamina.dialects.common.types import decode_type
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.interpreter import RULES
from lamina.dialects.interpreter.core import Interpreter
from lamina.dialects.settings import gpu_target_of
from lamina.dialects.simt.schedule import SCHEDULE, Schedule, schedule_of
from lamina.lowering.gpu.generate import generate_kernel
from lamina.runtime.gpu.array import to_device
from lamina.runtime.gpu.cuda.nvrtc import compile_cuda
from lamina.runtime.gpu.device import Arguments, KernelCall, first_devices
from lamina.runtime.gpu.simulator.host_compiler import has_compiler
from lamina.runtime.gpu.simulator.native_kernel import Counts
from lamina.runtime.gpu_kernel import STATUS_WORDS, GpuCode
from simulated_kernels import run_kernel

needs_simulator = pytest.mark.skipif(not has_compiler(), reason="the GPU simulator needs g++")


@dataclass(frozen=True)
class Launched:
    schedule: Schedule
    source: str
    counts: Counts
    bytes: int
    """Of its inputs and outputs."""


def scheduled(source, schedule=None, **options):
    """A module for CUDA, with its schedules. ``schedule`` is for the very last stage."""
    module, options = lamina.import_model(source), {"march": "sm_80", **options}
    lamina.run_pipeline(module, "lamina-kernels", default_device="cuda", **options)
    if schedule:
        kernels_of(module)[-1].stages[-1].attributes[SCHEDULE] = simt.ScheduleAttr(schedule)
    lamina.run_pipeline(module, "lamina-schedule")
    return module


def run_on_driver(code, inputs, outputs, symbols, target):
    """As ``run_kernel``, but through NVRTC and the driver."""
    (device,), grid = first_devices(1), tuple(evaluate(x, symbols) for x in code.grid)
    if min(grid) <= 0 or device.why_not_runnable(target):
        return
    binary = compile_cuda(code.source, target.arch)
    function = device.load(GpuCode(code, binary.cubin, binary.ptx, len(inputs)), target)
    blank = (np.full(x.nbytes, 0xFF, np.uint8).view(x.dtype).reshape(x.shape) for x in outputs)
    arrays = list(map(to_device, (*inputs, *blank, np.zeros(STATUS_WORDS, np.int64))))
    arguments = Arguments([*(x._address for x in arrays), *(symbols[x] for x in code.extents)])
    with device:
        call = KernelCall(function, grid, arguments, code.shared_bytes)
        device.new_stream(is_default=True).launch(call)
    for output, array in zip(outputs, arrays[len(inputs) :], strict=False):
        output[...] = np.asarray(array)


def simulate(module, feeds, on_driver=False):
    """The outputs of a scheduled module, and what each launch did.

    Under ``make gpu``, the counts are the simulator's and the outputs are the real GPU's.
    """
    kernels = {kernel.sym_name.data: kernel for kernel in kernels_of(module)}
    target, launched = gpu_target_of(module), []

    def call(run, op, *inputs):
        kernel = kernels[op.callee.string_value()]
        code = generate_kernel(kernel, target)
        types = map(decode_type, op.result_types)
        outputs = [np.empty(concrete(shape, run.symbols), dtype) for shape, dtype in types]
        counts = run_kernel(code, inputs, outputs, run.symbols, target)
        if target.device == "cuda" and (on_driver or simulated_arch() is None):
            run_on_driver(code, inputs, outputs, run.symbols, target)
        size = sum(array.nbytes for array in (*inputs, *outputs))
        launched.append(Launched(schedule_of(kernel.stages[-1]), code.source, counts, size))
        return outputs

    main = main_function(module)
    signature = function_signature(main)
    inputs = signature.convert(feeds)
    symbols = signature.bind_symbols([array.shape for array in inputs])
    outputs = Interpreter(RULES | {te.CallOp: call}, symbols).block(main.body.block, inputs)
    return outputs, launched


def check(graph, *outputs, schedule=None, tolerance=1e-5, **options):
    """The launches of an ``OnnxGraph``, once its results agree with the interpreter's.

    ``tolerance`` is a share of each result's largest finite magnitude.
    """
    model = graph.model(*outputs)
    results, launched = simulate(scheduled(model, schedule, **options), graph.feeds)
    for got, wanted in zip(results, lamina.interpret(model, graph.feeds), strict=True):
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted, strict=True)
        else:
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, 0, tolerance * scale, strict=True)
    return launched


def edge_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if is_float(dtype):
        numbers = [0.0, -0.0, 0.5, -1.5, 2.5, 3.0, 300.7, -4e4, 3e9, -1e19, np.inf, -np.inf, np.nan]
        with np.errstate(over="ignore"):
            return np.array(numbers).astype(dtype)
    limits = np.iinfo(dtype)
    return np.append(
        np.array([0, 1, -1, 2, -7, 100]).astype(dtype),
        [dtype.type(limits.min), dtype.type(limits.max)],
    )


def assert_same(got, wanted, what):
    if is_float(wanted.dtype):
        with np.errstate(invalid="ignore"):  # For a signalling NaN.
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        numbers = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]), what)
    np.testing.assert_array_equal(got, wanted, what)
