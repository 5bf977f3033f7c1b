"""What other libraries do to the process does not reach a model."""

import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes.util import find_library

import lamina
import numpy as np
import pytest
from lamina.core.dtypes import BF16
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.system import dlpack, float_state
from lamina.runtime.system.memory import address_of
from onnx_graphs import OnnxGraph

FLUSH_TO_ZERO = {"x86_64": 0x9FC0, "aarch64": 1 << 24}


@contextmanager
def flushing_to_zero():
    _, swap, _ = float_state._library()
    before = swap(FLUSH_TO_ZERO[CpuTarget.host().architecture])
    try:
        yield
    finally:
        swap(before)


def test_flush_to_zero_changes_no_result_and_stays_set():
    g, tiny = OnnxGraph(), np.full(100_000, 1e-39, np.float32)
    x, wide = g.declare("x", np.float32, tiny.shape), tiny.astype(np.float64)
    net = g.model(g.Add(x, g.Mul(tiny[:1], 2.0)))
    with flushing_to_zero():
        model = lamina.compile(net, thread_num_per_node=7)  # Its workers start here.
        results = [model(tiny), model(wide), *lamina.interpret(net, {"x": tiny})]
        assert not (tiny * 2).any()
    for result in results:
        np.testing.assert_array_equal(result, tiny * 3)


@pytest.mark.skipif(not find_library("gomp"), reason="it needs OpenMP's library")
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_openmp_binding_takes_no_cpu_away(setting):
    script = (
        "import ctypes, os, sys; from lamina.runtime.system.topology import allowed_cpus;"
        "given = sorted(os.sched_getaffinity(0)); ctypes.CDLL(sys.argv[1]);"
        "assert len(os.sched_getaffinity(0)) == 1 and allowed_cpus() == given"
    )
    command = [sys.executable, "-c", script, find_library("gomp")]
    subprocess.run(command, env=os.environ | setting, check=True)


class Foreign:
    """Another library's array, which only DLPack can read."""

    def __init__(self, array):
        self.array, self.versions = array, []

    def __dlpack__(self, *, max_version=None, **request):
        self.versions.append(max_version)
        x = self.array
        description = dlpack.Description(0, address_of(x), x.shape, x.dtype, None)
        return dlpack.make_capsule(description, dlpack.CPU, x, max_version)


def test_bf16_arrives_by_dlpack():
    g, x = OnnxGraph(), Foreign(np.array([1.5, -3], BF16))
    assert lamina.compile(g.model(g.Neg(g.declare("x", BF16, [2]))))(x).tolist() == [-1.5, 3]
    assert x.versions == [(1, 0)]


def test_a_gpu_asks_for_a_versioned_capsule():
    x = Foreign(np.ones(2))
    assert dlpack.describe(capsule := dlpack.capsule_of(x, 1)).shape == (2,)
    assert x.versions == [(1, 0)] and not dlpack.is_read_only(capsule)
    assert dlpack.is_read_only(dlpack.capsule_of(np.broadcast_to(1.0, 2), None))


@pytest.mark.slow
def test_bf16_tensors_of_pytorch():
    torch, g = pytest.importorskip("torch"), OnnxGraph()
    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    assert lamina.compile(g.model(g.Neg(g.declare("x", BF16, [3, 2]))))(x).tolist() == (-x).tolist()
