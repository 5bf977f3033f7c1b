"""Each example agrees with its own source under Python, and that with its definition."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import check_compiled, check_interpreted, in_python

FOLDER, RNG = Path(__file__).parents[2] / "examples", np.random.default_rng(0)


def reals(*shape):
    return RNG.standard_normal(shape, np.float32)


def attention(q, k, v, out, causal):
    weights = np.exp(q @ k.T / np.sqrt(q.shape[1])) * (np.tri(len(q), len(k)) if causal else 1)
    return weights @ v / weights.sum(1, keepdims=True)


def sparse_matvec(starts, columns, values, x, y):
    return [part.sum() for part in np.split(values * x[columns], starts[1:-1])]


def int4_matvec(packed, scales, x, y):
    weights = (np.concatenate([packed & 15, packed >> 4], 2) - 8.0) * scales[..., None]
    return weights.reshape(len(y), -1) @ x


def selective_scan(x, delta, a, b, c, y):
    elapsed = delta.cumsum(1)[:, :, None] - delta.cumsum(1)[:, None]
    decay = np.exp(elapsed[..., None] * a[:, None, None]) * np.tri(len(b))[..., None]
    return np.einsum("dtsn,ds,sn,tn->dt", decay, delta * x, b, c)


def jacobi_2d(a, b, steps):
    for old, new in [(a := a.copy(), b := b.copy()), (b, a)] * steps:
        around = sum(np.roll(old, by, axis) for by in (-1, 1) for axis in (0, 1))
        new[1:-1, 1:-1] = 0.2 * (old + around)[1:-1, 1:-1]
    return a


def cholesky(a):
    return np.linalg.cholesky(a) + np.triu(a, 1)


ROOT, STARTS = RNG.standard_normal((9, 9)), np.array([0, 3, 3, 8], np.int32)
HEADS = [reals(200, 8), reals(300, 8), reals(300, 5), reals(200, 5)]
PACKED = RNG.integers(0, 256, (3, 2, 16), np.uint8)
SCAN = [reals(2, 6), abs(reals(2, 6)) / 4, -abs(reals(2, 5)), reals(6, 5), reals(6, 5), reals(2, 6)]
CASES = {
    "attention": ("flash_attention", attention, 3, [*HEADS, False]),
    "causal": ("flash_attention", attention, 3, [*HEADS, True]),
    "csr": (
        "sparse_matvec",
        sparse_matvec,
        4,
        [STARTS, RNG.integers(0, 4, 8), reals(8), reals(4), reals(3)],
    ),
    "int4": ("int4_matvec", int4_matvec, 3, [PACKED, reals(3, 2), reals(64), reals(3)]),
    "scan": ("selective_scan", selective_scan, 5, SCAN),
    "jacobi": ("jacobi", jacobi_2d, 0, [reals(7, 9), reals(7, 9), 3]),
    "cholesky": ("cholesky", cholesky, 0, [ROOT @ ROOT.T + np.eye(9)]),
}


@pytest.mark.parametrize(
    "check", [check_interpreted, pytest.param(check_compiled, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", CASES)
def test_example(name, check):
    file, definition, written, args = CASES[name]
    kernel = runpy.run_path(str(path := FOLDER / f"{file}.py"))[definition.__name__]
    assert len(path.read_text().splitlines()) < 30
    check(kernel, *args, rtol=1e-5)
    result = in_python(kernel.function, args)[1][written]
    np.testing.assert_allclose(result, definition(*args), rtol=1e-4, atol=1e-4)


def test_the_layer_norm_rule():
    runpy.run_path(str(FOLDER / "layer_norm_kernel.py"))["rule"].check()
