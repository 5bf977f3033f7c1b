"""Calls of a GPU model: arrays in and out, memory, threads and errors."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import lamina
import ml_dtypes
import numpy as np
import pytest
from gpu_kernels import scheduled, simulate
from lamina import DeviceError, InputError
from lamina.core.targets.gpu import GpuTarget
from lamina.runtime.gpu import torch_tensors
from lamina.runtime.gpu.array import DeviceArray, to_device
from lamina.runtime.gpu.device import first_devices
from lamina.runtime.gpu.schedule import Scheduler
from lamina.runtime.gpu_kernel import GpuCode, GpuKernel
from lamina.runtime.system import dlpack
from onnx_graphs import OnnxGraph
from sample_models import assert_close, perceptron, rows, saved

pytestmark = pytest.mark.usefixtures("gpu")


def on_gpu(source=None, **options):
    return lamina.compile(source or perceptron(), device="cuda", **options)


def expected(feeds):
    return lamina.interpret(perceptron(), feeds)


class Foreign:
    """Another library's array: a view of ``whole``, which is on the GPU, as NumPy would take it."""

    def __init__(self, whole, view=lambda x: x):
        self.memory, self.view = to_device(whole), view(whole)
        self.offset = self.view.ctypes.data - whole.ctypes.data

    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, *, stream):
        assert stream == dlpack.LEGACY_DEFAULT_STREAM
        tensor = dlpack._tensor_in(capsule := self.view.__dlpack__())
        tensor.device_type = dlpack.CUDA
        tensor.data, tensor.byte_offset = self.memory._address, self.offset
        return capsule


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
@pytest.mark.parametrize("use_default_stream", [True, False])
def test_arrays_on_the_gpu_stay_there(simulator, mode, use_default_stream):
    model = on_gpu(exc_mode=mode, use_default_stream=use_default_stream)
    inputs = [rows(3)["x"] * scale for scale in (1, 2, 3)]
    given = [Foreign(inputs[0]), to_device(inputs[1]), Foreign(inputs[2])]
    with simulator.recording() as records:
        results = [model(x) for x in given]
    assert all(record.what.startswith("kernel") for record in records)
    for x, result in zip(inputs, results, strict=True):
        assert isinstance(result, DeviceArray)
        assert_close([np.asarray(result)], expected({"x": x}))
    assert_close(model.run(rows(3)), expected(rows(3)))


def test_a_call_waits_for_the_stream_that_writes_its_input(gpu):
    x, model = Foreign(rows(3)["x"]), on_gpu(use_default_stream=False)
    with first_devices(1)[0]:
        gpu.cuMemsetD8Async(x.memory._address, 0, 3 * 19 * 4, 0)
    assert_close([np.asarray(model(x))], expected({"x": np.zeros((3, 19), np.float32)}))


@pytest.mark.parametrize(
    ("whole", "view"),
    [
        (rows(19, 3)["x"], lambda x: x.T),
        (rows(6, 20)["x"], lambda x: x[::-2, 1:]),
        (rows(4)["x"], lambda x: x[1:]),
        (rows(3)["x"].astype(np.float64), lambda x: x),
        (rows(1)["x"][:0], lambda x: x),
    ],
    ids=["transposed", "reversed", "misaligned", "float64", "empty"],
)
def test_any_layout_is_an_input(whole, view):
    result = np.asarray(on_gpu()(Foreign(whole, view)))
    assert_close([result], expected({"x": view(whole)}))


@pytest.mark.parametrize("view", [lambda x: x[:19].T, lambda x: x.reshape(-1, 19)[1:]])
def test_no_layout_passes_through_the_host(simulator, view):
    model, x = on_gpu(), Foreign(rows(38, 3)["x"], view)
    with simulator.recording() as records:
        model(x)
    assert not any("host" in record.what for record in records)


@pytest.mark.usefixtures("two_gpus")
def test_results_return_to_the_gpu_of_the_input():
    result = on_gpu()(to_device(rows(3)["x"])._copy_to(first_devices(2)[1]))
    assert result.__dlpack_device__() == (dlpack.CUDA, 1)
    assert_close([np.asarray(result)], expected(rows(3)))


