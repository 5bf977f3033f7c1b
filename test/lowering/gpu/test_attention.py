import lamina
import numpy as np
import pytest
from gpu_kernels import check, needs_simulator, scheduled, simulate
from lamina.backends.kernels import kernels_of
from lamina.core.dtypes import BF16, F16, F32
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn.attention import attention as nn_attention
from lamina.dialects.simt.schedule import Attention, Rows, schedule_of
from onnx_graphs import OnnxGraph
from sampling import sampled
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

pytestmark = needs_simulator


def attention(g, queries, keys, depth=24, width=40, dtype=F32, mask=None, then=None, length=None):
    def tensor(*shape):
        declared = [length if length and n == keys else n for n in shape]
        return g.input(g.normal(*shape).astype(dtype), shape=declared)

    q, k, v = tensor(2, queries, depth), tensor(2, keys, depth), tensor(2, keys, width)
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), np.array(0.25, dtype))
    weights = g.Softmax(scores if mask is None else g.Add(scores, g.input(mask)))
    return g.MatMul(then(weights) if then else weights, v)


@pytest.mark.parametrize(
    ("dtype", "options", "unit", "passes", "tolerance"),
    [
        (F32, {}, "fma", 1, 1e-5),
        (F32, {"fast_math": True}, "mma", 1, 2**-8),
        (F16, {}, "mma", 1, 2**-9),
        (BF16, {"fast_math": True}, "mma", 1, 2**-6),
        (F16, {"march": "sm_75"}, "fma", 1, 2**-9),
    ],
)
def test_it_is_one_launch(dtype, options, unit, passes, tolerance):
    g = OnnxGraph()
    (launch,) = check(g, attention(g, 21, 150, dtype=dtype), tolerance=tolerance, **options)
    assert (launch.schedule.unit, launch.schedule.passes) == (unit, passes)


@pytest.mark.parametrize(
    "schedule", [Attention((64, 64), (16, 16), "fma", 1), Attention((64, 32), (4, 1), "mma", 2)]
)
def test_larger_tiles(schedule):
    g = OnnxGraph()
    y = attention(g, 70, 97, 64, 64)
    check(g, y, schedule=schedule, tolerance=1e-5 if schedule.unit == "fma" else 2**-8)


@pytest.mark.parametrize("zeroes_nans", [False, True])
def test_masks_and_non_finite_scores(zeroes_nans):
    g = OnnxGraph()
    mask = g.normal(7, 150) * 30
    mask[0], mask[1, :100], mask[2, 64:] = -np.inf, -np.inf, -np.inf
    mask[3, 70], mask[4, 5], mask[5] = np.nan, np.inf, np.finfo(np.float32).min
    then = (lambda x: g.Where(g.IsNaN(x), 0.0, x)) if zeroes_nans else None
    (launch,) = check(g, attention(g, 7, 150, mask=mask, then=then))
    assert launch.schedule.passes == 1


def test_other_weights_take_two_passes():
    g = OnnxGraph()
    y = attention(g, 9, 70, then=lambda x: g.Mul(g.Sqrt(x), g.random_input(2, 9, 70)))
    (launch,) = check(g, y)
    assert launch.schedule.passes == 2


@pytest.mark.parametrize("keys", [0, 1, 130])
def test_an_open_number_of_keys(keys):
    g = OnnxGraph()
    (launch,) = check(g, attention(g, 19, keys, length="keys"))
    assert isinstance(launch.schedule, Attention)


@pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 1e-5), (F16, 2**-9)])
def test_odd_heads_in_any_layout(dtype, tolerance):
    g = OnnxGraph()
    q, k, v = (g.input(g.normal(*x).astype(dtype)) for x in [(7, 19), (7, 70), (5, 70)])
    y = g.MatMul(g.Softmax(g.MatMul(g.Transpose(q), k)), g.Transpose(v))
    (launch,) = check(g, y, tolerance=tolerance)
    assert isinstance(launch.schedule, Attention)


def test_long_attention_keeps_no_scores_in_memory():
    g = OnnxGraph()
    (kernel,) = kernels_of(scheduled(g.model(attention(g, 4096, 4096, 64, 64))))
    assert isinstance(schedule_of(kernel.stages[-1]), Attention)


def test_one_query_is_reduced_by_rows_instead():
    g = OnnxGraph()
    assert not any(isinstance(x.schedule, Attention) for x in check(g, attention(g, 1, 96)))


