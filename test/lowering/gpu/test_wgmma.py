"""Hopper's products in the background, and what later GPUs do in their place."""

from dataclasses import replace

import lamina
import numpy as np
import pytest
from gpu_kernels import check, needs_simulator, scheduled
from lamina.backends.kernels import kernels_of
from lamina.core.dtypes import BF16, F16, F32
from lamina.core.targets.gpu import GpuTarget
from lamina.dialects.simt.schedule import Attention, Product
from lamina.errors import InvalidModelError
from lamina.lowering.gpu.generate import generate_kernel
from lamina.runtime.gpu.simulator.native_kernel import KernelFault
from onnx_graphs import OnnxGraph
from sampling import sampled
from simulated_kernels import run_kernel

pytestmark = needs_simulator

HOPPER = GpuTarget.named("sm_90")
LARGE = Product((128, 256, 32), (2, 1), "wgmma", 4)


def matmul(g, rows, depth, columns, dtype=F16, turned=(False, False)):
    def operand(shape, is_turned):
        x = g.input(g.rng.integers(-3, 4, shape[:: -1 if is_turned else 1]).astype(dtype))
        return g.Transpose(x) if is_turned else x

    return g.MatMul(*map(operand, [(rows, depth), (depth, columns)], turned))


def attention(g, length, width, dtype=F16, is_open=False, heads=1, **attributes):
    shape = [1, heads, "length" if is_open else length, width]
    x = (g.input(g.normal(1, heads, length, width).astype(dtype), shape=shape) for _ in "qkv")
    return g.Attention(*x, **attributes)


@pytest.mark.parametrize(
    ("tile", "turned"),
    sampled(
        [
            (tile, (a, b))
            for tile in [(128, 256, 32), (64, 96, 128), (128, 48, 16)]
            for a in (False, True)
            for b in (False, True)
        ],
        5,
    ),
    ids=str,
)
def test_each_swizzle_in_each_orientation(tile, turned):
    g, schedule = OnnxGraph(), Product(tile, (tile[0] // 64, 1), "wgmma", 4)
    y = matmul(g, 136, 168, 264, turned=turned)
    (launch,) = check(g, y, schedule=schedule, tolerance=0, march="sm_90")
    assert launch.counts.async_copies and "staged" not in launch.source


@pytest.mark.parametrize(("rows", "padded"), [(5, 64), (130, 192)])
def test_few_open_rows_take_a_small_tile(rows, padded):
    g = OnnxGraph()
    x = g.input(g.normal(rows, 64).astype(BF16), shape=["rows", 64])
    y = g.MatMul(x, g.input(g.normal(64, 256).astype(BF16)))
    (launch,) = check(g, y, schedule=LARGE, tolerance=2**-7, march="sm_90")
    assert launch.counts.matrix_instructions == padded * 256 * 64 // (16 * 8 * 16)


@pytest.mark.parametrize(
    ("length", "width", "dtype", "is_open", "is_causal"),
    sampled(
        [
            (300, 64, F16, True, 1),
            (200, 128, BF16, False, 0),
            (256, 128, F16, False, 1),
            (70, 40, F16, False, 0),
            (150, 80, BF16, True, 0),
            (97, 19, F16, False, 1),
        ],
        3,
    ),
    ids=str,
)
def test_attention(length, width, dtype, is_open, is_causal):
    g = OnnxGraph(opset=23)
    y = attention(g, length, width, dtype, is_open, is_causal=is_causal)
    (launch,) = check(g, y, tolerance=2**-9 if dtype == F16 else 2**-6, march="sm_90")
    assert (launch.schedule.unit, launch.schedule.passes) == ("wgmma", 1)


def test_attention_in_two_passes():
    g, schedule = OnnxGraph(opset=23), Attention((128, 32), (2, 1), "wgmma", 2)
    check(g, attention(g, 100, 32), schedule=schedule, tolerance=2**-9, march="sm_90")


def test_a_later_gpu_runs_the_same_model(simulator, monkeypatch):
    g = OnnxGraph(opset=23)
    source = g.model(attention(g, 100, 32), matmul(g, 520, 64, 520, turned=(True, False)))
    monkeypatch.setattr(simulator.gpus[0], "capability", (12, 0))
    monkeypatch.setattr(simulator.gpus[0], "target", GpuTarget.named("sm_120"))
    assert str(scheduled(source, march="sm_90")).count("unit wgmma") == 2
    outputs = lamina.compile(source, device="cuda", march="sm_90").run(g.feeds)
    for actual, expected in zip(outputs, lamina.interpret(source, g.feeds), strict=True):
        np.testing.assert_allclose(actual, expected, 0, 2**-9 * abs(expected).max())


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("    fence_proxy();", "", "missing fence"),
        ("wait_for_products<1>", "wait_for_products<2>", "missing (wait|barrier)"),
    ],
)
def test_the_simulator_sees_a_product_that_is_not_ordered(right, wrong, fault):
    g = OnnxGraph()
    (kernel,) = kernels_of(scheduled(g.model(matmul(g, 64, 160, 64)), LARGE, march="sm_90"))
    code = generate_kernel(kernel, HOPPER)
    code = replace(code, source=code.source.replace(right, wrong))
    with pytest.raises(KernelFault, match=fault):
        run_kernel(code, list(g.feeds.values()), [np.empty((64, 64), F16)], target=HOPPER)


@pytest.mark.parametrize(
    ("dtype", "schedule", "march", "message"),
    [
        (F16, LARGE, "sm_80", "sm_80 has no unit wgmma"),
        (F32, LARGE, "sm_90", "multiplies f16 or bf16"),
        (F16, replace(LARGE, tile=(128, 512, 32)), "sm_90", "at most 256 columns"),
        (F16, replace(LARGE, tile=(64, 64, 32)), "sm_90", r"a multiple of \[128, 16, 16\]"),
    ],
)
def test_a_schedule_that_it_cannot_take_is_refused(dtype, schedule, march, message):
    g = OnnxGraph()
    with pytest.raises(InvalidModelError, match=message):
        module = scheduled(g.model(matmul(g, 64, 64, 64, dtype)), schedule, march=march)
        generate_kernel(*kernels_of(module), GpuTarget.named(march))
