"""Runs a module's GPU kernels on the simulator one by one, and the rest on the interpreter."""

from __future__ import annotations

from dataclasses import dataclass

import lamina
import numpy as np
import pytest
from lamina.dialects import te
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.interpreter import RULES
from lamina.dialects.interpreter.core import Interpreter
from lamina.dialects.settings import gpu_target_of
from lamina.dialects.simt.schedule import Schedule, schedule_of
from lamina.dialects.types import decode_type
from lamina.driver.pass_manager import PassManager
from lamina.lowering.gpu import generate_kernel
from lamina.runtime.cuda.simulator import Counts, has_compiler, run_kernel
from lamina.runtime.shapes import concrete

needs_simulator = pytest.mark.skipif(
    not has_compiler(), reason="the simulator needs a C++ compiler"
)


@dataclass(frozen=True)
class Launched:
    schedules: list[Schedule]
    source: str
    counts: Counts
    bytes: int
    """Of its inputs and outputs."""


def scheduled(source, **options):
    """The module, compiled for CUDA as far as its schedules."""
    module = lamina.import_model(source) if not hasattr(source, "clone") else source.clone()
    PassManager(module, {"default_device": "cuda", "march": "sm_80", **options}).run_through(
        "schedule"
    )
    return module


def kernels_of(module):
    return {op.sym_name.data: op for op in module.ops if isinstance(op, te.KernelOp)}


def schedules_of(kernel):
    return [schedule for stage in kernel.stages if (schedule := schedule_of(stage))]


def simulate(module, feeds):
    """The outputs of a scheduled module, and what each launch did."""
    kernels, target, launched = kernels_of(module), gpu_target_of(module), []

    def call(run, op, *inputs):
        kernel = kernels[op.callee.string_value()]
        code = generate_kernel(kernel, target)
        types = map(decode_type, op.result_types)
        outputs = [np.empty(concrete(shape, run.symbols), dtype) for shape, dtype in types]
        counts = run_kernel(code, inputs, outputs, run.symbols, target)
        size = sum(array.nbytes for array in (*inputs, *outputs))
        launched.append(Launched(schedules_of(kernel), code.source, counts, size))
        return outputs

    main = main_function(module)
    signature = function_signature(main)
    inputs = signature.convert(feeds)
    symbols = signature.bind_symbols([array.shape for array in inputs])
    outputs = Interpreter(RULES | {te.CallOp: call}, symbols).block(main.body.block, inputs)
    return outputs, launched