def causal(g, dtype, length=200, heads=1, is_open=False, poisoned=None):
    def tensor(name, heads):
        values = g.normal(1, heads, length, 32).astype(dtype)
        if name == poisoned:
            values[0, 0, -1, 3] = np.inf
        return g.input(values, shape=[1, heads, "length" if is_open else length, 32])

    return g.Attention(tensor("q", heads), tensor("k", 1), tensor("v", 1), is_causal=1)


@pytest.mark.parametrize("is_open", [False, True])
def test_tiles_that_a_causal_mask_hides_are_skipped(is_open):
    g = OnnxGraph(opset=23)
    (launch,) = check(g, causal(g, F16, 256, is_open=is_open), tolerance=2**-9)
    assert launch.schedule == Attention((64, 64), (4, 1), "mma", 1)
    for_each_tile = 2 * 64 * 64 * 32 // (16 * 8 * 16)
    assert launch.counts.matrix_instructions == (1 + 2 + 3 + 4) * for_each_tile


@pytest.mark.parametrize("poisoned", [None, "k", "v"])
def test_skipping_hides_no_infinity(poisoned):
    g = OnnxGraph(opset=23)
    check(g, causal(g, F32, 150, heads=2, poisoned=poisoned))


def test_tiles_before_a_window_are_skipped_too():
    shapes = [(1, 2, 100, 32), (1, 1, 300, 32), (1, 1, 300, 32)]
    block = Block(arg_types=[tensor_type(shape, F16) for shape in shapes])
    y = nn_attention(*map(nn.Graph(block.add_op), block.args), scale=0.2, causal=200, window=40)
    module = ModuleOp([make_main(block, list("qkv"), [("y", y.value)])])
    feeds = {
        x: OnnxGraph(seed=ord(x)).normal(*s).astype(F16) for x, s in zip("qkv", shapes, strict=True)
    }
    (expected,) = lamina.interpret(module, feeds)
    (actual,), (launch,) = simulate(scheduled(module), feeds)
    np.testing.assert_allclose(actual, expected, 0, 2**-9 * abs(expected).max())
    # No query sees a key before 161, so each of four blocks visits three tiles of the five.
    assert launch.counts.matrix_instructions == 4 * 3 * (2 * 64 * 64 * 32 // (16 * 8 * 16))


@pytest.mark.parametrize("poisoned", [None, "v"])
def test_many_blocks_leave_the_search_for_infinities_to_an_earlier_launch(poisoned):
    g = OnnxGraph(opset=23)
    y = causal(g, F16, 256, heads=2, is_open=True, poisoned=poisoned)
    *_, search, launch = check(g, y, tolerance=2**-9, march="sm_87")
    assert isinstance(search.schedule, Rows) and launch.schedule.tile == (128, 64)
    tiles = 2 * (4 + 4 if poisoned else 2 + 4)
    assert launch.counts.matrix_instructions == tiles * 2 * 128 * 64 * 32 // (16 * 8 * 16)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_scores_far_from_zero_on_the_tensor_cores(dtype):
    g = OnnxGraph(opset=23)
    q, k, v = (g.normal(1, 1, 80, 32).astype(dtype) for _ in "qkv")
    q[..., 0], k[..., 0], q[0, 0, 3, 1] = 32768, -32768, np.nan
    k[0, 0, 70, 0] = -16384
    check(g, g.Attention(*map(g.input, (q, k, v))), tolerance=0)


@pytest.mark.parametrize(
    ("length", "width", "dtype", "schedule"),
    sampled(
        [
            (150, 80, BF16, Attention((128, 32), (4, 1), "mma", 1)),
            (100, 32, F16, Attention((64, 32), (4, 1), "mma", 2)),
            (97, 19, F16, Attention((32, 48), (2, 1), "mma", 1)),
        ],
        2,
    ),
)
def test_weights_that_stay_in_registers(length, width, dtype, schedule):
    g = OnnxGraph(opset=23)
    y = g.Attention(*(g.input(g.normal(1, 2, length, width).astype(dtype)) for _ in "qkv"))
    check(g, y, schedule=schedule, tolerance=2**-9 if dtype == F16 else 2**-6)


def test_the_weights_of_a_few_keys_are_not_rounded():
    g = OnnxGraph(opset=23)
    y = g.Attention(*(g.input(g.normal(1, 2, 6, 8).astype(F16)) for _ in "qkv"))
    (launch,) = check(g, y, tolerance=0)
    assert launch.schedule.unit == "fma"
