"""Quantised products are exact, at the ends of their types too."""

import lamina
import numpy as np
import pytest
from lamina.core.targets.cpu import CpuTarget
from onnx_graphs import OnnxGraph

CPUS = [
    cpu for cpu in ("native", "haswell", "x86-64") if not CpuTarget.named(cpu).missing_features()
]


def extremes(dtype, *shape):
    limits = np.iinfo(dtype)
    levels = np.array([limits.min, limits.min + 3, limits.max - 1, limits.max], dtype)
    return np.random.default_rng(len(shape)).choice(levels, shape)


def dense(g):
    x, w = extremes(np.uint8, 13, 77), extremes(np.int8, 77, 53)
    zeros = np.array(255, np.uint8), extremes(np.int8, 53)
    return g.MatMulInteger(g.input(x), w, *zeros), (x - np.int32(255)) @ (w - np.int32(zeros[1]))


def batched(g):
    a, b = extremes(np.int8, 3, 7, 22), extremes(np.uint8, 3, 22, 19)
    return g.MatMulInteger(g.input(a), g.input(b)), np.int32(a) @ np.int32(b)


def convolution(g):
    x, w = extremes(np.uint8, 2, 3, 9, 11), extremes(np.int8, 21, 3, 3, 2)
    y = g.ConvInteger(g.input(x), w, np.array(7, np.uint8), pads=[1, 0, 1, 0])
    padded = np.pad(x - np.int32(7), [(0, 0), (0, 0), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))
    return y, np.einsum("nchwij,ocij->nohw", windows, np.int32(w))


@pytest.mark.parametrize("case", [dense, batched, convolution])
def test_sums_are_exact(case):
    g = OnnxGraph()
    y, expected = case(g)
    module = lamina.import_model(model := g.model(y))
    for stage in ("lamina-layout", "lamina-kernels"):
        lamina.run_pipeline(module, stage, mcpu="haswell")
        assert "pair" in lamina.print_module(module)
        np.testing.assert_array_equal(lamina.interpret(module, g.feeds)[0], expected)
    for cpu in CPUS:
        np.testing.assert_array_equal(lamina.compile(model, mcpu=cpu).run(g.feeds)[0], expected)


def test_vectors_of_floats_saturate_to_integers():
    values = [np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 2.0**31 - 128, -3e9, -1.9, 1.9]
    expected = [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 2**31 - 128, -(2**31), -1, 1]
    g = OnnxGraph()
    model = g.model(g.Cast(g.input(np.tile(np.float32(values), 9)), to=6))
    assert lamina.compile(model).run(g.feeds)[0].tolist() == expected * 9
