"""What cannot run on the simulator: PyTorch's CUDA tensors, and NVIDIA's own runtime library."""

from contextlib import contextmanager

import lamina
import numpy as np
import pytest
from lamina.runtime.gpu.array import DeviceArray, to_device
from lamina.runtime.gpu.device import first_devices
from onnx_graphs import OnnxGraph, assert_outputs_agree
from projects import cmake, export, needs, run
from projects.library import Library
from sample_models import assert_close, perceptron, rows


@pytest.fixture(autouse=True)
def _real_gpu(gpu):
    if gpu.simulator:
        pytest.skip("it needs a real GPU")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("is_transposed", [False, True])
def test_pytorch_shares_arrays_both_ways(torch, is_transposed):
    x = torch.from_numpy(rows(3)["x"]).cuda()
    model = lamina.compile(perceptron(), device="cuda")
    result = torch.from_dlpack(model(x.T.contiguous().T if is_transposed else x))
    assert result.is_cuda
    assert_close([result.cpu().numpy()], lamina.interpret(perceptron(), rows(3)))


@pytest.mark.parametrize("use_default_stream", [False, True])
@pytest.mark.parametrize("is_on_its_own_stream", [False, True])
def test_a_call_waits_for_what_pytorch_has_queued(torch, is_on_its_own_stream, use_default_stream):
    g = OnnxGraph()
    source = g.model(g.Neg(g.declare("x", np.float32, [1024])))
    model = lamina.compile(source, device="cuda", use_default_stream=use_default_stream)
    with torch.cuda.stream(torch.cuda.Stream() if is_on_its_own_stream else None):
        x = torch.zeros(1024, device="cuda")
        for step in (1, 2, 3):
            torch.cuda._sleep(10_000_000)
            assert (torch.from_dlpack(model(x.add_(1))) == -step).all()


def test_a_kernel_writes_a_tensor_in_place(torch):
    @lamina.kernel(device="cuda")
    def double(x):
        for i in lamina.parallel(range(len(x))):
            x[i] *= 2

    double(x := torch.arange(1000.0, device="cuda"))
    assert x.tolist() == list(range(0, 2000, 2))


def test_torch_compile_gives_results_and_gradients(torch):
    torch.manual_seed(0)
    layers = torch.nn.Linear(24, 40), torch.nn.GELU(), torch.nn.LayerNorm(40)
    module, x = torch.nn.Sequential(*layers).cuda(), torch.randn(9, 24, device="cuda")

    def results(function):
        y = function(x)
        return y, *torch.autograd.grad((y**3).sum(), list(module.parameters()))

    compiled = torch.compile(module, backend="lamina", fullgraph=True)
    torch.testing.assert_close(results(compiled), results(module), rtol=1e-4, atol=1e-4)


class GpuMemory:
    @contextmanager
    def holding(self, arrays):
        copies = list(map(to_device, arrays))
        yield [x._address for x in copies]

    def read(self, address, shape, dtype):
        return np.asarray(
            DeviceArray(*first_devices(1), address, tuple(shape), np.dtype(dtype), None)
        )


@needs("cmake", "nvcc")
def test_a_standalone_project(tmp_path):
    g, arch = OnnxGraph(), first_devices(1)[0].best_target().arch
    a, b = (g.rng.integers(-3, 4, (1024, 1024)).astype(np.float16) for _ in "ab")
    source = g.model(g.MatMul(g.input(a), b), g.Softmax(g.random_input(5, 70)))
    folder = cmake(export(source, tmp_path / "rt", "-march", arch, device="CUDA"))
    assert "Summary" in run("./main_test", cwd=folder)
    with Library(folder / "librt.so", GpuMemory()) as library:
        assert_outputs_agree(library.run(g.feeds), lamina.interpret(source, g.feeds))
