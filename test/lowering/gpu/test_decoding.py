"""The kernels for one token: attention whose keys are divided among blocks, and packed weights."""

import numpy as np
import pytest
from gpu_kernels import check, needs_simulator
from lamina.core.dtypes import F16, F32
from lamina.dialects.simt.schedule import Columns, Decoding
from onnx_graphs import OnnxGraph
from sampling import sampled

pytestmark = needs_simulator


def attention(g, keys, group=3, depth=24, width=40, dtype=F32, mask=None, length="keys", nan=False):
    q = g.input(g.normal(1, 2 * group, 1, depth).astype(dtype))
    k, v = (
        g.input(g.normal(1, 2, keys, n).astype(dtype), name, [1, 2, length or keys, n])
        for name, n in (("k", depth), ("v", width))
    )
    q = g.Reshape(q, [1, 2, group, depth])
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
    weights = g.Softmax(scores if mask is None else g.Add(scores, g.input(mask, shape=[length])))
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights) if nan else weights, v)


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        (131, {}),
        *sampled(
            [
                (1, {"group": 1}),
                (0, {}),
                (1100, {"group": 4, "length": None}),
                (70, {"group": 12, "depth": 128, "width": 128}),
                (70, {"depth": 256, "width": 160}),
                (70, {"depth": 7, "width": 35}),
                (70, {"dtype": F16}),
            ],
            4,
        ),
    ],
    ids=str,
)
def test_few_queries_divide_their_keys(keys, options):
    g = OnnxGraph()
    tolerance = 2**-8 if "dtype" in options else 1e-5
    parts, _ = check(g, attention(g, keys, **options), tolerance=tolerance)
    assert isinstance(parts.schedule, Decoding)


@pytest.mark.parametrize(
    ("hidden", "nan"), [(np.s_[:60], False), *sampled([(np.s_[:], True), (np.s_[:], False)], 2)]
)
def test_a_part_whose_keys_are_all_hidden_adds_nothing(hidden, nan):
    g, mask = OnnxGraph(), np.zeros(70, "f4")
    mask[hidden] = -np.inf
    parts, _ = check(g, attention(g, 70, mask=mask, nan=nan))
    assert isinstance(parts.schedule, Decoding)


@pytest.mark.slow
def test_an_infinite_last_value_stays_infinite():
    g = OnnxGraph()
    y = attention(g, 131)
    g.feeds["v"][..., -1, 0] = np.inf
    check(g, y)


def test_one_row_reads_packed_weights_once_and_in_whole_sectors():
    g, (depth, columns) = OnnxGraph(), (512, 64)
    levels = np.random.default_rng(0).integers(-128, 128, (depth, columns), np.int8)
    weight = g.DequantizeLinear(levels, g.normal(columns), axis=1)
    (launch,) = check(g, g.MatMul(g.random_input(1, depth), weight))
    assert isinstance(launch.schedule, Columns) and launch.schedule.vector == 4
    assert launch.bytes < 1.1 * levels.size
    # Each panel also reads the row, which stays in the cache.
    assert 32 * launch.counts.global_sectors < 1.2 * (levels.size + columns // 16 * 4 * depth * 2)
