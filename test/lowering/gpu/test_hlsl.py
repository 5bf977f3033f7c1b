"""Shaders on a real driver, on the values where HLSL and the interpreter might part ways."""

import itertools
import shutil
import subprocess

import lamina
import numpy as np
import pytest
from gpu_kernels import assert_same, edge_values
from lamina.backends.kernels import kernels_of
from lamina.core.dtypes import BOOL, DTYPE_NAMES, DTYPES, F32, F64, is_float
from lamina.core.targets.gpu import GpuTarget
from lamina.dialects.common import scalar
from lamina.dialects.common.types import SCALAR_TYPES
from lamina.dialects.settings import gpu_target_of
from lamina.lowering.gpu.generate import generate_kernel
from lamina.lowering.gpu.source.hlsl import HLSL
from lamina.lowering.gpu.source.printer import shared_offsets
from lamina.runtime.gpu.hlsl.interface import copy_shader
from lamina.tools.demo import DEMOS
from onnx_graphs import OnnxGraph, assert_outputs_agree
from sampling import sampled

APPROXIMATE = ("exp", "log", "tanh", "erf", "sin", "cos", "pow", "sqrt", "div")
"""Vulkan and Direct3D allow the last two a few units in the last place as well."""
REFUSED = {"lgamma"}


def elementwise(operations, *inputs):
    """Runs operations, each a name, a number of operands and the type of its result."""

    def tensor(dtype):
        return f"tensor<{len(inputs[0])}x{SCALAR_TYPES[dtype]}>"

    given = ", ".join(f"%x{n}: {tensor(x.dtype)}" for n, x in enumerate(inputs))
    types = ", ".join(tensor(dtype) for _, _, dtype in operations)
    lines = [
        f"%y{n} = nn.{name} {', '.join(f'%x{k}' for k in range(arity))} : {tensor(dtype)}"
        for n, (name, arity, dtype) in enumerate(operations)
    ]
    lines.append(f"func.return {', '.join(f'%y{n}' for n in range(len(lines)))} : {types}")
    text = f"func.func @main({given}) -> ({types}) {{ {' '.join(lines)} }}"
    model = lamina.compile(text, device="hlsl")
    return model.run({spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)})


def test_the_language_has_every_function_and_type():
    assert set(HLSL.types) == set(DTYPE_NAMES)
    assert scalar.FUNCTIONS.keys() - HLSL.functions.keys() == REFUSED
    for (name, function), dtype in itertools.product(scalar.FUNCTIONS.items(), DTYPE_NAMES):
        if name in HLSL.functions and function.accepts(dtype):
            assert ("f" if is_float(dtype) else dtype.kind) in "".join(HLSL.functions[name])


@pytest.mark.parametrize("type_name", ["f32", *sampled(sorted(DTYPES.keys() - {"f32"}), 6)])
def test_functions_and_casts(type_name, hlsl):
    dtype = DTYPES[type_name]
    values = edge_values(dtype)
    a, b = (np.ascontiguousarray(x.ravel()[1:]) for x in np.meshgrid(values, values))
    lacking = HLSL.float32_only if dtype == F64 else REFUSED
    functions = {n: f for n, f in scalar.FUNCTIONS.items() if f.accepts(dtype) and n not in lacking}
    operations = [(n, f.arity, BOOL if f.is_predicate else dtype) for n, f in functions.items()]
    results = elementwise(operations + [("cast", 1, other) for other in DTYPE_NAMES], a, b)
    for (name, function), got in zip(functions.items(), results, strict=False):
        wanted = function(*(a, b)[: function.arity])
        if name not in APPROXIMATE or not is_float(dtype):
            assert_same(got, wanted, name)
            continue
        got, wanted = got.astype(float), wanted.astype(float)
        error = {"f16": 2e-3, "bf16": 2e-2, "f32": 2e-5, "f64": 1e-15}[type_name]
        # Drivers flush float32's subnormal numbers to zero.
        np.testing.assert_allclose(got, wanted, error, np.finfo(F32).tiny, err_msg=name)
    for other, got in zip(DTYPE_NAMES, results[len(functions) :], strict=True):
        assert_same(got, scalar.cast(a, other), f"to {other}")


def test_the_bounds_of_the_functions_that_lamina_provides(hlsl):
    ranges = np.linspace(-10, 10, 4001), np.linspace(-1e5, 1e5, 4001), np.geomspace(1, 3e38, 4001)
    x = np.concatenate(ranges).astype(F32)
    names = ("tanh", "erf", "sin", "cos")
    for name, got in zip(names, elementwise([(name, 1, F32) for name in names], x), strict=True):
        np.testing.assert_allclose(got, scalar.FUNCTIONS[name](x), 0, 1e-6, err_msg=name)


