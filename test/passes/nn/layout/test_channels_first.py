"""A depthwise convolution along the rows gives what one along the channels does."""

import lamina
import numpy as np
import pytest
from generated_graphs import assert_close
from onnx_graphs import OnnxGraph, run_interpreter

CASES = {
    "image": ([2, 5, 19, 37], [2, 5, 19, 37], [7, 5], [1, 1]),
    "open image": (["n", 3, "height", "width"], [2, 3, 9, 21], [3, 3], [1, 2]),
    "sequence": ([1, 6, "length"], [1, 6, 70], [4], [3]),
}


@pytest.mark.parametrize(("declared", "shape", "window", "dilations"), CASES.values(), ids=CASES)
def test_it_has_no_transpose_and_the_same_result(declared, shape, window, dilations):
    g, channels = OnnxGraph(), shape[1]
    x, weights = g.declare("x", np.float32, declared), g.normal(channels, 1, *window)
    pads = [2] * len(window) + [1] * len(window)
    y = g.Conv(x, weights, g.normal(channels), group=channels, dilations=dilations, pads=pads)
    model, feeds = g.model(g.Relu(y)), {"x": g.normal(*shape)}
    compiled = lamina.compile(model)
    assert len(compiled.profile(feeds)) == 1
    assert_close(compiled.run(feeds), run_interpreter(model, feeds))
