"""Kernels in Python give on a GPU what their own source gives."""

import runpy
from functools import partial
from pathlib import Path

import lamina
import ml_dtypes
import numpy as np
import pytest
import random_kernels
from gpu_loop_programs import floats, ptx_of
from kernel_checks import check_compiled
from lamina.runtime.gpu.array import to_device

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.slow]

ROOT = Path(__file__).parents[4]
HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def attention(q, k, v, out):
    for i in lamina.parallel(lamina.tiles(q.shape[0], 64)):
        rows = q[i, :]
        peak = np.full((rows.shape[0], 1), -np.inf, np.float32)
        total, acc = np.zeros_like(peak), np.zeros_like(out[i, :])
        for j in lamina.tiles(k.shape[0], 128):
            scores = rows @ k[j, :].T
            new_peak = np.maximum(peak, scores.max(axis=1, keepdims=True))
            weights, rescale = np.exp(scores - new_peak), np.exp(peak - new_peak)
            total = total * rescale + weights.sum(axis=1, keepdims=True)
            acc, peak = acc * rescale + weights.astype(v.dtype) @ v[j, :], new_peak
        out[i, :] = acc / total


def matmul(a, b, c):
    for i in lamina.parallel(lamina.tiles(a.shape[0], 64)):
        for j in lamina.parallel(lamina.tiles(b.shape[1], 64)):
            acc = np.zeros_like(c[i, j])
            for k in lamina.tiles(a.shape[1], 32):
                acc += a[i, k].astype(np.float32) @ b[k, j].astype(np.float32)
            c[i, j] = acc


def whole_arrays(a, b, c):
    for _ in range(2):
        product = a @ b
        c[1:] = (product - product.max(axis=1, keepdims=True))[:-1] + c[:-1]
        a[::-1, 0] = c.sum(axis=1) / 100


def attention_arguments(dtype):
    q, k, v = ((floats(*shape) / 2).astype(dtype) for shape in ((70, 64), (150, 64), (150, 40)))
    return q, k, v, np.zeros((70, 40), "f")


def matmul_arguments(dtype):
    return floats(70, 50).astype(dtype), floats(50, 130).astype(dtype), np.zeros((70, 130), "f")


@pytest.mark.parametrize(("dtype", "rtol"), [("f", 1e-5), ("e", 2e-3)])
def test_attention(dtype, rtol):
    check_compiled(attention, *attention_arguments(dtype), rtol=rtol, device="cuda")


@pytest.mark.parametrize("device", ["cuda", "rocm"])
@pytest.mark.parametrize("dtype", [np.float32, *HALVES.values()])
def test_a_tiled_matmul(dtype, device):
    check_compiled(matmul, *matmul_arguments(dtype), rtol=1e-5, device=device)


def test_operations_on_whole_arrays():
    check_compiled(whole_arrays, *matmul_arguments("f"), rtol=1e-4, device="cuda")


@pytest.mark.parametrize("type", HALVES)
@pytest.mark.parametrize(
    ("function", "arguments", "products"),
    [(attention, attention_arguments, 2), (matmul, matmul_arguments, 1)],
)
def test_narrow_products_use_the_tensor_cores(function, arguments, products, type):
    module = lamina.kernel(function).module(*arguments(HALVES[type]))
    ptx = ptx_of(lamina.print_module(module))
    assert f"mma.sync.aligned.m16n8k16.row.col.f32.{type}" in ptx
    assert "ldmatrix" in ptx
    lamina.run_pipeline(module, "lamina-schedule", default_device="cuda", march="sm_80")
    assert lamina.print_module(module).count("unit mma") == products


def example_arguments(name):
    random = np.random.default_rng(0)
    starts = np.sort(random.integers(0, 500, 141))
    return {
        "cholesky": [np.cov(floats(20, 60))],
        "jacobi": [floats(140, 9), floats(140, 9), 3],
        "sparse_matvec": [starts, random.integers(0, 30, 500), *map(floats, (500, 30, 140))],
        "selective_scan": [
            *(floats(130, 6), np.abs(floats(130, 6)), -np.abs(floats(130, 4))),
            *(floats(6, 4), floats(6, 4), floats(130, 6)),
        ],
        "int4_matvec": [
            random.integers(0, 256, (130, 2, 16)).astype("B"),
            *(floats(130, 2), floats(64), floats(130)),
        ],
    }[name]


@pytest.mark.parametrize(
    "name", ["cholesky", "jacobi", "sparse_matvec", "selective_scan", "int4_matvec"]
)
def test_examples(name):
    found = runpy.run_path(str(ROOT / f"examples/{name}.py")).values()
    *_, kernel = (x for x in found if hasattr(x, "module"))
    check_compiled(kernel.function, *example_arguments(name), rtol=1e-5, device="cuda")


def test_arrays_on_the_gpu_stay_there():
    @lamina.kernel(device="cuda")
    def double(x):
        for i in lamina.parallel(range(x.shape[0])):
            x[i] *= 2
        return x[1], x + 1

    second, more = double(x := to_device(np.arange(3, dtype="f")))
    assert (second, type(more)) == (2, type(x))
    assert (np.asarray(x).tolist(), np.asarray(more).tolist()) == ([0, 2, 4], [1, 3, 5])


LANGUAGE = runpy.run_path(str(ROOT / "test/frontend/kernel/test_language.py"))["CASES"]


@pytest.mark.parametrize(("function", "args", "rtol"), LANGUAGE)
def test_the_whole_language(function, args, rtol):
    check_compiled(function, *args, rtol=rtol, device="cuda")


@pytest.mark.parametrize("seed", range(50))
def test_random_kernels(seed, monkeypatch):
    monkeypatch.setattr(lamina, "kernel", partial(lamina.kernel, device="cuda"))
    random_kernels.check(seed)