def test_logarithms_and_powers_near_one(hlsl):
    x = np.concatenate([1 + np.linspace(-1e-3, 1e-3, 1001), np.geomspace(0.1, 10, 1001)]).astype(
        F32
    )
    y = np.where(abs(x - 1) < 2e-3, F32.type(1000), F32.type(2))
    log, power = elementwise([("log", 1, F32), ("pow", 2, F32)], x, y)
    np.testing.assert_allclose(log, scalar.FUNCTIONS["log"](x), 1e-6)
    np.testing.assert_allclose(power, scalar.FUNCTIONS["pow"](x, y), 2e-6)


def test_every_float16_survives_and_ties_round_to_even(hlsl):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    (wide,) = elementwise([("cast", 1, F32)], halves)
    assert_same(wide, halves.astype(F32), "widened")
    with np.errstate(all="ignore"):
        x = np.concatenate([wide, (wide[:-1] + wide[1:]) / 2, [np.float32(65520)]])
        assert_same(*elementwise([("cast", 1, halves.dtype)], x), x.astype(np.float16), "narrowed")


def test_float64_maths_is_refused_by_name():
    g = OnnxGraph()
    source = g.model(g.Exp(g.input(np.ones(3)), name="growth"))
    with pytest.raises(lamina.UnsupportedError, match=r"growth.*HLSL has no exp for float64"):
        lamina.compile(source, device="hlsl", march="cs_6_0")


def wide_attention(g):
    scores = g.MatMul(g.random_input(2, 9, 128), g.Mul(g.random_input(2, 128, 21), 0.1))
    return g.MatMul(g.Softmax(scores), g.random_input(2, 21, 128))


def narrow_transpose(g):
    return g.Transpose(g.input(g.rng.integers(-99, 99, (203, 77), np.int8)))


def wide_sum(g):
    return g.ReduceSum(g.input(g.rng.integers(-(2**50), 2**50, (3, 700))), [1])


@pytest.mark.parametrize("make", [wide_attention, narrow_transpose, wide_sum])
def test_shared_memory_is_enough(make, hlsl):
    source = (g := OnnxGraph()).model(make(g))
    results = lamina.compile(source, device="hlsl").run(g.feeds)
    assert_outputs_agree(results, lamina.interpret(source, g.feeds))


def test_the_shader_compiler_is_quiet(hlsl, capfd):
    g = OnnxGraph()
    source = g.model(g.MatMul(g.random_input(21, 6), g.normal(6, 10)))
    assert_outputs_agree(
        lamina.compile(source, device="hlsl").run(g.feeds), lamina.interpret(source, g.feeds)
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("arch", ["cs_6_0", "gfx90a", "gfx1100"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_largest_tiles_fit_in_shared_memory(arch, dtype):
    g, target = OnnxGraph(), GpuTarget.named(arch)
    square, flat, heads = (
        g.declare(f"x{n}", dtype, shape)
        for n, shape in enumerate([(4096, 4096), (250, 4096), (64, 512, 64)])
    )
    outputs = [g.MatMul(square, square), g.Add(g.Transpose(flat), g.Transpose(g.Abs(flat)))]
    if dtype != np.float64:
        scores = g.MatMul(heads, g.Transpose(heads, perm=[0, 2, 1]))
        outputs.append(g.MatMul(g.Softmax(scores), heads))
    module = lamina.import_model(g.model(*outputs))
    lamina.run_pipeline(module, "lamina-loops", default_device=target.device, march=arch)
    sizes = [shared_offsets(x, target.narrowest_shared)[1] for x in kernels_of(module)]
    assert len(sizes) == len(outputs) and 0 < max(sizes) <= target.shared_bytes


def test_blocks_run_on_into_further_rows(hlsl):
    text = """
    te.kernel @number(%x: tensor<70001xi32>) {
      %y = te.stage {
        %v = te.load %x[i0] : i32
        %w = nn.neg %v : i32
        te.yield %w
      } attributes {simt.schedule = #simt.schedule<elementwise threads 1 vector 1 repeats 1>}
        : tensor<70001xi32>
      te.yield %y
    }
    func.func @main(%x: tensor<70001xi32>) -> tensor<70001xi32> {
      %y = te.call @number(%x) : tensor<70001xi32>
      func.return %y : tensor<70001xi32>
    }"""
    x = np.arange(70001, dtype=np.int32)
    np.testing.assert_array_equal(lamina.compile(text, device="hlsl")(x), -x)


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="it needs glslang")
@pytest.mark.parametrize("name", DEMOS)
def test_a_second_compiler_accepts_the_shaders(name, tmp_path):
    """Slang takes more than HLSL."""
    module = lamina.import_model(DEMOS[name]())
    lamina.run_pipeline(module, "lamina-schedule", default_device="hlsl")
    kernels = [generate_kernel(kernel, gpu_target_of(module)) for kernel in kernels_of(module)]
    for kernel in [*kernels, copy_shader()]:
        command = ["glslangValidator", "--stdin", "-D", "-V", "-S", "comp", "-e", kernel.name]
        subprocess.run(command, input=kernel.source.encode(), cwd=tmp_path, check=True)