def test_a_graph_is_rebuilt_if_a_copy_cannot_be_updated(gpu):
    g = OnnxGraph()
    x = g.declare("x", np.float32, [3, 19])
    model, plain = on_gpu(g.model(g.Neg(x), x)), to_device(rows(3)["x"])
    with plain._device:
        address = int(gpu.cuMemAllocAsync(3 * 19 * 4, 0))
    pooled = DeviceArray(plain._device, address, plain.shape, plain.dtype, None)
    pooled._assign(to_device(rows(3)["x"] * 2))
    for given in (plain, pooled, plain):
        np.testing.assert_array_equal(model(given)[1], np.asarray(given))
    with plain._device:
        gpu.cuMemFree(address)


def test_a_library_can_ask_for_a_copy_on_the_gpu():
    array = to_device(np.arange(6.0))
    copy = dlpack.describe(capsule := array.__dlpack__(copy=True))
    assert copy.address != array._address
    copy = DeviceArray(array._device, copy.address, copy.shape, copy.dtype, capsule)
    np.testing.assert_array_equal(copy, np.arange(6.0))


@pytest.mark.parametrize(("stream", "waits"), [(None, 0), (1, 0), (7, 1)])
def test_only_an_output_shared_on_another_stream_idles_the_gpu(monkeypatch, stream, waits):
    model, x, calls = on_gpu(), to_device(rows(3)["x"]), []
    model(x).__dlpack__(stream=stream)
    monkeypatch.setattr(x._device, "synchronize", lambda: calls.append(None))
    model(x)
    assert len(calls) == waits


def test_a_model_loads_on_a_later_gpu_with_less_shared_memory(simulator, monkeypatch):
    g = OnnxGraph()
    q, k, v = (g.declare(name, np.float32, [32, 1024, 128]) for name in "qkv")
    source = g.model(g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v))
    monkeypatch.setattr(simulator.gpus[0], "capability", (12, 0))
    monkeypatch.setattr(simulator.gpus[0], "target", GpuTarget.named("sm_120"))
    before = len(simulator.objects)
    model = on_gpu(source, march="sm_90")
    assert len(simulator.objects) > before, model


def test_a_kernel_with_too_much_shared_memory_is_refused_with_both_numbers(gpu):
    kernel = GpuKernel("", "kernel", (1, 1, 1), (32, 1, 1), shared_bytes=300_000)
    with pytest.raises(DeviceError, match=r"needs 300000 bytes .* and sm_\d+ allows \d+"):
        first_devices(1)[0].load(GpuCode(kernel), GpuTarget.named("sm_75"))


def test_the_tests_of_the_lowering_can_run_through_the_driver():
    outputs, _ = simulate(scheduled(perceptron()), rows(3), on_driver=True)
    assert_close(outputs, expected(rows(3)))


def test_a_grid_that_is_too_large_is_refused():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["n"])
    source = g.model(g.Exp(x))
    program = on_gpu(source)._build.program
    (launch,) = program.all_launches
    Scheduler(program, {"n": 2**36}, GpuTarget.named("sm_80")).add(launch)
    with pytest.raises(InputError, match=r"a grid of .* and gfx90a allows"):
        Scheduler(program, {"n": 2**36}, GpuTarget.named("gfx90a")).add(launch)


def test_a_wrong_array_on_the_gpu_is_named():
    model = on_gpu()
    with pytest.raises(InputError, match="input 'x' must be float32, got int32"):
        model(Foreign(np.ones((3, 19), np.int32)))
    with pytest.raises(InputError, match=r"input 'x' must have shape \[batch, 19\]"):
        model(Foreign(np.ones((3, 18), np.float32)))
    with pytest.raises(InputError, match="input 'x' cannot be read"):
        model(Foreign(np.ones((3, 19), np.complex64)))


@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.int64, ml_dtypes.bfloat16])
def test_a_capsule_shares_the_memory(dtype, version):
    array = to_device(np.ones((2, 3), dtype))
    described = dlpack.describe(array.__dlpack__(stream=7, max_version=version))
    assert described[:4] == (0, array._address, (2, 3), np.dtype(dtype))
    assert described.strides in (None, (3, 1))


def test_numpy_can_ask_for_a_copy():
    array = to_device(np.arange(6.0))
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), np.arange(6.0))
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)


def test_an_output_is_reused_only_once_every_user_has_dropped_it():
    model, x = on_gpu(), to_device(rows(3)["x"])
    capsule = model(x).__dlpack__()
    address = dlpack.describe(capsule).address
    held = model(x)
    assert held._address != address
    del capsule
    assert model(x)._address == address


