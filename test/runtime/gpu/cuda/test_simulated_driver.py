"""Through NVIDIA's bindings, the simulator refuses what a GPU would, and finds races."""

from dataclasses import replace

import lamina
import numpy as np
import pytest
from lamina.core.targets.gpu import GpuTarget
from lamina.runtime.gpu import schedule
from lamina.runtime.gpu.cuda.nvrtc import compile_cuda
from lamina.runtime.gpu.device import (
    Arguments,
    DeviceMemory,
    DriverError,
    PinnedMemory,
    first_devices,
)
from lamina.runtime.gpu_kernel import GpuCode, GpuKernel
from lamina.runtime.program import Kernel
from lamina.runtime.registry import KERNELS
from lamina.runtime.system.memory import address_of
from onnx_graphs import OnnxGraph

SOURCE = """extern "C" __global__ void add_one(const float* x, float* y) {
    y[threadIdx.x] = x[threadIdx.x] + 1;
}"""
HOST = np.zeros(64, np.float32)


class Bench:
    """A kernel, three buffers and two streams on the first GPU."""

    def __init__(self):
        self.device, self.other = first_devices(2)
        binary = compile_cuda(SOURCE, "sm_80")
        kernel = GpuKernel(SOURCE, "add_one", (1, 1, 1), (32, 1, 1))
        self.kernel = Kernel(GpuCode(kernel, binary.cubin, binary.ptx))
        self.function = self.device.load(self.kernel.code, GpuTarget.named("sm_80"))
        self.memory = [DeviceMemory(self.device, 128, "") for _ in range(3)]
        self.a, self.b, self.c = (memory.address for memory in self.memory)
        self.first, self.second = (self.device.new_stream(is_default=False) for _ in range(2))

    def launch(self, x, y, stream=None, threads=32, shared_bytes=0):
        arguments, handle = Arguments([x, y]), (stream or self.first).handle
        geometry = (1, 1, 1, threads, 1, 1, shared_bytes)
        self.device.api.cuLaunchKernel(
            self.function.handle, *geometry, handle, arguments.address, 0
        )


@pytest.fixture
def bench(simulator):
    with (bench := Bench()).device:
        yield bench


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.launch(b.a, b.b, threads=33), "out-of-bounds load"),
        (lambda b: b.launch(b.a, b.b + 4), "out-of-bounds store of 4 bytes at byte 124"),
        (lambda b: b.launch(b.a, b.b, threads=2048), r"block of \(2048, 1, 1\)"),
        (lambda b: b.launch(b.a, b.b, shared_bytes=50_000), "has opted in to 49152"),
        (lambda b: b.launch(address_of(HOST), b.b), "parameter 0 of .* is a host pointer"),
        (lambda b: b.launch(b.a, DeviceMemory(b.device, 128, "").address), "has been freed"),
        (lambda b: b.launch(b.a, b.b, b.other.new_stream(is_default=False)), "INVALID_HANDLE"),
        (lambda b: b.first.record(b.other.new_event()), "another context"),
        (lambda b: b.first.upload(b.a, address_of(HOST), 132), "past the end of its allocation"),
        (lambda b: b.first.download(b.b, b.a, 4), "bad host pointer"),
        (lambda b: b.launch(0, b.b), "out-of-bounds load"),
    ],
)
def test_a_mistake_is_refused(bench, mistake, message):
    with pytest.raises(DriverError, match=message):
        mistake(bench)


def test_memory_of_another_gpu_needs_peer_access(bench, simulator, monkeypatch):
    monkeypatch.setattr(simulator.gpus[0], "peers", set())
    remote = DeviceMemory(bench.other, 128, "")
    with pytest.raises(DriverError, match="is on GPU 1, not on GPU 0"):
        bench.launch(remote.address, bench.b)
    assert bench.device.enable_access_to(bench.other)
    bench.launch(remote.address, bench.b)


def test_a_cubin_of_another_kind_does_not_load(bench):
    with pytest.raises(DriverError, match="NO_BINARY_FOR_GPU"):
        bench.device.api.cuModuleLoadData(compile_cuda(SOURCE, "sm_90").cubin)


def by_event(bench):
    bench.first.record(event := bench.device.new_event())
    bench.second.wait_for(event)


@pytest.mark.parametrize("order", [None, by_event, lambda bench: bench.first.synchronize()])
@pytest.mark.parametrize(
    ("x", "y", "verbs"), [("b", "c", "reads"), ("c", "a", "writes"), ("c", "b", "writes")]
)
def test_two_streams_need_an_event_between_them(bench, order, x, y, verbs):
    bench.launch(bench.a, bench.b, bench.first)
    second = getattr(bench, x), getattr(bench, y), bench.second
    if order:
        order(bench)
        bench.launch(*second)
    else:
        with pytest.raises(
            DriverError, match=f"missing event: kernel 'add_one' on stream .* {verbs}"
        ):
            bench.launch(*second)


def test_two_streams_may_read_together_and_write_apart(bench):
    bench.launch(bench.a, bench.b, bench.first, threads=16)
    bench.launch(bench.a, bench.b + 64, bench.second, threads=16)
    with pytest.raises(DriverError, match="missing event"):  # The second still reads it.
        bench.first.clear(bench.a, 4)


def test_the_host_sees_a_download_only_after_waiting(bench):
    pinned = PinnedMemory(bench.device, 128)
    result = pinned.array((32,), HOST.dtype, 0)
    bench.first.clear(bench.a, 128)
    bench.launch(bench.a, bench.b)
    bench.first.download(pinned.address, bench.b, 128)
    assert np.isnan(result).all()
    bench.first.synchronize()
    np.testing.assert_array_equal(result, 1)


def diamond():
    g = OnnxGraph()
    x = g.random_input(5, 19)
    return g.model(g.Mul(g.Sin(x), g.Exp(g.Tanh(x, name="squash")))), g.feeds


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
def test_a_model_whose_events_are_dropped_is_caught(simulator, monkeypatch, mode):
    take_batch = schedule.Scheduler.take_batch

    def careless(scheduler):
        return [replace(task, after=()) for task in take_batch(scheduler)]

    monkeypatch.setattr(schedule.Scheduler, "take_batch", careless)
    source, feeds = diamond()
    model = lamina.compile(
        source, device="cuda", exc_mode=mode, num_stream=2, kernel_fusion_level=0
    )
    with pytest.raises(lamina.DeviceError, match="missing event"):
        model.run(feeds)


def test_a_store_into_a_neighbour_in_the_arena_is_caught(simulator):
    source, feeds = diamond()
    unguarded = "__global__ void f(const float* x, float* y) { y[threadIdx.x] = 0; }"
    lamina.register_kernel("tanh", "cuda", "float32", unguarded, block=96)
    try:
        model = lamina.compile(source, device="cuda", exc_mode="no_sink", kernel_fusion_level=0)
    finally:
        KERNELS.clear()
    with pytest.raises(lamina.DeviceError, match=r"node 'squash'.*out-of-bounds store .* has 380"):
        model.run(feeds)
