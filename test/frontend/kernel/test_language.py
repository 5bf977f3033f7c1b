"""Each function is its own reference."""

import itertools
import math
import types

import lamina
import ml_dtypes
import numpy as np
import pytest
from kernel_checks import check_compiled, check_interpreted

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 11), np.float32)
M, N = RNG.standard_normal((2, 7, 5), np.float32)
INTS = np.array([3, -7, 0, 12, -1, 5, 127, -128, 9, 2, 4], np.int32)
BYTES = INTS.astype(np.uint8)
CASES = []


def case(*args, rtol=0.0):
    def add(function):
        CASES.append(pytest.param(function, args, rtol, id=function.__name__))
        return function

    return add


@case(X, 9, -2)
@case(X, 1, 3)
def ranges_of_any_step(x, start, step):
    total = 0.0
    for i in range(start, 4 * step + 1 if step > 0 else -1, step):
        total = total * 0.5 + x[i % len(x)]
    for i in range(len(x) - 1, 0, -3):
        x[i] -= x[i - 1]
    return total, i


@case(X, M)
def iterators(x, m):
    total = np.float32(0)
    for i, (a, b) in enumerate(zip(x, reversed(range(3, 20, 2)), strict=False), 1):
        total += a * b + i
    for row in m:
        row[0] += row[-1]
    for i, j in np.ndindex(m.shape):
        m[i, j] += i - j
    for i, j in lamina.parallel(itertools.product(range(1, 3), range(len(m[0])))):
        m[i, j] *= 2
    a, b = m[1, :2]
    total += a - b
    for di, weight in ((-1, 0.25), (1, 2)):
        total += x[3 + di] * weight
    return total


@case(INTS, 12)
@case(INTS, 13)
def early_exits(x, wanted):
    skipped = 0
    for i in range(len(x)):
        if x[i] < 0:
            skipped += 1
            continue
        for j in range(i):
            if x[j] + x[i] == 2 * wanted - 9:
                return i, skipped
            if j > 2:
                break
        else:
            x[i] += 1
    return -1, skipped


@case(27)
def collatz(n):
    steps = 0
    while True:
        if n == 1:
            break
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


@case(X)
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key
    return x


@case(INTS, X)
def conditions(k, x):
    for i in range(len(k)):
        if 0 < i <= k[i] < 100 or not x[i] > -1:
            x[i] = 1
        elif i in (4, 6) and k[i]:
            x[i] = k[i] or 5
        else:
            x[i] = (i and 2.5) if k[i] % 2 else -i
    return k.shape == x.shape


@case(-17, 5, 2.5)
@case(17, -5, -2.5)
def pythons_arithmetic(a, b, c):
    whole = a // b, a % b, a // 4, a % 4, a // -4, a % -4, -a, ~a, abs(a), a**3, a & b, a | 6, a ^ b
    shifts = a << 3, a >> 2, a << abs(b), a >> abs(b), 2 ** abs(b), divmod(a, b), (a > b) + True
    reals = a / b, a // c, a % c, c * b, int(c), round(c), math.floor(c), math.ceil(c), b**-1
    return whole, shifts, reals, min(a, b, 0), max(c, 1.0), bool(a), float(a)


@case(BYTES, INTS, X)
def numpys_promotion(u, k, x):
    narrow = (
        u[3] * 100 + 1,
        u[1] + u[4],
        -u[0],
        u[1] >> 2,
        u[1] << 1,
        u[0] // u[2],
        ~u[0],
        u[1] > 300,
    )
    mixed = (
        u[1] + k[1],
        k[1] * x[0],
        u[1] * x[0],
        k[1] / 2,
        k[1] // 2,
        k[1] % 5,
        k[0] * 0.5,
        u[0] ** 2,
    )
    weak = x[0] * 0.1, x[0] + len(x), x[0] * np.float64(0.1), x[0] // 0.3, x[1] % 0.3, x[0] > 0.1
    return narrow, mixed, weak, (k[0] > 0) + (k[3] > 0), np.uint64(k[1]) > k[1], k[1] < np.uint64(3)


@case(X, INTS)
def casts_and_views(x, k):
    bits = x.view(np.uint32)
    bits[0] ^= np.uint32(1 << 31)
    half = x[1].astype(np.float16) * np.float16(3), x.dtype.type(k[1]), np.int8(k[6] + 1)
    return half, x[2].view(np.int32) >> 23, bits[3] & 0xFF, k[1].item(), k.view(np.uint8)[4]


@case(X.astype(ml_dtypes.bfloat16), X.astype(np.float16))
def narrow_floats(a, b):
    for i in range(1, len(a)):
        a[i] = a[i] * a[i - 1] + a[0]
        b[i] = b[i] * b[i - 1] + 0.1


@case(X, rtol=1e-6)
def functions(x):
    a, b = x[0], abs(x[1])
    python = (
        math.exp(a),
        math.sqrt(b),
        math.atan2(a, b),
        math.isnan(a),
        math.copysign(2, a),
        math.pi,
    )
    numpy = np.exp(a), np.tanh(b), np.maximum(a, 0), np.clip(a, -0.1, 0.1), np.log(len(x))
    return python, numpy, max(a, b), min(a, 5), np.sqrt(2.0), np.finfo(x.dtype).max


@case(X, INTS)
def negative_indices(x, k):
    for i in range(len(x)):
        x[i] += x[i - 3] + x[k[i] % 22 - 11]
    x[-1] = x[::-1][2] + x[2:-1:3][-1]