class Tensor(Foreign):
    """As much of a tensor of PyTorch as lets a call do without DLPack."""

    is_cuda, requires_grad, is_nested, dtype, layout = True, False, False, "float32", "strided"
    shape = property(lambda self: self.view.shape)
    is_neg = get_device = staticmethod(int)
    capsules = 0

    def is_contiguous(self):
        return self.view.flags.c_contiguous

    def data_ptr(self):
        return self.memory._address + self.offset

    def __dlpack__(self, *, stream):
        self.capsules += 1
        return super().__dlpack__(stream=stream)


@pytest.mark.parametrize(
    ("view", "stream", "capsules"),
    [(np.s_[:3], 0, 0), (np.s_[:3], 7, 1), (np.s_[::2], 0, 1), (np.s_[1:4], 0, 1)],
    ids=["plain", "another stream", "strided", "misaligned"],
)
def test_only_a_plain_tensor_of_pytorch_skips_dlpack(monkeypatch, view, stream, capsules):
    model, x = on_gpu(), Tensor(rows(6)["x"], lambda x: x[view])
    wanted = expected({"x": x.view})
    torch = SimpleNamespace(Tensor=Tensor, float32="float32", strided="strided")
    torch.version = SimpleNamespace(hip=None)
    torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda _: stream)
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(torch_tensors, "_TYPES", {})
    assert_close([np.asarray(model(x))], wanted)
    assert x.capsules == capsules


def test_a_lone_kernel_follows_its_arguments_without_a_graph(simulator):
    g = OnnxGraph()
    model = on_gpu(g.model(g.Neg(g.declare("x", np.float32, [3, 19]))))
    inputs = [to_device(rows(3)["x"] + n) for n in range(3)]
    with simulator.recording() as records:
        results = list(map(model, inputs))
    assert [record.in_graph for record in records] == [False] * 3
    np.testing.assert_array_equal(results, np.negative(inputs))


@pytest.mark.usefixtures("two_gpus")
def test_a_graph_follows_its_arguments_across_gpus():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["batch", 19])
    source = g.model(g.Mul(g.Sin(g.Cos(g.Exp(x))), x), x)
    model = on_gpu(source, num_non_cpu=2, kernel_fusion_level=0)
    feeds = [{"x": rows(3)["x"] + n} for n in range(3)]
    results = [model(to_device(feed["x"])) for feed in feeds]
    for feed, result in zip(feeds, results, strict=True):
        assert_close(list(map(np.asarray, result)), lamina.interpret(source, feed))


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
def test_one_model_serves_every_size_and_thread(mode):
    model = on_gpu(exc_mode=mode, use_default_stream=False)
    sizes = [3, 0, 70, 3, *range(1, 21), 3, 300, 70]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda size: model.run(rows(size)), sizes))
    for size, result in zip(sizes, results, strict=True):
        assert_close(result, expected(rows(size)))


def test_a_fill_of_any_size_and_a_repeated_output():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["batch", 19])
    zeros = g.ConstantOfShape(g.Shape(x))
    source = g.model(g.Add(zeros, 2.5), x)
    model = on_gpu(source)
    for size in (0, 2, 12_345):
        assert_close(model.run(rows(size)), lamina.interpret(source, rows(size)))


@pytest.mark.slow
def test_weights_are_uploaded_once_and_everything_is_released(simulator):
    gc.collect()
    before = len(simulator.objects), [gpu.used_bytes for gpu in simulator.gpus]
    model = on_gpu(num_non_cpu=2, num_stream=2)
    with simulator.recording() as records:
        for size in (3, 3, 50):
            model.run(rows(size))
    assert sum(record.what == "a copy from the host to a GPU" for record in records) == 3
    model(to_device(rows(3)["x"]))
    del model
    gc.collect()
    assert (len(simulator.objects), [gpu.used_bytes for gpu in simulator.gpus]) == before
    assert simulator.contexts == []


@pytest.mark.parametrize("options", [{}, {"exc_mode": "no_sink"}, {"num_non_cpu": 2}])
def test_an_index_out_of_range_names_its_node(options, two_gpus):
    g = OnnxGraph()
    table, indices = g.Exp(g.random_input(7, 30)), g.input([1, 2], "indices")
    source = g.model(g.Gather(table, indices, name="lookup"))
    model = on_gpu(source, kernel_fusion_level=0, **options)
    with pytest.raises(InputError, match="node 'lookup': index 9 is out of range for an axis of 7"):
        model.run(g.feeds | {"indices": np.array([1, 9])})
    assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))


