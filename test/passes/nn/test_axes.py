import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina.passes.nn.axes import moves_data, pick, reshape_axes, reshape_first


@st.composite
def transposed_and_reshaped(draw):
    shape = tuple(draw(st.lists(st.sampled_from([1, 2, 2, 3, 4, 6]), max_size=4)))
    perm = tuple(draw(st.permutations(range(len(shape)))))
    factors = [f for n in pick(shape, perm) for f in {4: (2, 2), 6: (2, 3)}.get(n, (n,))]
    cuts = sorted(draw(st.lists(st.integers(0, len(factors)), max_size=4)))
    target = tuple(math.prod(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    return np.arange(math.prod(shape)).reshape(shape), perm, target


@settings(max_examples=300)
@given(transposed_and_reshaped(), st.sets(st.integers(0, 3)))
def test_axes_are_followed_as_numpy_moves_them(case, axes):
    x, perm, target = case
    y = x.transpose(perm)
    assert moves_data(x.shape, perm) == (y.ravel().tolist() != x.ravel().tolist())
    if swapped := reshape_first(x.shape, perm, target):
        assert np.array_equal(x.reshape(swapped[0]).transpose(swapped[1]), y.reshape(target))
    axes = tuple(axis for axis in axes if axis < y.ndim)
    if (moved := reshape_axes(axes, y.shape, target)) is not None:
        assert y.sum(axes).ravel().tolist() == y.reshape(target).sum(moved).ravel().tolist()


def test_a_split_of_channels_passes_a_transpose_but_a_flatten_does_not():
    image, channels_first = (2, 5, 7, 6), (0, 3, 1, 2)
    assert reshape_first(image, channels_first, (2, 2, 3, 35)) == ((2, 35, 2, 3), (0, 2, 3, 1))
    assert reshape_first(image, channels_first, (2, 210)) is None
