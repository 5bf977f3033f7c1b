"""Compiled quantised models against ONNX Runtime with no optimiser, which computes in floats."""

import lamina
import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx_graphs import OnnxGraph, run_onnxruntime
from sampling import sampled

PRODUCTS = ["usdot", "sdot", "dot_pairs"]


class QdqGraph(OnnxGraph):
    """Its scales are powers of two, so that float32 is exact and ties are common."""

    def __init__(self, dtype=np.uint8, zero=117, **options):
        super().__init__(opset=21, **options)
        self.zero = np.array(zero - 128 * (dtype == np.int8), dtype)

    def levels(self, *shape, dtype=np.int8):
        limits = ml_dtypes.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def rounded(self, x, scale):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, self.zero), scale, self.zero)

    def weights(self, *shape, axis=0, dtype=np.int8, symmetric=True):
        scales = np.float32(2) ** self.rng.integers(-9, -6, shape[axis]).astype(np.float32)
        zeros = self.levels(shape[axis], dtype=dtype) * (not symmetric)
        return self.DequantizeLinear(self.levels(*shape, dtype=dtype), scales, zeros, axis=axis)

    def conv(self, x, *shape, symmetric=True, **window):
        bias = self.DequantizeLinear(self.levels(shape[0]).astype(np.int32), 2.0**-6)
        return self.Conv(x, self.weights(*shape, symmetric=symmetric), bias, **window)


def residual_block(g):
    x = g.rounded(g.random_input(1, 3, 13, 11), 2.0**-5)
    stem = g.rounded(g.conv(x, 20, 3, 3, 3, pads=[1] * 4), 2.0**-3)
    x = g.rounded(g.MaxPool(stem, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]), 2.0**-3)
    wide = g.rounded(g.Clip(g.conv(x, 34, 20, 1, 1), 0.0, 6.0), 2.0**-4)
    slid = g.rounded(g.conv(wide, 34, 1, 3, 3, group=34, pads=[1] * 4), 2.0**-3)
    back = g.rounded(g.conv(slid, 20, 34, 3, 3, pads=[1, 0, 1, 2]), 2.0**-1)
    return [g.rounded(g.Relu(g.Add(back, x)), 2.0**-2)]


def zero_points_in_weights(g):
    x = g.rounded(g.random_input(2, 8, 6, 5), 2.0**-5)
    rows = g.rounded(g.input(g.normal(3, 5, 14), shape=["n", 5, 14]), 2.0**-5)
    return [
        g.conv(x, 7, 8, 2, 3, symmetric=False, pads=[1, 2, 0, 1], dilations=[2, 1]),
        g.conv(x, 6, 4, 3, 3, group=2, pads=[1] * 4),
        g.conv(x, 6, 4, 3, 3, group=2, symmetric=False),
        g.MatMul(rows, g.weights(14, 19, axis=1, dtype=np.uint8, symmetric=False)),
    ]


def scales_along_the_sum(g):
    """No product of levels can stand for these."""
    x = g.rounded(g.random_input(4, 8), 2.0**-5)
    return [g.MatMul(x, g.weights(8, 8, axis=0)), g.Gemm(x, g.weights(8, 8, axis=1), transB=1)]


def extreme_levels(g):
    """The 8-bit instruction of AVX2 would saturate."""
    x = g.DequantizeLinear(g.input(np.full((3, 64), 255, np.uint8)), 1.0)
    return [g.MatMul(x, g.DequantizeLinear(np.full((64, 5), -128, np.int8), 1.0))]