def test_a_profile_has_each_kernel():
    profile = on_gpu().profile(rows(3))
    assert sorted(row.nodes for row in profile) == [("product", "biased", "hidden"), ("y",)]
    assert all(row.seconds > 0 and row.flops > 0 for row in profile)


def test_a_profile_follows_the_first_call_where_chance_decides_the_branch():
    g = OnnxGraph()
    x, long, short = g.random_input(5, 5), g.subgraph(), g.subgraph()
    square = long.MatMul(x, x, name="square")
    longer = long.graph(long.MatMul(square, square, name="fourth"))
    shorter = short.graph(short.Neg(x, name="negated"))
    coin = g.Greater(g.RandomUniform(shape=[1]), 0.5)
    source = g.model(g.If(coin, then_branch=longer, else_branch=shorter))
    model = on_gpu(source)
    nodes = {node.split("/")[-1] for row in model.profile(g.feeds) for node in row.nodes}
    is_negated = np.array_equal(model.run(g.feeds)[0], -g.feeds[x])
    taken = {"negated"} if is_negated else {"square", "fourth"}
    assert nodes & {"negated", "square", "fourth"} == taken


def test_exhausted_memory_says_what_to_do(simulator, monkeypatch):
    model, gpu = on_gpu(), simulator.gpus[0]
    gc.collect()
    monkeypatch.setattr(gpu, "memory_bytes", gpu.used_bytes + 2000)
    with pytest.raises(DeviceError, match=r"GPU 0 .* out of memory: the model's weights would"):
        on_gpu()
    with pytest.raises(DeviceError, match=r"a call's arena would take .* give smaller inputs"):
        model.run(rows(1000))
    assert_close(model.run(rows(1)), expected(rows(1)))


def test_a_gpu_that_is_too_old_says_what_to_do(simulator, monkeypatch):
    monkeypatch.setattr(simulator.gpus[0], "capability", (6, 1))
    with pytest.raises(DeviceError, match=r"capability 6\.1, which is too old: .* sm_75 or later"):
        on_gpu()


def in_new_process(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


SIMULATION = "from lamina.runtime.gpu.cuda.simulator import install; install()"


@pytest.mark.parametrize(
    ("setup", "simulated", "message"),
    [
        ("", "0", "CUDA is not available: .* LAMINA_GPU_SIMULATOR=1"),
        ("sys.modules['cuda'] = None", "1", r"pip install 'lamina\[cuda\]'"),
        (f"{SIMULATION}.driver_version = 12040", "1", r"supports CUDA 12\.4, .* upgrade"),
        (f"{SIMULATION}.gpus.clear()", "1", "NO_DEVICE.* Check nvidia-smi"),
        ("", "yes", "LAMINA_GPU_SIMULATOR must be 0, 1 or one of sm_75, .* got 'yes'"),
    ],
    ids=["no driver", "no extra", "old driver", "no GPU", "bad variable"],
)
def test_a_missing_part_says_what_to_do(setup, simulated, message):
    script = f"""
import re, sys, lamina
{setup}
try:
    lamina.compile("absent.onnx", device="cuda")
except lamina.DeviceError as error:
    print(bool(re.search(sys.argv[1], str(error))) or error)"""
    environment = {"LAMINA_GPU_SIMULATOR": simulated, "CUDA_VISIBLE_DEVICES": ""}
    assert in_new_process(script, message, **environment) == "True\n"


def test_a_saved_model_needs_no_compiler_and_a_cpu_model_no_cuda(tmp_path):
    path = saved(perceptron(), tmp_path)
    for device in ("cpu", "cuda"):
        lamina.compile(path, device=device).save(tmp_path / device)
    script = """
import sys, numpy, lamina
for path in sys.argv[1:]:
    lamina.load(path)(numpy.ones((3, 19), "f"))
    print(sorted(sys.modules.keys() & {"cuda", "lamina.runtime.gpu.cuda", "onnx", "xdsl"}))"""
    imported = in_new_process(script, tmp_path / "cpu", tmp_path / "cuda").splitlines()
    assert imported == ["[]", "['cuda', 'lamina.runtime.gpu.cuda']"]
