"""The operators that ONNX Runtime defines, against ONNX Runtime."""

from functools import partial

import lamina
import numpy as np
import pytest
from lamina.frontend.onnx.contrib import CONTRIB_RULES
from onnx_graphs import OnnxGraph, assert_imports_like_onnxruntime, run_interpreter, run_onnxruntime


class ContribGraph(OnnxGraph):
    def add(self, op_type, *operands, domain="com.microsoft", **attributes):
        return super().add(op_type, *operands, domain=domain, **attributes)

    def levels(self, *shape, dtype=np.uint8):
        """Signed ones stay small, since ONNX Runtime's products saturate on some CPUs."""
        low, high = (0, 256) if dtype == np.uint8 else (-60, 60)
        return self.rng.integers(low, high, shape).astype(dtype)

    def quantised(self, *shape, dtype=np.uint8):
        return self.input(self.levels(*shape, dtype=dtype)), *self.grid(dtype)

    def grid(self, dtype=np.uint8):
        """A scale and a zero point."""
        return self.rng.uniform(0.02, 0.04), dtype(
            self.rng.integers(90, 120) // (1, 9)[dtype == np.int8]
        )

    def scales(self, *shape):
        return self.rng.uniform(0.004, 0.01, shape).astype(np.float32)


def gelus(g):
    x, bias = g.random_input(2, 3, 7), g.normal(7)
    fast = g.FastGelu(x), g.FastGelu(x, bias)
    return g.Gelu(x), g.BiasGelu(x, bias), *fast, g.QuickGelu(x), g.QuickGelu(x, alpha=0.5)


def fused_products(g):
    a, b = g.random_input(5, 2, 3), g.random_input(7, 2, 5)
    batched = g.FusedMatMul(a, b, transA=1, transB=1, transBatchA=1, transBatchB=1, alpha=0.3)
    return (
        batched,
        g.TransposeMatMul(a, g.normal(2, 4), transA=1),
        g.FusedMatMul(a, g.normal(7, 3), transB=1),
    )


def fused_activations(g):
    a, b, image = g.random_input(3, 5), g.normal(4, 5), g.random_input(1, 4, 6, 6)
    dense, names = partial(g.FusedGemm, a, b, g.normal(4), transB=1), ("Relu", "Tanh", "Sigmoid")
    conv = partial(g.FusedConv, image, g.normal(4, 2, 3, 3), g.normal(4), group=2, pads=[1] * 4)
    return (
        *(dense(activation=name, alpha=0.5) for name in (*names, "Softplus")),
        dense(activation="LeakyRelu", activation_alpha=0.3),
        conv(image, activation="Clip", activation_params=[-1.0, 2.0]),
        conv(activation="HardSigmoid", activation_params=[0.3, 0.4], strides=[2, 1]),
    )


def embeddings(g):
    def ids(count, *shape):
        return g.input(g.rng.integers(0, count, shape).astype(np.int32))

    words, tables, affine = ids(9, 2, 5), (g.normal(9, 6), g.normal(7, 6)), g.normal(2, 6)
    mask = g.input(np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]))
    whole = words, ids(2, 2, 5), *tables, g.normal(2, 6), *affine, mask, ids(7, 1, 5)
    plain = g.EmbedLayerNormalization(words, None, *tables, None, *affine, epsilon=0.01, outputs=2)
    levels = [g.levels(*shape) for shape in ((9, 6), (7, 6), (2, 6), (6,), (6,))]
    steps, zeros = zip(*(g.grid() for _ in levels), strict=True)
    quantised = g.QEmbedLayerNormalization(*whole[:2], *levels, mask, *steps, *zeros, outputs=2)
    return *plain, *g.EmbedLayerNormalization(*whole, outputs=3), *quantised


def projected_attention(g):
    x, weights = g.random_input(2, 5, 6), (g.normal(6, 24) / 2, g.normal(24))
    masks = [
        [5, 2],
        [5, 4, 1, 2],
        g.rng.integers(0, 2, (2, 5)) | [1, 0, 0, 0, 0],
        np.tri(5)[None, :] + [[[0]], [[0]]],
    ]
    attend = partial(g.Attention, x, *weights, num_heads=2)
    past, levels = g.random_input(2, 2, 2, 3, 4), g.levels(6, 24, dtype=np.int8)
    quantised = g.input(g.levels(2, 5, 6)), levels, weights[1], 0.02, g.scales(24)
    return (
        *(attend(g.input(np.int32(mask))) for mask in masks),
        attend(None, None, g.random_input(1, 2, 5, 5), qkv_hidden_sizes=[6, 6, 12], scale=0.3),
        *attend(
            g.input(np.int32([8, 6])), past, unidirectional=1, mask_filter_value=-2.0, outputs=2
        ),
        g.QAttention(*quantised, g.input(np.int32([3, 5])), np.uint8(120), num_heads=2),
    )


