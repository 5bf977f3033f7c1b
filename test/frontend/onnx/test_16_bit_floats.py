"""An operator on 16-bit floats gives what it does in float32, rounded once."""

from itertools import product

import lamina
import ml_dtypes
import numpy as np
import pytest
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_interpreter, run_onnxruntime

MICROSOFT = {"domain": "com.microsoft"}


def products(g, x):
    """Each sum needs more digits or range than float16 has, until it is scaled or biased."""
    a, b = x(np.full((2, 64), 32)), x(np.full((64, 3), 32) + np.eye(64, 3) / 4)
    image, taps = x(np.full((1, 4, 5, 6), 64)), x(np.full((3, 4, 2, 2), 64) + np.eye(2) / 2)
    return (
        g.Gemm(a, b, alpha=1e-3),
        g.Gemm(a, b, x([-32768]), beta=2.0),
        g.FusedMatMul(a, b, alpha=1e-3, **MICROSOFT),
        g.Conv(image, taps, x([-65280] * 3)),
    )


def sums_before_a_norm(g, x):
    large, scale = x(np.float32([[[60, 50, 40, 33]]]) * 1024), x([1, 2, 3, 4])
    return (
        g.SkipLayerNormalization(large, large, scale, **MICROSOFT),
        g.SkipSimplifiedLayerNormalization(large, large, scale, **MICROSOFT),
        g.MeanVarianceNormalization(x(g.normal(2, 2, 3, 5) * 8 + 500)),
    )


def attributes_that_16_bits_lack(g, x):
    near = x([0.3, -0.3, 0.7, -0.7, 0.1, -6e4])
    return g.ThresholdedRelu(near, alpha=0.3), g.LeakyRelu(near, alpha=1e-8)


def shrink(g, x):
    return [g.Shrink(x([0.3, -0.3, 0.7, -0.7]), lambd=0.3, bias=0.25)]


def long_sums(g, x):
    places, losses = np.zeros(3000, np.int64), x(np.full((3000, 2), -30))
    return (
        g.NegativeLogLikelihoodLoss(losses, places),
        g.SoftmaxCrossEntropyLoss(x(np.tile([0, 30], (3000, 1))), places),
        g.ScatterElements(x([0, 0]), places, x(np.ones(3000)), reduction="add"),
    )


def attention(g, x):
    """The scores are past the range of float16, and differ by 1."""
    g.opset = 23
    keys = x(128 * np.ones((1, 1, 2, 64)) + np.eye(2, 64) * [[0.125], [0]])
    return [g.Attention(x(np.full((1, 1, 1, 64), 128)), keys, x([[[[1], [0]]]]), scale=0.0625)]


def levels(g, x):
    return [g.QuantizeLinear(x(np.linspace(100, 700, 99)), x(0.03), np.uint16(0))]


def build(case, dtype, held_in):
    g = OnnxGraph(22)

    def rounded_input(values):
        return g.input(np.asarray(values, np.float32).astype(dtype).astype(held_in))

    return g.model(*case(g, rounded_input)), g.feeds


CASES = [products, sums_before_a_norm, attributes_that_16_bits_lack, long_sums, attention, levels]


@pytest.mark.parametrize(
    ("case", "dtype"), [*product(CASES, [np.float16, ml_dtypes.bfloat16]), (shrink, np.float16)]
)
def test_the_result_is_rounded_once(case, dtype):
    wide = run_onnxruntime(*build(case, dtype, np.float32))
    expected = [x.astype(dtype) if x.dtype == np.float32 else x for x in wide]
    actual = run_interpreter(*build(case, dtype, dtype))
    assert_outputs_agree(actual, expected, rtol=float(ml_dtypes.finfo(dtype).eps), atol=0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_compiled_products_keep_their_sums_in_float32(device, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    model, feeds = build(products, np.float16, np.float16)
    actual = lamina.compile(model, device=device).run(feeds)
    assert_outputs_agree(actual, run_onnxruntime(model, feeds), rtol=1e-3)


def test_weights_stay_in_16_bits():
    g = OnnxGraph()
    taps, matrix = np.float16(g.normal(16, 8, 3, 3)), np.float16(g.normal(5, 16 * 36))
    y = g.Conv(g.input(np.float16(g.normal(1, 8, 6, 6))), taps, taps[:, 0, 0, 0], pads=[1] * 4)
    module = lamina.import_model(g.model(g.Gemm(g.Flatten(y), matrix, matrix[:, 0], transB=1)))
    lamina.run_pipeline(module, "lamina-simplify,lamina-layout")
    assert {"nn.mixed_conv", "nn.mixed_matmul"} <= {op.name for op in module.walk()}
