"""Products under each unit, layout and type, with edges that cut every tile."""

import numpy as np
import pytest
from gpu_kernels import check, needs_simulator
from lamina.core.dtypes import BF16, F16, F32, F64, I32, I64
from lamina.dialects.simt.schedule import Columns, Product
from onnx_graphs import OnnxGraph

pytestmark = needs_simulator

FMA = Product((128, 128, 16), (16, 16), "fma", 3)
MMA = Product((128, 128, 32), (2, 4), "mma", 3)
TF32 = Product((64, 64, 16), (2, 2), "mma", 3)
ROUNDING = {F32: 1e-5, F16: 2**-10, BF16: 2**-7}


def matmul(g, rows, depth, columns, dtype=F32, turned=(False, False)):
    def operand(shape, is_turned):
        x = g.input((g.normal(*shape[:: -1 if is_turned else 1]) * 4).astype(dtype))
        return g.Transpose(x) if is_turned else x

    return g.MatMul(*map(operand, [(rows, depth), (depth, columns)], turned))


@pytest.mark.parametrize("turned", [(False, False), (True, True)])
@pytest.mark.parametrize(
    ("dtype", "schedule", "tolerance"), [(F32, FMA, 1e-5), (F16, MMA, 2**-10), (F32, TF32, 2**-9)]
)
def test_operands_are_copied_and_read_without_bank_conflicts(dtype, schedule, tolerance, turned):
    g = OnnxGraph()
    y = matmul(g, 136, 104, 152, dtype, turned)
    (launch,) = check(g, y, schedule=schedule, tolerance=tolerance)
    assert launch.counts.bank_conflicts == 0
    assert launch.counts.async_copies and "staged" not in launch.source
    assert bool(launch.counts.matrix_instructions) == (schedule.unit == "mma")


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize(
    "shape", [(67, 131, 45), (1000, 24, 16), (16, 96, 1000), (520, 32, 520)], ids=str
)
def test_default_tiles_have_no_bank_conflicts(shape, dtype):
    g = OnnxGraph()
    (launch,) = check(g, matmul(g, *shape, dtype), tolerance=ROUNDING[dtype])
    assert isinstance(launch.schedule, Product) and launch.counts.bank_conflicts == 0
    assert launch.schedule.unit == ("fma" if dtype == F32 else "mma")


@pytest.mark.parametrize("dtype", [I32, I64, F64])
def test_other_types(dtype):
    g = OnnxGraph()
    (launch,) = check(g, matmul(g, 37, 48, 20, dtype), tolerance=1e-14)
    assert isinstance(launch.schedule, Product)


@pytest.mark.parametrize(("fast_math", "unit"), [(False, "fma"), (True, "mma")])
def test_only_fast_math_rounds_to_tf32(fast_math, unit):
    g = OnnxGraph()
    y = matmul(g, 40, 72, 24)
    (launch,) = check(g, y, fast_math=fast_math, tolerance=2**-9 if fast_math else 1e-6)
    assert launch.schedule.unit == unit


def test_an_older_gpu_stages_operands_in_registers():
    g = OnnxGraph()
    (launch,) = check(g, matmul(g, 70, 136, 40, F16), march="sm_75", tolerance=ROUNDING[F16])
    assert launch.counts.async_copies == launch.counts.matrix_instructions == 0
    assert launch.counts.shared_requests and launch.counts.bank_conflicts == 0


def test_the_end_of_the_depth_does_not_spread_nan():
    g = OnnxGraph()
    a, b = g.normal(9, 21), g.normal(21, 11)
    a[3, -1], a[4, 0], b[-1, 5] = np.nan, np.inf, np.inf
    check(g, g.MatMul(g.input(a), g.input(b)))


@pytest.mark.parametrize("sizes", [(33, 70, 5), (1, 1, 1), (6, 0, 7), (0, 3, 7)], ids=str)
def test_open_dimensions(sizes):
    g, (m, k, n) = OnnxGraph(), sizes
    a, b = g.input(g.normal(m, k), shape=["m", "k"]), g.input(g.normal(k, n), shape=["k", "n"])
    (launch,) = check(g, g.Relu(g.MatMul(a, b)))
    assert isinstance(launch.schedule, Product)


def test_a_long_sum_with_few_results_is_split():
    g = OnnxGraph()
    y = g.Relu(g.Add(matmul(g, 32, 4096, 32), g.normal(32)))
    partial, _ = check(g, y)
    assert isinstance(partial.schedule, Product)


def test_one_row_reads_its_matrix_once():
    g = OnnxGraph()
    first, *_ = check(g, matmul(g, 1, 1024, 512))
    assert isinstance(first.schedule, Columns)
    assert first.counts.global_sectors * 32 <= 1.25 * first.bytes


@pytest.mark.parametrize(
    ("channels", "dtype", "attributes"),
    [
        (16, F32, {"pads": [1, 2, 0, 1]}),
        (3, F32, {"pads": [1, 1, 1, 1], "strides": [2, 3]}),
        (24, F16, {"pads": [2, 1, 2, 1], "dilations": [2, 1]}),
        (16, F32, {"pads": [1, 1, 1, 1], "group": 2}),
    ],
)
def test_a_convolution_pads_while_it_copies(channels, dtype, attributes):
    g = OnnxGraph()
    x = g.Transpose(g.input(g.normal(2, 9, 11, channels).astype(dtype)), perm=[0, 3, 1, 2])
    weight = g.normal(24, channels // attributes.get("group", 1), 3, 2).astype(dtype)
    y = g.Relu(g.Conv(x, weight, g.normal(24).astype(dtype), **attributes))
    (launch,) = check(g, g.Transpose(y, perm=[0, 2, 3, 1]), tolerance=2 * ROUNDING[dtype])
    assert isinstance(launch.schedule, Product) and "staged" not in launch.source
    assert launch.counts.bank_conflicts == 0


@pytest.mark.parametrize(("rows", "padded"), [(5, 32), (130, 256)])
def test_open_rows_take_the_large_tile_when_they_are_many(rows, padded):
    g = OnnxGraph()
    x = g.input(g.normal(rows, 64).astype(np.float16), shape=["rows", 64])
    y = g.MatMul(x, g.input(g.normal(64, 1024).astype(np.float16)))
    schedule = Product((128, 256, 32), (2, 4), "mma", 3)
    (launch,) = check(g, y, schedule=schedule, tolerance=2**-9, march="sm_87")
    assert launch.counts.matrix_instructions == padded * 1024 * 64 // (16 * 8 * 16)


@pytest.mark.parametrize(("rows", "blocks"), [(5, 16), (200, 8)])
def test_so_do_open_rows_in_float32(rows, blocks):
    g = OnnxGraph()
    y = g.MatMul(g.input(g.normal(rows, 16), shape=["rows", 16]), g.random_input(16, 512))
    (launch,) = check(g, y, march="sm_87")
    assert launch.schedule.tile == (128, 128, 16) and launch.counts.barriers == blocks
