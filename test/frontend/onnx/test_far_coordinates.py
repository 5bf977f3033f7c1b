"""Sampling far outside an image. ONNX Runtime is the oracle only while it has digits to spare."""

import lamina
import numpy as np
import pytest
from onnx_graphs import (
    OnnxGraph,
    assert_imports_like_onnxruntime,
    assert_outputs_agree,
    run_interpreter,
    run_onnxruntime,
)

FAR = np.float32([1e8, 1e9, 1e20, 3e38, np.inf])
MODES = ["nearest", "linear", "cubic"]


def sampling(columns, modes, **attributes):
    g = OnnxGraph()
    grid = np.stack([columns, np.full_like(columns, 0.3)], -1)[None, None]
    x, grid = g.random_input(1, 2, 3, 5), g.input(grid)
    return g.model(*(g.GridSample(x, grid, mode=mode, **attributes) for mode in modes)), g.feeds


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
def test_a_far_point_reads_what_a_nearer_one_outside_does(padding_mode, align_corners):
    how = {"padding_mode": padding_mode, "align_corners": align_corners}
    far = np.concatenate([FAR, -FAR, [np.nan]], dtype=np.float32)
    near = np.nan_to_num(far.clip(-9, 9), nan=-1)
    expected = run_onnxruntime(*sampling(near, MODES, **how))
    assert_outputs_agree(run_interpreter(*sampling(far, MODES, **how)), expected)
    model, feeds = sampling(far, MODES[:2], **how)
    assert_outputs_agree(lamina.compile(model).run(feeds), expected[:2])


@pytest.mark.parametrize("align_corners", [0, 1])
def test_a_reflection_of_no_number_is_the_first_edge(align_corners):
    how = {"padding_mode": "reflection", "align_corners": align_corners}
    model, feeds = sampling(np.float32([np.inf, -np.inf, np.nan, 3e38, 4001.5]), MODES, **how)
    assert_outputs_agree(run_interpreter(model, feeds), run_onnxruntime(model, feeds))


def test_a_far_reflection_lands_on_a_pixel():
    g = OnnxGraph()
    grid = np.stack([FAR, -FAR], -1)[None, None]
    image, how = g.input(np.full((1, 1, 3, 5), 7, np.float32)), {"padding_mode": "reflection"}
    model = g.model(*(g.GridSample(image, grid, mode=mode, **how) for mode in MODES))
    np.testing.assert_allclose(run_interpreter(model, g.feeds), 7, rtol=1e-6)


def test_far_offsets_read_nothing():
    g = OnnxGraph(22)
    offsets = g.normal(1, 8, 2, 4)
    offsets[0, :, 1, 1:] = [1e9, -1e20, np.inf]
    y = g.DeformConv(g.random_input(1, 2, 3, 5), g.normal(3, 2, 2, 2), g.input(offsets, "offsets"))
    expected = run_onnxruntime(g.model(y), g.feeds | {"offsets": offsets.clip(-99, 99)})
    assert_outputs_agree(run_interpreter(g.model(y), g.feeds), expected)


@pytest.mark.parametrize("far", [1e9, -1e20])
def test_far_regions(far):
    g = OnnxGraph()
    x, regions = g.random_input(1, 2, 5, 7), np.float32([[1, 1, far, 3], [far, far, far, far]])
    cells = {"output_height": 2, "output_width": 3, "sampling_ratio": 2}
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    roi = np.float32([0, 0, 0, 0, 1, 1, 1, far])
    assert_imports_like_onnxruntime(
        g,
        *(g.RoiAlign(x, g.input(regions), [0, 0], mode=mode, **cells) for mode in ("avg", "max")),
        *(g.Resize(x, roi, None, [1, 2, 3, 4], mode=mode, **crop) for mode in MODES),
    )