def integer_operators(g):
    a, zero = g.input(g.levels(2, 5, 9, dtype=g.zero.dtype)), g.input(g.zero)
    b = g.input(g.levels(2, 9, 7) // 2)
    image = g.input(g.levels(1, 6, 5, 5, dtype=np.uint8))
    filters, point = g.levels(6, 1, 3, 3, dtype=np.uint8), g.input(np.uint8(9))
    return [
        g.MatMulInteger(a, b, zero, np.int8(3)),
        g.ConvInteger(
            image, g.levels(4, 6, 2, 2, dtype=np.uint8), point, np.uint8(7), pads=[1] * 4
        ),
        g.ConvInteger(image, filters, point, np.uint8(7), group=6, pads=[1] * 4),
    ]


def compiled_with(multiply, model):
    module = lamina.import_model(model)
    lamina.run_pipeline(module, f"lamina-simplify,nn-layout,nn-integer-products{{{multiply=!s}}}")
    return lamina.compile(module), lamina.print_module(module)


def assert_equals_onnxruntime(compiled, model, feeds):
    for got, wanted in zip(compiled.run(feeds), run_onnxruntime(model, feeds), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


CASES = [
    (case, dtype, multiply)
    for case in (residual_block, zero_points_in_weights, extreme_levels, integer_operators)
    for dtype in (np.uint8, np.int8)
    for multiply in PRODUCTS
]


@pytest.mark.parametrize(("case", "dtype", "multiply"), sampled(CASES, one_in=5))
def test_each_packing_gives_the_exact_result(case, dtype, multiply):
    g = QdqGraph(dtype)
    model = g.model(*case(g))
    compiled, text = compiled_with(multiply, model)
    assert f"nn.{multiply.replace('dot_pairs', 'pair')}_" in text
    assert_equals_onnxruntime(compiled, model, g.feeds)


@pytest.mark.parametrize("level", sampled(["O2", "O0"], one_in=2))
def test_scales_along_the_sum_stay_in_floats(level):
    g = QdqGraph()
    model = g.model(*scales_along_the_sum(g))
    assert_equals_onnxruntime(lamina.compile(model, config=lamina.JitConfig(level)), model, g.feeds)


def test_only_bytes_pass_between_layers():
    g = QdqGraph()
    module = lamina.import_model(g.model(*residual_block(g)))
    lamina.run_pipeline(module, "lamina-simplify,lamina-layout,lamina-fuse", mcpu="cascadelake")
    *inner, last = (op for op in module.walk() if op.name == "nn.group")
    assert {str(x.type.element_type) for op in inner for x in op.results} == {"ui8", "i32"}
    assert str(last.results[0].type.element_type) == "f32"


@pytest.mark.parametrize("dtype", sampled([np.uint8, np.int8, np.int16, np.uint16], one_in=4))
def test_quantising_an_input_divides_rounds_to_even_and_saturates(dtype):
    g = OnnxGraph(opset=21)
    ties = (np.arange(-300, 300, dtype=np.float32) + 0.5) * np.float32(0.3)
    x = g.input(np.r_[ties, np.inf, -np.inf, 1e30, -1e30, -0.0, np.nan].astype(np.float32))
    zero = dtype(33)
    model = g.model(g.QuantizeLinear(x, 0.3, zero), g.QuantizeLinear(x, 0.3, g.input(zero)))
    for got, wanted in zip(*(f(model, g.feeds) for f in (run, lamina.interpret)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def run(model, feeds):
    return lamina.compile(model).run(feeds)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bits(dtype):
    g = QdqGraph()
    x, zero, scales = g.random_input(3, 27), np.array(3).astype(dtype), np.full((2, 5), 0.25, "f")
    zeros = g.levels(2, 5, dtype=dtype)
    w = g.DequantizeLinear(g.levels(27, 5, dtype=dtype), scales, zeros, axis=0, block_size=16)
    coarse = g.DequantizeLinear(g.QuantizeLinear(x, 0.125, zero), 0.125, zero)
    model = g.model(coarse, g.MatMul(coarse, w))
    assert_equals_onnxruntime(lamina.compile(model), model, g.feeds)


def test_four_bits_are_refused_elsewhere():
    g = QdqGraph()
    levels = g.QuantizeLinear(g.random_input(3, 4), 1.0, output_dtype=TensorProto.INT4)
    for output, place in [(levels, "output"), (g.Transpose(levels), "Transpose")]:
        with pytest.raises(lamina.UnsupportedError, match=f"{place}.*int4 is supported only as"):
            lamina.compile(g.model(output))
