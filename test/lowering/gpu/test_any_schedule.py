"""A schedule changes nothing but the order of a reduction, whatever its numbers."""

import numpy as np
from gpu_kernels import check, needs_simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina.dialects.simt.schedule import Columns, Elementwise, Product, Rows, Transpose
from onnx_graphs import OnnxGraph

pytestmark = needs_simulator

few = settings(max_examples=5)
sizes = st.integers(5, 90)
powers_of_two = st.sampled_from([1, 2, 4, 8])


def tensor(g, shape, is_open, dtype=np.float32):
    """Small integers, whose sums are exact in any order."""
    declared = [f"size{n}" for n in shape] if is_open else shape
    return g.input(g.rng.integers(-3, 4, shape).astype(dtype), shape=declared)


@few
@given(
    st.tuples(sizes, sizes), st.booleans(), st.integers(1, 200), powers_of_two, st.integers(1, 3)
)
def test_elementwise(shape, is_open, threads, vector, repeats):
    g = OnnxGraph()
    y = g.Add(tensor(g, shape, is_open), tensor(g, shape[1:], is_open))
    check(g, y, schedule=Elementwise(threads, vector, repeats), tolerance=0)


@few
@given(st.tuples(sizes, sizes), st.booleans(), st.integers(1, 200), st.tuples(sizes, sizes))
def test_transpose(shape, is_open, threads, tile):
    g = OnnxGraph()
    y = g.Transpose(tensor(g, shape, is_open))
    check(g, y, schedule=Transpose(threads, tile), tolerance=0)


@few
@given(
    st.tuples(sizes, sizes),
    st.sampled_from([Rows, Columns]),
    st.sampled_from([(1, 32), (1, 256), (2, 16), (4, 64), (16, 8), (32, 1), (64, 4)]),
    powers_of_two,
    st.integers(0, 1),
)
def test_teams(shape, kind, group, vector, axis):
    g = OnnxGraph()
    y = g.Softmax(tensor(g, [n * vector for n in shape], False), axis=axis)
    check(g, y, schedule=kind(*group, vector))


@few
@given(
    st.tuples(sizes, sizes, sizes),
    st.booleans(),
    st.sampled_from([("fma", np.float32), ("mma", np.float32), ("mma", np.float16)]),
    st.tuples(*[st.integers(1, 3)] * 5),
    st.integers(2, 4),
    st.tuples(st.booleans(), st.booleans()),
)
def test_product(shape, is_open, unit, numbers, stages, turned):
    g, (rows, depth, columns), (unit, dtype) = OnnxGraph(), shape, unit
    a, b = (
        g.Transpose(tensor(g, x[::-1], is_open, dtype)) if turn else tensor(g, x, is_open, dtype)
        for x, turn in zip([(rows, depth), (depth, columns)], turned, strict=True)
    )
    down, across, height, width, step = numbers
    workers = (down, across) if unit == "mma" else (4 * down, 4 * across)
    tile = 16 * down * height, 16 * across * width, 16 * step
    check(g, g.MatMul(a, b), schedule=Product(tile, workers, unit, stages), tolerance=0)
