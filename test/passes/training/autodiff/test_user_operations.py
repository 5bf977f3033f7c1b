"""The gradients of another dialect's operations."""

import lamina
import numpy as np
import pytest
from lamina.dialects.context import make_context
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.text import parse_module
from lamina.errors import InvalidModelError, UnsupportedError
from lamina.passes.training.autodiff import AutodiffPass
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def

TEXT = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "user.op"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("mine")
  func.return %y : tensor<2xf32>
}
"""


def gradient(in_pipeline=False, **methods):
    fields = {"name": "user.op", "input": operand_def(), "result": result_def()}
    context = make_context()
    context.load_op(irdl_op_definition(type("UserOp", (IRDLOperation,), fields | methods)))
    module = parse_module(TEXT, context=context)
    if in_pipeline:
        lamina.run_pipeline(module, "lamina-simplify", autodiff=True)
    else:
        AutodiffPass().apply(context, module)
    return interpret_module(module, {"x": np.float32([1, -3])})[1].tolist()


def test_a_decomposition_gives_a_gradient():
    assert gradient(decompose=lambda op, x: x / (1 + abs(x))) == [1 / 4, 1 / 16]


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_vjp_comes_first(in_pipeline):
    def straight_through(op, adjoints, operands, results, wanted):
        assert wanted == [True]
        return adjoints

    assert gradient(
        in_pipeline, decompose=lambda op, x: x.apply("round"), vjp=straight_through
    ) == [1, 1]


def test_an_operation_with_neither_is_named():
    with pytest.raises(UnsupportedError, match=r"node 'mine': user\.op: it has no gradient"):
        gradient()


@pytest.mark.parametrize(
    ("vjp", "message"),
    [
        (lambda op, adjoints, *_: [], "vjp must give a gradient or None for each of 1 operands"),
        (lambda op, adjoints, *_: adjoints[0], "vjp must give a gradient or None for each"),
        (lambda op, g, *_: [g[0].reduce("add", [0])], r"the gradient of f32\[2\] is f32\[\]"),
    ],
)
def test_a_wrong_vjp_is_named(vjp, message):
    with pytest.raises(InvalidModelError, match=rf"node 'mine': user\.op: {message}"):
        gradient(vjp=vjp)


def test_a_decomposition_that_contains_itself():
    def again(op, x):
        x.graph.insert(copy := type(op).create(operands=[x.value], result_types=[x.value.type]))
        return x.graph(copy.result)

    with pytest.raises(InvalidModelError, match="its decomposition contains itself"):
        gradient(decompose=again)
