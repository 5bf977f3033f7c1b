"""Kernels that memory bounds must make few more transactions than their bytes need."""

import numpy as np
import pytest
from gpu_kernels import check, needs_simulator
from lamina.core.dtypes import F16, F32, F64, I8
from lamina.dialects.simt.schedule import Columns, Elementwise, Rows, Transpose
from onnx_graphs import OnnxGraph

pytestmark = needs_simulator

SECTOR = 32


def assert_near_the_fewest(launches, kind):
    assert type(launches[0].schedule) is kind
    sectors = sum(launch.counts.global_sectors for launch in launches)
    between = sum(launch.bytes for launch in launches[1:])
    assert sectors <= 1.25 * (launches[0].bytes - between) / SECTOR + 4


@pytest.mark.parametrize(
    ("shape", "dtype"), [((37, 271), F32), ((5, 2000), F16), ((3, 7, 999), I8), ((4099,), F64)]
)
def test_elementwise_kernels_move_16_bytes_at_a_time(shape, dtype):
    g = OnnxGraph()
    x, y = (g.input((g.normal(*shape) * 9).astype(dtype)) for _ in range(2))
    (launch,) = check(g, g.Mul(g.Abs(x), y), tolerance=0)
    assert_near_the_fewest([launch], Elementwise)
    assert launch.schedule.vector * dtype.itemsize == 16


def test_open_dimensions_keep_the_vectors():
    g = OnnxGraph()
    x = g.input(g.normal(3, 41, 67), shape=["a", "b", "c"])
    (launch,) = check(g, g.Neg(x))
    assert_near_the_fewest([launch], Elementwise)
    assert launch.schedule.vector == 4


def test_a_misaligned_slice_is_read_an_element_a_thread():
    g = OnnxGraph()
    (launch,) = check(g, g.Slice(g.random_input(120_000), [1], [119_998]))
    assert_near_the_fewest([launch], Elementwise)
    assert (launch.schedule.vector, launch.schedule.repeats) == (1, 4)


@pytest.mark.parametrize(
    ("shape", "axes", "kind"),
    [
        ((130, 768), [1], Rows),
        ((70, 1001), [1], Rows),
        ((3000, 12), [1], Rows),
        ((300, 1000), [0, 1], Rows),
        ((2, 100_003), [1], Rows),
        ((3000, 96), [0], Columns),
        ((3, 200, 130), [1], Columns),
        ((40_000, 4), [0], Columns),
    ],
    ids=str,
)
def test_reductions(shape, axes, kind):
    g = OnnxGraph()
    launches = check(g, g.ReduceMax(g.random_input(*shape), axes), tolerance=0)
    assert_near_the_fewest(launches, kind)


def test_few_long_rows_are_split_across_blocks():
    g = OnnxGraph()
    x = g.input(g.rng.integers(-(2**40), 2**40, 70_001), shape=["n"])
    first, _ = check(g, g.ReduceSum(x))
    assert first.counts.shuffles and first.counts.barriers


@pytest.mark.parametrize(
    ("shape", "axis", "kind"),
    [((50, 1000), 1, Rows), ((3, 4100), 1, Rows), ((100, 96), 0, Columns)],
)
def test_a_row_is_read_once_for_all_its_reductions(shape, axis, kind):
    g = OnnxGraph()
    x = g.Add(g.random_input(*shape), g.random_input(*shape))
    (launch,) = check(g, g.Softmax(x, axis=axis))
    assert_near_the_fewest([launch], kind)


@pytest.mark.parametrize("length", [0, 5, 3000])
def test_rows_of_an_open_length(length):
    g = OnnxGraph()
    x = g.input(g.normal(3, length), shape=["rows", "length"])
    (launch,) = check(g, g.Softmax(x))
    assert type(launch.schedule) is Rows


@pytest.mark.parametrize(
    ("shape", "perm", "dtype"),
    [
        ((3, 70, 100), [0, 2, 1], F32),
        ((257, 131), [1, 0], F32),
        ((301, 283), [1, 0], F32),
        ((2, 3, 40, 44), [0, 2, 3, 1], F32),
        ((2, 40, 44, 6), [0, 3, 1, 2], F32),
        ((12, 5, 8, 16), [3, 2, 1, 0], F32),
        ((96, 160), [1, 0], F16),
        ((72, 100), [1, 0], F64),
    ],
    ids=str,
)
def test_transposes_have_no_bank_conflicts(shape, perm, dtype):
    g = OnnxGraph()
    x = g.input(g.normal(*shape).astype(dtype))
    (launch,) = check(g, g.Neg(g.Transpose(x, perm=perm)), tolerance=0)
    assert_near_the_fewest([launch], Transpose)
    assert launch.counts.bank_conflicts == 0


def test_a_padded_transpose_is_turned_with_its_guard():
    g = OnnxGraph()
    y = g.Pad(g.Transpose(g.random_input(70, 90)), np.array([1, 2, 3, 4]), 7.0)
    (launch,) = check(g, g.Add(y, g.random_input(94, 76)))
    assert isinstance(launch.schedule, Transpose)
