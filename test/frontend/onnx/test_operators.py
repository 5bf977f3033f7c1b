"""Random attributes and odd shapes against ONNX Runtime, with fixed and symbolic dimensions."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lamina.errors import InputError
from onnx import TensorProto, helper
from onnx_graphs import (
    OnnxGraph,
    assert_imports_like_onnxruntime,
    assert_outputs_agree,
    run_interpreter,
    run_onnxruntime,
)

examples = settings(max_examples=30)


def integers(draw, count, low, high):
    return [draw(st.integers(low, high)) for _ in range(count)]


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def image(g, draw, shape, fixed_axes=(1,)):
    """An input whose other axes are perhaps open."""
    is_open = draw(st.booleans())
    names = [f"d{a}" if is_open and a not in fixed_axes else n for a, n in enumerate(shape)]
    return g.input(g.normal(*shape), shape=names)


def check(g, *outputs, **tolerances):
    """A failed guard is no wrong answer, if the specialisation for those shapes is right."""
    model = g.model(*outputs)
    expected = run_onnxruntime(model, g.feeds)
    try:
        actual = run_interpreter(model, g.feeds)
    except InputError as error:
        assert "was compiled for" in str(error)
        actual = run_interpreter(model, g.feeds, shapes={k: v.shape for k, v in g.feeds.items()})
    assert_outputs_agree(actual, expected, **tolerances)


def window(draw, rank):
    kernel = integers(draw, rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": integers(draw, rank, 1, 3)}
    if mode := one_of(draw, None, None, "SAME_UPPER", "SAME_LOWER"):
        return attributes | {"auto_pad": mode}
    pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": integers(draw, rank, 1, 2)}


@examples
@given(st.data(), st.integers(1, 3), st.integers(1, 3))
def test_conv(data, rank, group):
    g, geometry = OnnxGraph(), window(data.draw, rank)
    x = image(g, data.draw, [2, 2 * group, *integers(data.draw, rank, 5, 8)])
    weight = g.normal(3 * group, 2, *geometry["kernel_shape"])
    check(g, g.Conv(x, weight, g.normal(3 * group), group=group, **geometry))


@examples
@given(st.data(), st.integers(1, 2), st.integers(1, 2))
def test_conv_transpose(data, rank, group):
    g, geometry = OnnxGraph(), window(data.draw, rank)
    extra = [data.draw(st.integers(0, step - 1)) for step in geometry["strides"]]
    if (
        "auto_pad" in geometry
    ):  # ONNX Runtime does not extend the output to the size it should have.
        assume(all(np.greater_equal(geometry["kernel_shape"], geometry["strides"])))
        extra = [0] * rank
    x = image(g, data.draw, [2, 2 * group, *integers(data.draw, rank, 4, 6)])
    weight, bias = g.normal(2 * group, 3, *geometry["kernel_shape"]), g.normal(3 * group)
    check(g, g.ConvTranspose(x, weight, bias, group=group, output_padding=extra, **geometry))


@settings(max_examples=60)
@given(st.data(), st.integers(1, 2), st.integers(0, 1))
def test_pooling(data, rank, ceil_mode):
    g, geometry = OnnxGraph(), window(data.draw, rank)
    if "auto_pad" in geometry:  # ONNX Runtime pads by a negative amount otherwise.
        assume(all(np.greater_equal(geometry["kernel_shape"], geometry["strides"])))
    else:
        geometry["ceil_mode"] = ceil_mode
    x = image(g, data.draw, [2, 3, *integers(data.draw, rank, 5, 9)])
    check(
        g,
        g.MaxPool(x, **geometry),
        *g.MaxPool(x, storage_order=ceil_mode, outputs=2, **geometry),
        g.AveragePool(x, **geometry),
        g.AveragePool(x, count_include_pad=1, **geometry),
        g.LpPool(x, p=3, **geometry),
    )


@settings(max_examples=200)
@given(st.data(), st.integers(0, 6), st.sampled_from([1, 1, 2, 3, -1, -2]))
def test_slice(data, extent, step):
    bound = st.integers(-8, 8) | st.sampled_from([2**63 - 1, -(2**63), -(2**31)])
    start, end = data.draw(bound), data.draw(bound)
    assume(step > 0 or end != 2**63 - 1)  # ONNX Runtime alone takes this for "to the start".
    g = OnnxGraph()
    check(g, g.Slice(image(g, data.draw, [extent, 2]), [start], [end], [0], [step]))


@examples
@given(st.data(), st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad(data, mode):
    g = OnnxGraph()
    x = image(g, data.draw, [5, 2, 6])
    pads = integers(data.draw, 4, -1 if mode != "wrap" else 0, 2)
    check(g, g.Pad(x, pads, 1.5, [0, -1], mode=mode))


@settings(max_examples=100)
@given(st.data(), st.sampled_from(["nearest", "linear", "cubic"]), st.booleans())
def test_resize(data, mode, by_size):
    draw, g = data.draw, OnnxGraph()
    transforms = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {"mode": mode, "coordinate_transformation_mode": one_of(draw, *transforms)}
    roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    attributes["nearest_mode"] = one_of(draw, *roundings)
    attributes["exclude_outside"] = int(mode == "cubic" and draw(st.booleans()))
    shape = [1, 2, *integers(draw, 2, 2, 10)]
    x = image(g, draw, shape, fixed_axes=(0, 1))
    scales = [1, 1, *(one_of(draw, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0) for _ in range(2))]
    sizes = [1, 2, *integers(draw, 2, 1, 12)]
    y = g.Resize(x, None, *([None, sizes] if by_size else [scales]), **attributes)
    check(g, y)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("opset", "scale"), [(9, 1.75), (10, 2.0), (10, 0.6)])
def test_resizing_before_opset_11(opset, scale, mode):
    g = OnnxGraph(opset)
    x, name = g.random_input(1, 2, 5, 7), "Upsample" if opset == 9 else "Resize"
    check(g, g.add(name, x, [1, 1, scale, 1.5], mode=mode))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 4), (2, 3, 7, 4)]),
        ("ij,jk,kl", [(2, 3), (3, 5), (5, 7)]),
        ("ij,jk,jl->lki", [(2, 3), (3, 5), (3, 7)]),
        ("...ij,...j->...i", [(4, 1, 2, 3), (1, 5, 3)]),
        ("iji,k->kj", [(3, 2, 3), (5,)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
        ("b...a", [(2, 3, 4, 5)]),
        ("i, i -> i", [(3,), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    g = OnnxGraph()
    y = g.Einsum(*(g.random_input(*shape) for shape in shapes), equation=equation)
    expected = np.einsum(equation, *g.feeds.values())
    assert_outputs_agree(run_interpreter(g.model(y), g.feeds), [np.asarray(expected)])


@examples
@given(st.data(), st.sampled_from([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), st.booleans())
def test_recurrent_cells(data, cell, has_lengths):
    (name, gates), g = cell, OnnxGraph()
    direction = one_of(data.draw, "forward", "reverse", "bidirectional")
    sides, width = 1 + (direction == "bidirectional"), gates * 5
    attributes = {"hidden_size": 5, "direction": direction, "clip": one_of(data.draw, None, 0.7)}
    operands = [g.normal(sides, width, 2), g.normal(sides, width, 5), g.normal(sides, 2 * width)]
    operands += [g.input(np.int32([4, 1, 3])) if has_lengths else None, g.random_input(sides, 3, 5)]
    if name == "GRU":
        attributes["linear_before_reset"] = one_of(data.draw, 0, 1)
    if name == "LSTM":
        attributes["input_forget"] = one_of(data.draw, 0, 1)
        operands += [g.random_input(sides, 3, 5), g.normal(sides, 15)]
    x = g.input(g.normal(4, 3, 2), shape=[4, "batch", 2])
    check(g, *g.add(name, x, *operands, outputs=2 + (name == "LSTM"), **attributes))


def test_recurrent_activations_take_their_parameters_in_turn():
    g = OnnxGraph()
    functions = {"activations": ["HardSigmoid", "Tanh", "LeakyRelu"], "activation_beta": [0.4]}
    operands = (g.random_input(3, 2, 4), g.normal(1, 20, 4), g.normal(1, 20, 5))
    check(g, g.LSTM(*operands, hidden_size=5, activation_alpha=[0.3, 0.1], **functions))


@examples
@given(st.data(), st.integers(-3, 2), st.integers(0, 1), st.integers(0, 1))
def test_scans_and_rankings(data, axis, first_flag, second_flag):
    g = OnnxGraph()
    x = image(g, data.draw, [3, 7, 5], fixed_axes=())
    with_ties = g.Round(x)
    check(
        g,
        g.CumSum(x, axis, exclusive=first_flag, reverse=second_flag),
        *g.TopK(with_ties, [2], axis=axis, largest=first_flag, outputs=2),
        g.ArgMin(with_ties, axis=axis, keepdims=first_flag, select_last_index=second_flag),
    )


@pytest.mark.parametrize("length", [7, "length"])
def test_log_cumulative_sums_pass_infinities_on(length):
    g, inf = OnnxGraph(opset=29), np.inf
    x = np.float32([[-inf, -inf, 1, 900, -3, inf, 2], [0.5, -800, 2, 1, np.nan, inf, 0]])
    y = g.LogCumSumExp(g.input(x, shape=[2, length]), axis=-1)
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x, 1)
    assert_outputs_agree(run_interpreter(g.model(y), g.feeds), [expected])


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter(reduction, is_constant):
    g = OnnxGraph()
    x, indices = g.random_input(4, 5, 3), g.weight if is_constant else g.input
    places = indices([[[4, -1], [0, 1]], [[-3, 2], [3, 3]], [[1, 0], [-1, 4]]])
    tuples = indices([[[3, -1], [0, 2]], [[-4, 0], [1, 4]]])
    check(
        g,
        g.ScatterElements(x, places, g.random_input(3, 2, 2), axis=1, reduction=reduction),
        g.ScatterND(x, tuples, g.random_input(2, 2, 3), reduction=reduction),
    )


def test_scatter_out_of_range_is_an_input_error():
    g = OnnxGraph()
    y = g.ScatterND(g.random_input(4, 5), g.input([[1, 5]]), [2.0], name="put")
    with pytest.raises(InputError, match=r"node 'put'.*index 5 is out of range"):
        run_interpreter(g.model(y), g.feeds)


@examples
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["zeros", "border", "reflection"]),
    st.integers(0, 1),
)
def test_grid_sample(mode, padding_mode, align_corners):
    g = OnnxGraph()
    x, grid = g.random_input(2, 3, 5, 4), g.random_input(2, 3, 7, 2)
    check(
        g, g.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    )


def test_quantised_operators():
    g = OnnxGraph(21)
    levels, scale, zero = g.DynamicQuantizeLinear(g.random_input(1, 4, 5, 6), outputs=3)
    matrix = g.rng.integers(0, 256, (6, 3), np.uint8)
    kernel = g.rng.integers(0, 256, (3, 4, 2, 3), np.uint8)
    per_channel = (np.float32([0.01, 0.02, 0.005]), np.uint8([128] * 3))
    result = (np.float32(0.11), np.uint8(100))
    blocks = (np.abs(g.normal(6, 2)), g.rng.integers(0, 9, (6, 2), np.uint8))
    check(
        g,
        g.DequantizeLinear(levels, scale, zero),
        g.DequantizeLinear(matrix, *blocks, axis=1, block_size=2),
        g.MatMulInteger(levels, matrix, zero, np.uint8([1, 200, 7])),
        g.ConvInteger(levels, kernel, zero, np.uint8(9), pads=[1, 0, 1, 2]),
        g.QLinearConv(levels, scale, zero, kernel, *per_channel, *result, np.int32([5, -900, 77])),
        g.QLinearMatMul(levels, scale, zero, matrix, *per_channel, *result),
    )


def test_a_real_signal_may_lack_its_last_axis():
    g = OnnxGraph()
    assert_imports_like_onnxruntime(g, g.STFT(g.random_input(2, 23), 3, g.normal(8)))


@pytest.mark.parametrize("length", [5, 8, 11])
def test_fourier_transforms_pad_and_truncate(length):
    g = OnnxGraph()
    reals, pairs = g.random_input(2, 8, 3, 1), g.random_input(2, 8, 2)
    outputs = [g.DFT(reals, length, 1, onesided=1), g.DFT(pairs, length, inverse=1)]
    first, second = g.feeds[reals][..., 0], g.feeds[pairs] @ [1, 1j]
    spectra = [np.fft.rfft(first, length, axis=1), np.fft.ifft(second, length)]
    expected = [np.stack([z.real, z.imag], -1).astype(np.float32) for z in spectra]
    assert_outputs_agree(run_interpreter(g.model(*outputs), g.feeds), expected)


def test_determinants_need_pivots():
    g = OnnxGraph()
    matrices = g.normal(4, 5, 5)
    matrices[0, 0, 0] = matrices[1, :, 0] = 0
    check(g, g.Det(g.input(matrices)))


def test_integer_powers_are_exact():
    g = OnnxGraph()
    y = g.Pow(g.input([3, -7, 2, -1, 5, 0]), g.input([39, 21, -1, -3, 0, 0]))
    (result,) = run_interpreter(g.model(y), g.feeds)
    assert result.tolist() == [3**39, (-7) ** 21, 0, -1, 1, 1]


def test_a_half_precision_formula_rounds_once():
    g = OnnxGraph()
    x = g.input(np.full((2, 300), 250, np.float16))  # The sum overflows float16.
    (mean,) = run_interpreter(g.model(g.ReduceMean(x, [1], keepdims=0)), g.feeds)
    assert (mean.dtype, mean.tolist()) == (np.float16, [250, 250])


def test_a_sparse_constant_is_made_dense():
    g = OnnxGraph()
    values = helper.make_tensor("values", TensorProto.FLOAT, [2], [1.5, -2])
    indices = helper.make_tensor("indices", TensorProto.INT64, [2, 2], [0, 2, 1, 0])
    sparse = g.Constant(sparse_value=helper.make_sparse_tensor(values, indices, [2, 3]))
    assert_imports_like_onnxruntime(g, g.Add(g.random_input(3), sparse))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_gives_each_region_its_own_grid(mode):
    g = OnnxGraph()
    rois = g.input(np.float32([[0, 0, 9, 4], [2.5, 1, 3, 8], [4, 4, 4, 4], [-3, 2, 14, 7]]))
    sizes = {"output_height": 2, "output_width": 3}
    y = g.RoiAlign(g.random_input(2, 3, 9, 11), rois, [1, 0, 0, 1], mode=mode, **sizes)
    assert_imports_like_onnxruntime(g, y)


def test_max_roi_pool_rounds_its_regions_to_pixels():
    g = OnnxGraph()
    rois = g.input(np.float32([[1, 0, 0, 17, 9], [0, 5, 1, 5, 15], [0, 30, 30, 40, 40]]))
    y = g.MaxRoiPool(g.random_input(2, 3, 9, 11), rois, pooled_shape=[2, 3], spatial_scale=0.5)
    assert_imports_like_onnxruntime(g, y)
