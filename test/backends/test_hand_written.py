import ctypes
import shutil
import threading

import lamina
import numpy as np
import pytest
from lamina import DeviceError, LaminaError, UnsupportedError
from lamina.runtime.registry import KERNELS
from onnx_graphs import OnnxGraph

X = np.arange(15, dtype=np.float32).reshape(5, 3)
TRIPLE = """
#include <stdint.h>
static float triple(float x) { return 3 * x; }
void kernel(const float *x, float *y, int64_t rows) {
    for (int64_t i = 0; i < rows * 3; i++) y[i] = triple(x[i]);
}
"""
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def _forget_kernels():
    yield
    KERNELS.clear()


def two_tanhs():
    g = OnnxGraph()
    x = g.input(X, "x", ["rows", 3])
    return g.model(g.Tanh(g.Add(g.Tanh(x, name="first"), 1.0), name="second"))


@pytest.mark.parametrize("mode", ["auto", "sink", "no_sink"])
def test_a_python_function_replaces_its_operation(mode):
    lamina.register_kernel("Tanh", "CPU", "float32", lambda x: 3 * x)
    model = lamina.compile(two_tanhs(), exc_mode=mode)
    for rows in (5, 2, 0):
        np.testing.assert_array_equal(model(X[:rows]), 9 * X[:rows] + 3)
    assert (model.stats.launches, model.stats.library_kernels) == (3, 2)


def test_by_default_a_python_function_runs_on_the_calling_thread():
    threads = set()
    lamina.register_kernel("tanh", "cpu", "f32", lambda x: threads.add(threading.get_ident()) or x)
    model = lamina.compile(two_tanhs())
    for _ in range(20):
        model(np.ones((100_000, 3), np.float32))
    assert threads == {threading.get_ident()}


def test_a_class_is_constructed_once_per_node():
    nodes = []

    class Scale:
        def __init__(self, node):
            nodes.append((node.name, node.op, node.inputs[0].shape))
            self.factor = len(nodes) + 1

        def __call__(self, x):
            return x * self.factor

    lamina.register_kernel("nn.tanh", "cpu", [np.float32], Scale)
    model = lamina.compile(two_tanhs())
    model(X)
    np.testing.assert_array_equal(model(X), (2 * X + 1) * 3)
    assert nodes == [("first", "nn.tanh", ("rows", 3)), ("second", "nn.tanh", ("rows", 3))]


def test_the_newest_kernel_that_suits_wins():
    lamina.register_kernel("tanh", "cpu", "float32", lambda x: 2 * x)
    lamina.register_kernel("tanh", "cpu", "float32", np.negative, when=lambda n: n.name == "second")
    lamina.register_kernel("tanh", "cpu", "float64", np.zeros_like)
    np.testing.assert_array_equal(lamina.compile(two_tanhs())(X), -(2 * X + 1))


def test_a_ctypes_function_gets_pointers_and_open_dimensions():
    floats = ctypes.POINTER(ctypes.c_float)

    @ctypes.CFUNCTYPE(None, floats, floats, ctypes.c_int64)
    def triple(x, y, rows):
        for i in range(rows * 3):
            y[i] = 3 * x[i]

    lamina.register_kernel("tanh", "cpu", "float32", triple)
    np.testing.assert_array_equal(lamina.compile(two_tanhs())(X), 9 * X + 3)


@needs_cc
def test_c_source_is_saved_with_the_model(tmp_path):
    lamina.register_kernel("tanh", "cpu", "float32", TRIPLE)
    lamina.compile(two_tanhs()).save(tmp_path / "m")
    KERNELS.clear()
    model = lamina.load(tmp_path / "m")
    np.testing.assert_array_equal(model(X), 9 * X + 3)
    assert model.stats.library_kernels == 2


def test_the_interpreter_runs_the_original_and_compiling_needs_the_kernel():
    lamina.register_kernel("tanh", "cpu", "float32", np.negative)
    module = lamina.import_model(two_tanhs())
    lamina.run_pipeline(module, "lamina-plan")
    text = lamina.print_module(module)
    (reference,) = lamina.interpret(lamina.import_model(text), {"x": X})
    np.testing.assert_allclose(reference, np.tanh(np.tanh(X) + 1), 1e-6)
    np.testing.assert_array_equal(lamina.compile(text)(X), X - 1)
    KERNELS.clear()
    with pytest.raises(UnsupportedError, match=r"node 'first'.*not registered"):
        lamina.compile(text)


class Broken:
    def __init__(self, node):
        raise KeyError("table")


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Broken, "cannot build its hand-written kernel: KeyError: 'table'"),
        ("int x;", "defines no function"),
        pytest.param("void f(float *x) { x[0] = y; }", "<kernel>:1:", marks=needs_cc),
        pytest.param(
            "void absent(void); void f(float *x, float *y, long n) { absent(); }",
            "may call a function that this process lacks",
            marks=needs_cc,
        ),
        (lambda x: 1 / 0, "failed: ZeroDivisionError"),
        (lambda x: x[0], r"must return arrays of shape \[5, 3\], got \[3\]"),
        (lambda x: None, "got None"),
        (lambda x: x.fill(0), "read-only"),
    ],
)
def test_a_failure_names_the_node(kernel, message):
    lamina.register_kernel("tanh", "cpu", "float32", kernel)
    with pytest.raises(LaminaError, match=f"(?s)node 'first'.*{message}"):
        lamina.compile(two_tanhs())(X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("tahn", "cpu", "float32", abs), ValueError, "did you mean 'nn.tanh'"),
        (("tanh", "tpu", "float32", abs), DeviceError, "got 'tpu'"),
        (("tanh", "cpu", "complex64", abs), ValueError, "'complex64' is not an element type"),
        (("tanh", "cpu", "float32", 3), ValueError, "must be C source or a function"),
    ],
)
def test_a_wrong_registration_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        lamina.register_kernel(*arguments)
