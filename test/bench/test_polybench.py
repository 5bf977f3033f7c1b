"""The nests of bench/polybench compute what their mathematical definitions say."""

import shutil
from functools import cache

import lamina
import nest_in_c
import numpy as np
import polybench
import pytest
from nests import NESTS, POLYBENCH
from numpy import eye, outer, tril, triu
from numpy.linalg import cholesky, qr, solve

STEPS = 3


def tiny(name):
    nest = NESTS[name]
    odd = [11, 7, 5, 9, 3]
    return nest.resized(*(STEPS if x == "T" else odd[n] for n, x in enumerate(nest.sizes)))


def lower(new, old):
    return tril(new) + triu(old, 1)


def factors(A):
    """L below the diagonal and U on and above it, from Cholesky's factor."""
    root = cholesky(A)
    return tril(root / root.diagonal(), -1) + (root * root.diagonal()).T


def gemver(alpha, beta, A, u1, v1, u2, v2, w, x, y, z):
    A = A + outer(u1, v1) + outer(u2, v2)
    x = x + beta * A.T @ y + z
    return {"A": A, "x": x, "w": w + alpha * A @ x}


def durbin(r, y):
    lags = np.abs(np.subtract.outer(range(len(r)), range(len(r))))
    return {"y": solve(np.r_[1, r][lags], -r)}


def gramschmidt(A, R, Q):
    q, r = qr(A)
    signs = np.sign(r.diagonal())
    return {"Q": q * signs, "R": r * signs[:, None] + tril(R, -1)}


def deriche(alpha, image, **_):
    e = np.exp(-alpha)
    k = (1 - e) ** 2 / (1 + 2 * alpha * e - np.exp(2 * alpha))

    def smoothing(n):
        one, back = eye(n), eye(n, k=-1)
        feedback = one - 2**-alpha * back + e * e * back @ back
        causal = solve(feedback, k * one + k * e * (alpha - 1) * back)
        return causal + solve(feedback, k * e * (alpha + 1) * back - k * e * e * back @ back).T

    return {"out": smoothing(len(image)) @ image @ smoothing(image.shape[1]).T}


def min_plus(C, A, B):
    return np.minimum(C, (A[:, :, None] + B).min(1))


def shortest_paths(path):
    for _ in path:
        path = min_plus(path, path, path)
    return {"path": path}


def nussinov(seq, table):
    @cache
    def pairs(i, j):
        """Base i is unpaired, or pairs with a base k that is not its neighbour."""
        if i >= j:
            return 0
        partners = (k for k in range(i + 2, j + 1) if seq[i] + seq[k] == 3)
        return max(
            [pairs(i + 1, j), *(1 + pairs(i + 1, k - 1) + pairs(k + 1, j) for k in partners)]
        )

    return {"table": np.reshape([pairs(*x) for x in np.ndindex(table.shape)], table.shape)}


def adi(u, v, **_):
    n = len(u)
    ratio, second = n * n / STEPS, (eye(n, k=-1) - 2 * eye(n) + eye(n, k=1))
    second[[0, -1]] = 0

    def half_step(source, target, implicit, explicit):
        """Implicit down the columns, whose ends are 1."""
        right = (source @ (eye(n) + explicit * second).T)[:, 1:-1]
        right[[0, -1]] = 1
        target[:, 1:-1] = solve(eye(n) - implicit * second, right)

    for _ in range(STEPS):
        half_step(u, v, ratio, ratio / 2)
        half_step(v.T, u.T, ratio / 2, ratio)
    return {"u": u, "v": v}


def fdtd(ex, ey, hz, source):
    for level in source:
        ey[0] = level
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.7 * (np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1])
    return {"ex": ex, "ey": ey, "hz": hz}


def jacobi(centre, neighbour):
    def run(A, B):
        inside = (slice(1, -1),) * A.ndim
        for old, new in [(A, B), (B, A)] * STEPS:
            around = sum(np.roll(old, by, axis) for by in (-1, 1) for axis in range(A.ndim))
            new[inside] = (centre * old + neighbour * around)[inside]
        return {"A": A, "B": B}

    return run


def seidel(weights):
    def run(A):
        for _, i, j in np.ndindex(STEPS, len(A) - 2, len(A) - 2):
            A[i + 1, j + 1] = (A[i : i + 3, j : j + 3] * weights).sum()
        return {"A": A}

    return run