def multi_head_attention(g):
    q, k, v = g.random_input(2, 3, 8), g.random_input(2, 5, 8), g.random_input(2, 5, 12)
    attend, mask = partial(g.MultiHeadAttention, num_heads=2), g.input(np.int32([4, 5]))
    heads = [g.random_input(2, 2, 4, 4) for _ in "kv"]
    return (
        attend(q, k, v, g.normal(28), mask, g.random_input(2, 1, 3, 5), scale=0.4),
        attend(q, *heads, g.normal(24)),
        attend(k, k, k, unidirectional=1),
        *attend(q, q, q, g.normal(24), None, None, *heads, unidirectional=1, outputs=3),
    )


def rotary_embeddings(g):
    x, places = g.random_input(2, 3, 16), g.input(g.rng.integers(0, 9, (2, 3)))
    return (
        g.RotaryEmbedding(x, places, *g.normal(2, 9, 4)),
        g.RotaryEmbedding(
            g.random_input(2, 2, 3, 8), g.input([4]), *g.normal(2, 9, 4), interleaved=1
        ),
        g.RotaryEmbedding(x, places, *g.normal(2, 9, 2), num_heads=2, rotary_embedding_dim=4),
    )


def grouped_attention(g):
    def attend(queries, past, lengths, *others, total=None, packed=False, **attributes):
        batch, widths = len(lengths), [128] if packed else [64, 32, 32]
        new = [g.random_input(batch, queries, width) for width in widths] + [None, None] * packed
        old = [past and g.random_input(batch, 2, past, 16) for _ in "kv"]
        sizes = g.input(np.int32(lengths) - 1), np.int32(total or max(lengths))
        attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
        return g.GroupQueryAttention(*new, *old, *sizes, *others, **attributes)

    angles = g.normal(2, 12, 8)
    return (
        *attend(5, None, [5, 5], softcap=2.0, local_window_size=2),
        *attend(1, 6, [7, 4], *angles, do_rotary=1, local_window_size=3),
        *attend(3, 4, [7], *angles, packed=True, do_rotary=1, rotary_interleaved=1, scale=0.1),
        *attend(
            1, 9, [3, 5], *angles, g.input([[7], [2]]), g.random_input(2, 1, 1, 5), do_rotary=1
        ),
        *attend(4, 9, [4, 4], causal=0),
        attend(4, None, [4, 2])[0],
    )


def norms(g):
    x, skip, scale = g.random_input(2, 3, 7), g.random_input(2, 3, 7), g.normal(7)
    full = g.SkipLayerNormalization(x, skip, scale, *g.normal(2, 7), outputs=["a", "", "", "b"])
    simple = g.SkipSimplifiedLayerNormalization(
        x, skip, scale, g.normal(7), outputs=["c", "", "", "d"]
    )
    alone = g.SimplifiedLayerNormalization(x, scale, epsilon=0.1, domain="")
    return *full[::3], *simple[::3], alone, g.SkipLayerNormalization(x, skip, scale, epsilon=0.1)


def there_and_back(g):
    grid = g.grid()
    return [g.DequantizeLinear(g.QuantizeLinear(g.random_input(3, 7), *grid), *grid)]


def integer_products(g):
    (a, a_scale, a_zero), b = g.quantised(3, 19), g.levels(19, 7, dtype=np.int8)
    scale, zero, offsets = (
        g.scales(7),
        g.levels(7, dtype=np.int8) // 9,
        np.arange(7, dtype=np.int32),
    )
    return (
        g.MatMulIntegerToFloat(a, b, a_scale, scale, a_zero, zero, g.normal(7)),
        g.DynamicQuantizeMatMul(g.random_input(2, 3, 19), b, scale, None, g.normal(7)),
        g.QGemm(a, a_scale, a_zero, b.T.copy(), scale, zero, offsets * 99, transB=1, alpha=0.5),
    )


def recurrent_layers(g):
    outputs = []
    for columns in [(), (20,)]:
        weights = [g.levels(2, rows, 20, dtype=np.int8) for rows in (7, 5)]
        grids = [
            x for _ in weights for x in (g.scales(2, *columns), np.zeros((2, *columns), np.int8))
        ]
        inputs = g.random_input(3, 1, 7), *weights, g.normal(2, 40), None, g.normal(2, 1, 5)
        how = {"hidden_size": 5, "direction": "bidirectional", "outputs": 3}
        outputs += g.DynamicQuantizeLSTM(*inputs, None, None, *grids, **how)
    return outputs


def narrow_weights(g):
    x, how = g.random_input(2, 3, 41), {"K": 41, "N": 7, "block_size": 16}
    nibbles, scales = g.levels(7, 3, 8), g.scales(21)
    return (
        g.MatMulNBits(x, nibbles, scales, bits=4, **how),
        g.MatMulNBits(x, nibbles, scales, g.levels(14), None, g.normal(7), bits=4, **how),
        g.MatMulNBits(x, nibbles, scales, g.normal(21) + 8, bits=4, **how),
        g.MatMulNBits(x, g.levels(7, 3, 16), scales, g.levels(21), bits=8, **how),
        g.MatMulNBits(x, g.levels(7, 3, 4), scales, bits=2, **how),
        g.GatherBlockQuantized(
            g.levels(7, 16), g.input([6, 0]), g.scales(14).reshape(7, 2), block_size=16
        ),
    )


