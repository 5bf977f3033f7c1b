"""The forms that the passes on loops can optimise."""

import lamina
import numpy as np
import pytest
import random_kernels

M = np.ones((5, 5), np.float32)


def text_of(function, *args, pipeline=None):
    module = lamina.kernel(function).module(*args)
    if pipeline:
        lamina.run_pipeline(module, pipeline)
    return lamina.print_module(module)


def test_a_subscript_that_cannot_be_negative_stays_affine():
    def triangle(a):
        n = len(a)
        for i in range(n - 1, 0, -1):
            for j in range(i):
                if j > 0:
                    a[i - j - 1, j - 1] += a[n - 1 - j, i // 2] + a[i - 1][(i + j) % 3] + a[-1, 0]

    text = text_of(triangle, M, pipeline="lamina-kernels,affine-raise-loops")
    assert text.count("affine.load") == 4
    assert not any(name in text for name in ("memref.load", "arith.select", "scf.", "cf.assert"))


def test_a_loop_from_an_argument_has_an_affine_copy():
    def smooth(a, radius):
        for i in range(radius, len(a) - radius):
            a[i, 0] = a[i - radius, 1] + a[i, 2]

    text = text_of(smooth, M, 1, pipeline="lamina-kernels,affine-raise-loops")
    assert text.count("affine.store") == text.count("memref.store") == 1


def test_tiles_fuse_and_are_read_and_written_in_place():
    def layer(a, b, c):
        for i in lamina.parallel(lamina.tiles(len(a), 32)):
            c[i] += np.maximum(a[i] @ b, 0) * 2

    text = text_of(layer, M, M, M, pipeline="lamina-kernels")
    assert text.count("plan.inline") == 1
    assert "memref.alloc" not in text and "memref.copy" not in text


@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_agree_with_python(seed):
    random_kernels.check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_a_thousand_random_kernels_agree_with_python(first):
    assert sum(map(random_kernels.check, range(first, first + 50))) > 30