@case(X, -3, 20)
@case(X, -20, -2)
@case(X, 7, 4)
def slices(x, a, b):
    return x[a:b].copy(), x[b:a:-2] * 2, len(x[a:]), x[:b:3] + 1, x[-4:].copy()


@case(M, N)
def views_share_memory(m, n):
    row, column = m[2], m.T[1]
    row[1:] = row[:-1]
    column += 1
    n[::2, None][:, 0, 1] = m[3, 3]
    n.reshape(-1)[7] = column[2]
    m[0], m[1] = m[1], m[0]
    n[-1].fill(3)


@case(M, N, 3)
def swapped_arrays(a, b, steps):
    for _ in range(steps):
        for i in range(1, len(a)):
            b[i, 0] = a[i - 1, 0] + 1
        a, b = b, a
    return a[3, 0]


@case(INTS, BYTES)
def rows_of_a_table(a, b):
    previous = np.arange(len(b) + 1)
    for i in range(len(a)):
        current = np.empty(len(b) + 1, np.int64)
        current[0] = i + 1
        for j in range(len(b)):
            current[j + 1] = min(previous[j + 1] + 1, current[j] + 1, previous[j] + (a[i] != b[j]))
        previous = current
    return previous


@case(X, 4)
def local_arrays(x, n):
    counts, alias = np.zeros(n, int), np.full((2, 3), 1.5)
    other = alias
    for value in x:
        counts[int(abs(value) * 2) % n] += 1
    other[1, 2] = 7
    return counts, alias, np.array([x[0], 1, n]), np.ones_like(x, np.uint8)


@case(X, INTS, rtol=1e-6)
def parallel_reductions(x, k):
    total, count, best, least, mask, is_found = 0.0, 0, -math.inf, k[0], 0, False
    for i in lamina.parallel(range(len(x))):
        if x[i] > 0:
            total += x[i]
            count = count + 1
        for _ in range(2):
            total -= 0.25
        best = max(best, x[i])
        least = np.minimum(k[i], least)
        mask |= 1 << i
        is_found |= k[i] == 12
    return total, count, best, least, mask, is_found


@case(M, N.T.copy(), np.zeros((7, 7), np.float32), rtol=1e-5)
def tiled_matmul(a, b, c):
    for i in lamina.parallel(lamina.tiles(len(a), 4)):
        for j in lamina.tiles(b.shape[1], 3):
            acc = np.zeros_like(c[i, j])
            for k in lamina.tiles(len(b), 2):
                acc += a[i, k] @ b[k, j]
            c[i, j] = np.maximum(acc, 0)


@case(M, N, rtol=1e-5)
@case(M, N[:, :1].copy(), rtol=1e-5)
def broadcasts(m, n):
    for i in lamina.tiles(len(m), 3):
        m[i] = (m[i] - m[i].mean(axis=1, keepdims=True)) * n[i]
    for k in range(2):
        m += m[:, k : k + 1] * m[k : k + 1, :]
    return m.T @ m


@case(M, X, rtol=1e-5)
def carried_tiles(m, x):
    h, older = m[0], np.zeros(m.shape[1], np.float32)
    for t in range(1, len(m)):
        h, older = np.tanh(h * x[t] + older), h
        if x[t] > 0:
            h = h + m[t]
    last = older * 1
    m[0] = h
    return last


@case(X, INTS, M, rtol=1e-5)
def gathers_and_reductions(x, k, m):
    picked = x[k[:5] % 11 - 3] + m[k[0], :]
    sums = picked.sum(), m.argmax(axis=1), (m > 0).any(), np.dot(x, x), np.cumsum(k), m[:, 1].std()
    return sums, np.concatenate([picked, x[:2]]), np.where(k > 0, k, 0.5), k.astype(np.uint8) // 3


@case(X, INTS, rtol=1e-5)
def slices_from_data(x, k):
    for i in range(3):
        part = np.exp(x[k[i] : k[i] + 4])
        x[i] = (part / (1 + part.sum())).sum()
    return x[: k[0]] * 2


TABLE = np.array([1.5, 2.5, 4.0], np.float32)
WEIGHTS = [1, -2, 1]
SETTINGS = types.SimpleNamespace(scale=3)


def helper(x, factor=2, *, shift=0.0):
    if x < 0:
        return -x
    return x * factor + shift


@lamina.kernel
def fill(x, value):
    for i in range(len(x)):
        x[i] = value


@case(X, M, None, np.float64, lambda x: x + 1)
def calls_and_constants(x, m, bias, dtype, function):
    fill(m[1], helper(x[0], shift=1.0))
    for i in range(len(x) - 2):
        for j, weight in enumerate(WEIGHTS):
            x[i] += weight * helper(x[i + j]) * TABLE[i % 3] / SETTINGS.scale
    return function(dtype(x[0])) if bias is None else bias[0]


@case(INTS)
def assigned_on_some_paths(k):
    for i in range(len(k)):
        if k[i] > 10:
            last = k[i]
    return last


@case(np.zeros((0, 3), np.float32), np.array(2.0, np.float32))
def empty_and_scalar_arrays(m, s):
    for i in lamina.tiles(len(m), 4):
        m[i] = 1
    s[()] = s * 2 + m.sum()
    return m * s


@pytest.mark.parametrize(("function", "args", "rtol"), CASES)
def test_the_ir_means_what_the_source_does(function, args, rtol):
    check_interpreted(function, *args, rtol=rtol)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize(("function", "args", "rtol"), CASES)
def test_compiled_code_does_too(function, args, rtol, level):
    check_compiled(function, *args, rtol=rtol, config=lamina.JitConfig(level))
