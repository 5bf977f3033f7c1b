"""Calling, caching and saving a kernel, and using it inside a graph."""

import pickle
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina.driver.extensions import registry
from lamina.te import ops
from onnx import TensorProto, helper
from random_kernels import function_from
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def


@lamina.kernel
def axpy(x, y, a=2.0):
    """Adds a multiple of x to y."""
    for i in range(len(y)):
        y[i] += a * x[i]
    return y


@lamina.kernel
def running_sum(x, scale=1.0):
    y = np.empty_like(x)
    rows, out = x.reshape(-1, x.shape[-1]), y.reshape(-1, x.shape[-1])
    for i in lamina.parallel(range(len(rows))):
        total = 0.0
        for j in range(rows.shape[1]):
            total += rows[i, j] * scale
            out[i, j] = total
    return y


def test_one_compilation_serves_every_size_and_layout():
    x, y = np.arange(6, dtype=np.float32), np.zeros(12, np.float32)
    model = axpy.compile(x, x)
    assert axpy(x, part := y[::2], a=3.0) is part
    axpy(y=y[1:2], x=x[5:])
    assert y.tolist() == [0, 10, 3, 0, 6, 0, 9, 0, 12, 0, 15, 0]
    assert axpy.compile(x[:1], y) is model
    assert axpy.__doc__ == axpy.function.__doc__ and pickle.loads(pickle.dumps(axpy)) is axpy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (x, x), "cannot share memory with input 'x'"),
        (lambda x: (x[:3], x[2:]), "cannot share memory with input 'x'"),
        (lambda x: (x, np.broadcast_to(x.copy(), 4)), "cannot be read-only"),
        (lambda x: ([1.0], x), "'x' must be an array or a number, got a list"),
        (lambda x: (x,), "missing a required argument: 'y'"),
    ],
)
def test_arguments_that_would_give_a_wrong_result_are_refused(arguments, message):
    with pytest.raises(lamina.InputError, match=message):
        axpy(*arguments(np.ones(4, np.float32)))


def test_options_are_checked_at_once():
    with pytest.raises(lamina.LaminaError, match="unknown option 'speed'"):
        lamina.kernel(speed=1)(axpy)


def test_a_changed_constant_or_callee_takes_effect():
    source = "def inner(x):\n return x * SCALE\ndef main(x):\n return inner(x[0]) + TABLE[1]\n"
    function = function_from(source, "user.py", SCALE=2, TABLE=np.zeros(2))
    kernel, x, names = lamina.kernel(function), np.ones(1), function.__globals__
    assert kernel(x) == 2
    names["SCALE"] = 3
    assert kernel(x) == 3
    names["TABLE"][1] = 10
    assert kernel(x) == 13
    names["inner"] = function_from("def main(x):\n return -x\n", "other.py")
    assert kernel(x) == 9


def test_closures_do_not_share_their_code():
    def adder(n):
        return lamina.kernel(lambda x: x + n)

    assert [adder(n)(1) for n in (1, 1.0, 2)] == [2, 2.0, 3]


@pytest.mark.slow
def test_a_later_process_needs_no_compiler_unless_the_source_changed(tmp_path, cache_dir):
    def run(step):
        Path(script := tmp_path / "script.py").write_text(
            "import sys, lamina, numpy as np\n@lamina.kernel\n"
            f"def f(x):\n    return x[0] + {step}, len(x)\n"
            "print(*f(np.ones(3)), 'xdsl' in sys.modules)\n"
        )
        return subprocess.check_output([sys.executable, script], text=True, timeout=60).split()

    assert run(1) == ["2.0", "3", "True"]
    assert run(1) == ["2.0", "3", "False"]
    assert run(2) == ["3.0", "3", "True"]


def test_it_can_be_saved(tmp_path):
    x, y = np.ones((2, 3), np.float32)
    axpy.compile(x, y).save(tmp_path / "axpy.lamina")
    lamina.load(tmp_path / "axpy.lamina")(x[:2], y[:2], 4.0)
    assert y.tolist() == [5, 5, 1]


def onnx_model(*nodes):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "length", 3])
    graph = helper.make_graph(nodes, "g", [x], [helper.make_tensor_value_info("y", 1, None)])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("my", 1)]
    return helper.make_model(graph, opset_imports=opsets)


X = np.arange(12, dtype=np.float32).reshape(2, 2, 3)


def test_it_can_be_an_onnx_operator():
    registry().extensions.append("test")
    registry().add_onnx_rule("my::RunningSum", running_sum)
    registry().add_onnx_rule(
        "my::Triple", lambda x: axpy(x.ravel(), x.ravel())[-1].reshape(x.shape)
    )
    model = onnx_model(
        helper.make_node("RunningSum", ["x"], ["sums"], domain="my", scale=0.5),
        helper.make_node("Triple", ["sums"], ["tripled"], domain="my"),
        helper.make_node("Add", ["tripled", "sums"], ["y"]),
    )
    np.testing.assert_array_equal(lamina.compile(model)(X), 2 * X.cumsum(-1))
    np.testing.assert_array_equal(lamina.interpret(model, {"x": X})[0], 2 * X.cumsum(-1))


def test_it_can_be_the_body_of_an_operation():
    @irdl_op_definition
    class RunningSumOp(IRDLOperation):
        name = "my.running_sum"
        input = operand_def()
        result = result_def()

        def decompose(self, x):
            return running_sum(x)

    registry().extensions.append("test")
    registry().add_dialect(Dialect("my", [RunningSumOp]))
    text = """func.func @main(%x: T) -> T { %y = "my.running_sum"(%x) : (T) -> T
      return %y : T }""".replace("T", "tensor<2x2x3xf32>")
    np.testing.assert_array_equal(lamina.compile(text)(X), X.cumsum(-1))


@pytest.mark.parametrize("place", ["before:layout", "before:fuse"])
def test_a_rule_can_put_it_in_a_model(place):
    rule = lamina.rule(lambda x: ops.tanh(x), lambda x: running_sum(x))
    model = lamina.compile(onnx_model(helper.make_node("Tanh", ["x"], ["y"])), passes={place: rule})
    np.testing.assert_array_equal(model(X), X.cumsum(-1))