def column_recurrence(X, A):
    products = np.cumprod(A, 0, dtype=float)
    return {"X": products * np.cumsum(X / products, 0)}


DEFINITIONS = {
    "correlation": lambda data, **_: {"corr": np.corrcoef(data.T), "stddev": data.std(0)},
    "covariance": lambda data, **_: {"cov": np.cov(data.T)},
    "gemm": lambda alpha, beta, C, A, B: {"C": alpha * A @ B + beta * C},
    "gemver": gemver,
    "gesummv": lambda alpha, beta, A, B, x, **_: {"y": (alpha * A + beta * B) @ x},
    "symm": lambda alpha, beta, C, A, B: {"C": alpha * lower(A, A.T) @ B + beta * C},
    "syr2k": lambda alpha, beta, C, A, B: {"C": lower(alpha * (A @ B.T + B @ A.T) + beta * C, C)},
    "syrk": lambda alpha, beta, C, A: {"C": lower(alpha * A @ A.T + beta * C, C)},
    "trmm": lambda alpha, A, B: {"B": alpha * (B + tril(A, -1).T @ B)},
    "2mm": lambda alpha, beta, tmp, A, B, C, D: {"D": alpha * A @ B @ C + beta * D},
    "3mm": lambda A, B, C, D, **_: {"G": A @ B @ C @ D},
    "atax": lambda A, x, **_: {"y": A.T @ A @ x},
    "bicg": lambda A, p, r, **_: {"s": A.T @ r, "q": A @ p},
    "doitgen": lambda A, C4, **_: {"A": A @ C4},
    "mvt": lambda x1, x2, y1, y2, A: {"x1": x1 + A @ y1, "x2": x2 + A.T @ y2},
    "cholesky": lambda A: {"A": lower(cholesky(A), A)},
    "durbin": durbin,
    "gramschmidt": gramschmidt,
    "lu": lambda A: {"A": factors(A)},
    "ludcmp": lambda A, b, **_: {"A": factors(A), "x": solve(A, b)},
    "trisolv": lambda L, x, b: {"x": solve(tril(L), b)},
    "deriche": deriche,
    "floyd-warshall": shortest_paths,
    "nussinov": nussinov,
    "adi": adi,
    "fdtd-2d": fdtd,
    "heat-3d": jacobi(0.25, 0.125),
    "jacobi-1d": jacobi(0.33333, 0.33333),
    "jacobi-2d": jacobi(0.2, 0.2),
    "seidel-2d": seidel(1 / 9),
    "triangular-product": lambda C, A, B: {"C": C + tril(A) @ tril(B)},
    "triangular-solve": lambda L, B: {"B": solve(tril(L), B)},
    "min-plus": lambda C, A, B: {"C": min_plus(C, A, B)},
    "gauss-seidel": seidel(np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4),
    "column-recurrence": column_recurrence,
    "dynamic-gemm": lambda C, A, B: {"C": C + A @ B},
}


def require_definition(nest, arguments):
    for name, expected in DEFINITIONS[nest.name](**nest.arguments()).items():
        limit = 2e-5 if arguments[name].itemsize == 4 else 1e-11
        np.testing.assert_allclose(arguments[name], expected, 0, limit * np.abs(expected).max())


def test_every_nest_has_a_definition():
    assert DEFINITIONS.keys() == NESTS.keys() and len(POLYBENCH) == 30


@pytest.mark.slow
@pytest.mark.parametrize("name", NESTS)
def test_the_interpreter_gives_the_definition(name):
    nest = tiny(name)
    lamina.interpret(nest.text(), arguments := nest.arguments())
    require_definition(nest, arguments)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("name", NESTS)
def test_the_c_gives_the_definition(name, tmp_path):
    nest = tiny(name)
    library = nest_in_c.build(nest_in_c.c_source(nest.text()), ["gcc"], tmp_path / "nest.so")
    nest_in_c.load(library)(*(arguments := nest.arguments()).values())
    require_definition(nest, arguments)


def test_a_missing_compiler_is_named_and_left_out(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert polybench.available_peers(["polly"]) == {}
    assert "polly is left out" in capsys.readouterr().err


def test_a_wrong_result_is_marked():
    result = polybench.Result()
    result.compare([np.float64(2), np.ones(3) + 1e-6], [np.float64(2), np.ones(3)])
    assert not result.is_right and result.error == pytest.approx(1e-6)
