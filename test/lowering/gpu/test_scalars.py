"""Every function and cast, on the values where C and the interpreter might part ways."""

import itertools

import numpy as np
import pytest
from gpu_kernels import assert_same, edge_values, needs_simulator
from lamina.core.dtypes import DTYPE_NAMES, DTYPES, F32, I64, is_float
from lamina.core.targets.gpu import GpuTarget
from lamina.dialects.common import scalar
from lamina.dialects.te import terms
from lamina.dialects.te.stage_graph import Stage, StageGraph, axis_variables, write_kernel
from lamina.errors import InputError
from lamina.lowering.gpu.generate import generate_kernel
from lamina.lowering.gpu.source.cuda import CUDA
from lamina.runtime.gpu.cuda.nvrtc import compile_cuda
from lamina.runtime.gpu.rocm.hiprtc import compile_hip, has_hiprtc
from sampling import sampled
from simulated_kernels import run_kernel

APPROXIMATE = ("exp", "log", "tanh", "erf", "sin", "cos", "pow", "lgamma")
TARGET = GpuTarget.named()


def run(expressions_of, *inputs, shape=None, target=TARGET):
    """One kernel with a result for each expression. NVRTC or hiprtc must accept it too."""
    shape, tensors = shape or inputs[0].shape, [terms.TensorRef(x.shape, x.dtype) for x in inputs]
    expressions = tuple(expressions_of(axis_variables(shape), *tensors))
    results = [terms.TensorRef(shape, expression.dtype) for expression in expressions]
    graph = StageGraph(tensors, [Stage(tuple(results), expressions)], results)
    kernel = generate_kernel(write_kernel(graph, "scalars"), target)
    if target.device == "cuda":
        assert compile_cuda(kernel.source, target.arch).cubin
    elif has_hiprtc():
        assert compile_hip(kernel.source, target.arch)
    outputs = [np.empty(shape, expression.dtype) for expression in expressions]
    run_kernel(kernel, inputs, outputs, target=target)
    return outputs


def test_the_language_has_every_function_and_type():
    assert set(CUDA.types) == set(DTYPE_NAMES)
    for (name, function), dtype in itertools.product(scalar.FUNCTIONS.items(), DTYPE_NAMES):
        kinds = "".join(CUDA.functions[name])
        assert not function.accepts(dtype) or ("f" if is_float(dtype) else dtype.kind) in kinds


@needs_simulator
@pytest.mark.parametrize(
    ("arch", "type_name"),
    sampled(
        [
            *itertools.product(["sm_80"], DTYPES),
            *itertools.product(["gfx90a"], ["f16", "bf16", "i64"]),
        ],
        3,
    ),
)
def test_functions_casts_and_constants(arch, type_name):
    values = edge_values(dtype := DTYPES[type_name])
    a, b = (np.ascontiguousarray(x.ravel()[1:]) for x in np.meshgrid(values, values))
    functions = {name: f for name, f in scalar.FUNCTIONS.items() if f.accepts(dtype)}

    def expressions(at, *tensors):
        # Backwards, so that each thread takes one element and the source stays short.
        x = [terms.load(tensor, [len(a) - 1 - at[0]]) for tensor in tensors]
        yield from (terms.apply(name, *x[: f.arity]) for name, f in functions.items())
        yield from (terms.cast(x[0], other) for other in DTYPE_NAMES)
        yield terms.choose(at[0] % len(values), [terms.constant(v, dtype) for v in values])

    *results, constants = run(expressions, a[::-1], b[::-1], target=GpuTarget.named(arch))
    for (name, function), got in zip(functions.items(), results, strict=False):
        wanted = function(*(a, b)[: function.arity])
        if name in APPROXIMATE:
            ulp = 2.0 ** -{"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[DTYPE_NAMES[dtype]]
            np.testing.assert_allclose(
                got.astype(float), wanted.astype(float), 2 * ulp, 0, True, name
            )
        else:
            assert_same(got, wanted, name)
    for other, got in zip(DTYPE_NAMES, results[len(functions) :], strict=True):
        assert_same(got, scalar.cast(a, other), f"to {other}")
    assert_same(constants, np.resize(values, len(a)), "constants")


@needs_simulator
def test_indices_round_down():
    def expressions(at):
        return [terms.position(x) for x in ((at[0] - 9) // 4, (at[0] - 9) % 5, at[0] * 2**31)]

    i = np.arange(20)
    np.testing.assert_array_equal(
        run(expressions, shape=(20,)), [(i - 9) // 4, (i - 9) % 5, i << 31]
    )


@needs_simulator
@pytest.mark.parametrize("bad", [5, -6, 2**40])
def test_an_index_from_data_is_checked(bad):
    def rows(at, table, indices):
        return [terms.load(table, [terms.load(indices, at[:1]), at[1]])]

    table = np.arange(40, dtype=F32).reshape(5, 8)
    (picked,) = run(rows, table, np.array([4, -5, -1], I64), shape=(3, 8))
    np.testing.assert_array_equal(picked, table[[4, 0, 4]])
    with pytest.raises(InputError, match=f"index {bad} is out of range for an axis of 5"):
        run(rows, table, np.array([0, bad, 1], I64), shape=(3, 8))
