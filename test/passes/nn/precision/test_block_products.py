"""Weights that stay packed, against the same weights dequantised."""

import lamina
import numpy as np
import pytest
from lamina.core.dtypes import DTYPES, F32, I8, I64, U8
from lamina.core.index import symbol
from lamina.core.targets.cpu import CpuTarget
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn.axes import repeat
from lamina.dialects.nn.quantization import dequantize
from onnx import TensorProto, helper
from onnx_graphs import OnnxGraph, run_onnxruntime
from sampling import sampled
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

DEPTH, COLUMNS = 100, 70
FLOAT8 = next(dtype for name, dtype in DTYPES.items() if "E4M3FN" in name.upper())

WEIGHTS = {
    "int8 by channel": (I8, 8, DEPTH, False),
    "uint8 with zeros": (U8, 8, 64, True),
    "int4": (I8, 4, 32, False),
    "uint5 in short blocks": (U8, 5, 16, True),
    "uint3": (U8, 3, 32, False),
    "float8": (FLOAT8, None, 32, False),
}


def product(name, rows, *, is_tied=False):
    dtype, bits, size, has_zeros = WEIGHTS[name]
    rng, block = np.random.default_rng(0), Block(arg_types=[tensor_type((rows, DEPTH), F32)])
    graph, low = nn.Graph(block.add_op), -(2 ** (bits or 8)) // 2 * (dtype != U8)

    def levels(count):
        return (
            rng.integers(low, low + 2 ** (bits or 8), (count, COLUMNS)).astype("f4").astype(dtype)
        )

    def spread(data):
        return repeat(graph.constant(data), 0, size).narrow(0, 0, DEPTH)

    blocks = -(-DEPTH // size)
    scales = spread(rng.uniform(0.5, 2, (blocks, COLUMNS)).astype("f4"))
    zeros = spread(levels(blocks)) if has_zeros else None
    weight = dequantize(graph.constant(levels(DEPTH)), scales, zeros, bits)
    y = graph(block.args[0]) @ weight * 3
    if is_tied:
        y = weight.transpose([1, 0]).gather(
            0, (y.reduce("max", [1]) > 0).select(graph.full((), -1, I64), 0)
        )
    return ModuleOp([make_main(block, ["x"], [("y", y.value)])])


def assert_near(actual, expected, tolerance):
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def check(name, rows, counts, **options):
    module = product(name, rows)
    packed = module.clone()
    lamina.run_pipeline(packed, "lamina-simplify,lamina-layout", **options)
    assert "nn.block_matmul" in lamina.print_module(packed)
    model = lamina.compile(module, **options)
    assert model._build.program.weights.size < 2 * DEPTH * COLUMNS * 1.5
    for count in counts:
        feeds = {"x": np.random.default_rng(count).normal(size=(count, DEPTH)).astype("f4")}
        (exact,), (defined,) = lamina.interpret(module, feeds), lamina.interpret(packed, feeds)
        assert_near(defined, exact, 0.02 if options.get("fast_math") else 1e-5)
        assert_near(model.run(feeds)[0], defined, 1e-5)


@pytest.mark.parametrize(
    ("name", "fast_math"),
    [("float8", False), ("int8 by channel", True), ("uint8 with zeros", True)],
)
def test_a_few_rows(name, fast_math):
    check(name, 2, [2], fast_math=fast_math)


@pytest.mark.slow
@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("cpu", ["", "haswell"])
def test_any_rows(name, fast_math, cpu):
    if cpu and CpuTarget.named(cpu).why_not_runnable():
        pytest.skip("the host cannot run code for that CPU")
    check(name, symbol("n"), [0, 1, 2, 7, 50], fast_math=fast_math, mcpu=cpu)


@pytest.mark.parametrize("name", sampled(list(WEIGHTS), 3))
def test_on_a_gpu(gpu, name):
    model = lamina.compile(product(name, symbol("n")), device="cuda")
    assert model._build.program.weights.size < DEPTH * COLUMNS * 2
    for rows in (1, 37, 0):
        x = np.random.default_rng(1).normal(size=(rows, DEPTH)).astype("f4")
        assert_near(model(x), *lamina.interpret(product(name, rows), {"x": x}), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", WEIGHTS)
def test_a_gpu_rounds_only_many_rows_to_bf16(gpu, name):
    model = lamina.compile(product(name, symbol("n")), device="cuda", fast_math=True)
    assert any("bf16.bf16" in x.kernel.source for x in model._build.program.gpu_codes.values())
    for rows, tolerance in ((1, 1e-5), (37, 2**-7)):
        x = np.random.default_rng(1).normal(size=(rows, DEPTH)).astype("f4")
        assert_near(model(x), *lamina.interpret(product(name, rows), {"x": x}), tolerance)


@pytest.mark.slow
def test_a_gpu_that_folds_the_constants_leaves_the_packing_to_the_host(gpu):
    model = lamina.compile(product("int4", 1), device="cuda", const_folding_backend="cuda")
    x = np.random.default_rng(1).normal(size=(1, DEPTH)).astype("f4")
    assert_near(model(x), *lamina.interpret(product("int4", 1), {"x": x}), 1e-5)


@pytest.mark.parametrize("cpu", ["haswell", "neoverse-n1", "cascadelake"])
@pytest.mark.parametrize("name", ["int8 by channel", "uint5 in short blocks"])
def test_the_kernel_of_each_packing(name, cpu):
    module, x = product(name, 3), np.random.default_rng(0).normal(size=(3, DEPTH)).astype("f4")
    results = lamina.interpret(module, {"x": x})
    for stages in ("lamina-simplify,lamina-layout", "lamina-fuse,lamina-kernels"):
        lamina.run_pipeline(module, stages, fast_math=True, mcpu=cpu)
        results += lamina.interpret(module, {"x": x})
    assert_near(results[1], results[0], 0.02)
    assert_near(results[2], results[1], 1e-5)


@pytest.mark.parametrize("cpu", ["haswell", "cascadelake"])
@pytest.mark.parametrize("name", WEIGHTS)
def test_a_gather_shares_the_panels_of_a_matmul(name, cpu):
    module, x = product(name, 2, is_tied=True), np.random.default_rng(0).normal(size=(2, DEPTH))
    feeds = {"x": x.astype("f4") * np.float32([[1], [0]])}
    expected = lamina.interpret(module, feeds)
    lamina.run_pipeline(module, "nn-block-products{round_activations=true}", mcpu=cpu)
    assert lamina.print_module(module).count("nn.pack_levels") == 1
    np.testing.assert_array_equal(lamina.interpret(module, feeds), expected)


def test_a_row_that_is_not_finite_spoils_only_itself():
    x = np.ones((4, DEPTH), "f4") * np.array([[1], [0], [1], [1]], "f4")
    x[2:, 5] = np.nan, np.inf
    y = lamina.compile(product("int4", 4), fast_math=True)(x)
    assert np.isfinite(y[0]).all() and not y[1].any() and not np.isfinite(y[2:]).any()


@pytest.mark.parametrize(
    ("code", "block"),
    [(TensorProto.INT4, 32), (TensorProto.INT8, 0), (TensorProto.FLOAT8E4M3FN, 0)],
)
def test_onnx_weights_stay_packed(code, block):
    g, shape = OnnxGraph(opset=21), (96, 64)
    levels = g.rng.integers(-8, 8, shape).astype(helper.tensor_dtype_to_np_dtype(code))
    scales, how = g.normal(3, 64), {"axis": 0, "block_size": block} if block else {}
    weight = g.DequantizeLinear(g.weight(levels), scales if block else scales[0], **how)
    picks = g.input([3, 95], "picks")
    source = g.model(g.MatMul(g.random_input(2, 96), weight), g.Gather(weight, picks))
    lamina.run_pipeline(module := lamina.import_model(source), "lamina-layout")
    assert "nn.block_matmul" in lamina.print_module(module)
    exact = levels.astype("f4") * (scales.repeat(32, 0) if block else scales[0])
    product, rows = lamina.interpret(module, g.feeds)
    assert_near(product, g.feeds["x1"] @ exact, 1e-5)
    np.testing.assert_array_equal(rows, exact[[3, 95]])


@pytest.mark.parametrize("bits", [4, 8])
def test_gather_block_quantized(bits):
    g, rng = OnnxGraph(), np.random.default_rng(0)
    data, zeros = (rng.integers(0, 256, (90, n * bits // 8), np.uint8) for n in (64, 2))
    picks, how = g.input([[3, 89], [0, -1]], "picks"), {"bits": bits, "block_size": 32}
    source = g.model(
        *(
            g.add(
                "GatherBlockQuantized",
                data,
                picks,
                g.normal(90, 2),
                *more,
                domain="com.microsoft",
                **how,
            )
            for more in ([], [zeros])
        )
    )
    model, feeds = lamina.compile(source), {"picks": np.array([[3, 89], [0, -1]])}
    assert model._build.program.weights.size < 2 * 2 * data.size
    np.testing.assert_allclose(model.run(feeds), run_onnxruntime(source, feeds), 1e-6)
