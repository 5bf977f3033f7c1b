"""Winograd's algorithm gives each result what a direct convolution would, to rounding."""

import lamina
import numpy as np
import pytest
from generated_graphs import assert_close
from onnx_graphs import OnnxGraph, run_interpreter

SHAPES = {"large tiles": (40, 21, 19, 48), "small tiles": (203, 9, 7, 179)}


def convolution(shape, outputs, pads):
    g = OnnxGraph()
    x = g.declare("x", np.float32, shape)
    weight = g.normal(outputs, shape[1], 3, 3) / np.float32(3 * shape[1] ** 0.5)
    return g, g.model(g.Conv(x, weight, pads=[pads] * 4))


def rewritten(model):
    """For one CPU, since the choice of an algorithm depends on it."""
    module = lamina.import_model(model)
    lamina.run_pipeline(module, "lamina-layout", mcpu="x86-64-v2")
    assert any(op.name == "nn.winograd" for op in module.walk())
    return module


@pytest.fixture(scope="module", params=SHAPES)
def layer(request):
    *shape, outputs = SHAPES[request.param]
    g, model = convolution([2, *shape], outputs, pads=1)
    module = rewritten(model)
    runs = lamina.compile(model).run, lambda feeds: lamina.interpret(module, feeds)
    return model, g.normal(2, *shape), runs


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e6, -9999, 1e30])
def test_an_outlier_harms_only_the_results_that_read_it(layer, value):
    model, image, runs = layer
    scale = abs(value) if np.isfinite(value) else 1
    for where in [np.s_[1, 3, 5, 4], np.s_[0, :, 0, -1], np.s_[1, 7, 3:, 2:], np.s_[0, 0, :, 4]]:
        x = image.copy()
        x[where] = value
        (expected,), (clean,) = (run_interpreter(model, {"x": each}) for each in (x, image))
        unread = expected == clean
        for run in runs:
            (actual,) = run({"x": x})
            np.testing.assert_allclose(actual[unread], expected[unread], rtol=0, atol=2e-4)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4 * scale)


def test_a_blank_region_stays_exactly_zero(layer):
    _, image, runs = layer
    x = image.copy()
    x[:, :, :, 2:] = 0
    for run in runs:
        assert not run({"x": x})[0][..., 3:].any()


@pytest.mark.parametrize("pads", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_open_heights_and_widths(pads):
    g, model = convolution([1, 40, "height", "width"], 48, pads)
    rewritten(model)
    compiled = lamina.compile(model)
    for height, width in [(1, 1), (4, 8), (13, 6), (35, 19)]:
        feeds = {"x": g.normal(1, 40, height + 2 - 2 * pads, width + 2 - 2 * pads)}
        assert_close(compiled.run(feeds), run_interpreter(model, feeds))


def test_dilated_results_are_right_beside_an_outlier():
    g = OnnxGraph()
    x, weight = g.declare("x", np.float32, ["batch", 48, 23, 25]), g.normal(48, 48, 3, 3) / 20
    model = g.model(g.Conv(x, weight, dilations=[2, 3], pads=[1, 4, 2, 0]))
    rewritten(model)
    image = g.normal(2, 48, 23, 25)
    image[1, 5, 22, 24], image[0, 7, 9, 0] = 1e6, np.nan
    (actual,), (expected,) = (
        lamina.compile(model).run({"x": image}),
        run_interpreter(model, {"x": image}),
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-4)