REAL_RESULTS = [gelus, fused_products, norms, there_and_back, integer_products]
REAL_RESULTS += [recurrent_layers, narrow_weights, embeddings, rotary_embeddings]
REAL_RESULTS += [projected_attention, multi_head_attention, grouped_attention, fused_activations]


@pytest.mark.parametrize("case", REAL_RESULTS)
def test_real_results(case):
    assert_imports_like_onnxruntime(g := ContribGraph(), *case(g))


def retired(g):
    x, own = g.input(g.normal(2, 3, 5, 7), shape=["n", 3, "h", "w"]), partial(g.add, domain="")
    return (
        own("Affine", x, alpha=0.3, beta=2.0),
        own("Scale", x, scale=0.3),
        own("ScaledTanh", x, alpha=0.3, beta=2.0),
        own("ParametricSoftplus", x, alpha=0.3, beta=-2.0),
        own("ThresholdedRelu", x),
        own("ImageScaler", x, scale=0.3, bias=[1.0, 2.0, 3.0]),
        own("Crop", x, border=[1, 2, 3, 0]),
        own("Crop", x, border=[1, 2, 0, 0], scale=[2, 4]),
        own("DynamicSlice", x, g.input([1, -4]), g.input([9, -1]), [1, 3]),
        own("MeanVarianceNormalization", x),
        own("MeanVarianceNormalization", x, across_channels=1),
        own("MeanVarianceNormalization", x, normalize_variance=0),
        own("LayerNormalization", x, g.normal(7)),
        *own("LayerNormalization", x, *g.normal(2, 5, 7), axis=2, epsilon=0.1, outputs=3),
    )


def test_operators_outside_their_opsets():
    assert_imports_like_onnxruntime(g := ContribGraph(8), *retired(g))


def quantised_results(g, dtype):
    x, y = g.quantised(2, 3, 5, 7, dtype=dtype), g.quantised(2, 3, 5, 7, dtype=dtype)
    row, grid = g.quantised(7, dtype=dtype), g.grid(dtype)
    window = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [0, 1, 0, 1]}
    matrix = g.levels(7, 5, dtype=np.int8), 0.004, np.int8(0)
    return (
        g.QLinearAdd(*x, *row, *grid),
        g.QLinearMul(*x, *y, *grid),
        g.QLinearSigmoid(*x, 1 / 120, dtype(0)),
        g.QLinearLeakyRelu(*x, *grid, alpha=0.2),
        g.QLinearSoftmax(*x, 1 / 256, dtype(np.iinfo(dtype).min), opset=13, axis=1),
        g.QLinearGlobalAveragePool(*x, *grid),
        g.QLinearGlobalAveragePool(*x, *grid, channels_last=1),
        g.QLinearAveragePool(*x, *grid, **window),
        g.QLinearConcat(*grid, *x, *y, axis=2),
        g.QGemm(*g.quantised(3, 7, dtype=dtype), *matrix, None, *grid),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_results_differ_only_at_ties(dtype):
    outputs = quantised_results(g := ContribGraph(), dtype)
    model = g.model(*outputs)
    pairs = zip(lamina.compile(model).run(g.feeds), run_onnxruntime(model, g.feeds), strict=True)
    for name, (ours, theirs) in zip(outputs, pairs, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        difference = np.abs(ours.astype(int) - theirs)
        assert difference.max() <= 1 and difference.mean() < 0.02, name


def test_every_operator_is_tested():
    quantised_results(g := ContribGraph(), np.uint8)
    for case in (*REAL_RESULTS, retired):
        case(g)
    assert {name.rpartition("::")[2] for name in CONTRIB_RULES.rules} == {
        n.op_type for n in g.nodes
    }


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (lambda g, x: g.FusedMatMul(x, None), "'b' is missing"),
        (lambda g, x: g.QuickGelu(x, alpha="large"), "'alpha' is missing, or is not a float"),
        (lambda g, x: g.QuickGelu(x, beta=1.0), "attribute beta=1.0 is not supported"),
        (lambda g, x: g.QLinearAdd(x, 1.0), "7 or 8 inputs, got 2"),
        (lambda g, x: g.QLinearSigmoid(x, None, None, 1.0), "must have a scale"),
        (lambda g, x: g.BeamSearch(x), "the operator is not supported"),
    ],
)
def test_wrong_nodes(node, message):
    g = ContribGraph()
    with pytest.raises(lamina.LaminaError, match=f"node '.*com.microsoft.*{message}"):
        run_interpreter(g.model(node(g, g.random_input(3, 3))), g.feeds)
