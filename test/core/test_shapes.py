import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from lamina.core.index import evaluate, symbol, var
from lamina.core.shapes import concrete, reshape_indices

N = symbol("n")


@st.composite
def shape_pairs(draw):
    """Two ways to group the same factors."""
    factors = draw(st.lists(st.sampled_from([1, 2, 2, 3, N]), max_size=5))

    def grouped(order):
        cuts = sorted(draw(st.lists(st.integers(0, len(order)), max_size=3)))
        return tuple(math.prod(order[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True))

    return grouped(factors), grouped(draw(st.just(factors) | st.permutations(factors)))


@given(shape_pairs(), st.integers(1, 3))
def test_reshape_indices_agree_with_numpy(shapes, n):
    source, target = shapes
    names = [f"i{axis}" for axis in range(len(source))]
    indices = reshape_indices(list(map(var, names, source)), source, target)
    sizes = [concrete(shape, {"n": n}) for shape in shapes]
    for old, new in zip(np.ndindex(sizes[0]), np.ndindex(sizes[1]), strict=True):
        point = dict(zip(names, old, strict=True)) | {"n": n}
        assert tuple(evaluate(index, point) for index in indices) == new


def test_merging_axes_needs_no_division():
    b, s, h, d = var("b", N), var("s", 128), var("h", 12), var("d", 64)
    indices = reshape_indices([b, s, h, d], (N, 128, 12, 64), (N * 128, 768))
    assert indices == (b * 128 + s, h * 64 + d)
