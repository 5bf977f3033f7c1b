"""A model that cannot be imported gets one message, with the place and the cause."""

import re

import numpy as np
import pytest
from lamina.errors import InvalidModelError, UnsupportedError
from lamina.frontend.onnx import import_onnx
from onnx import TensorProto, helper
from onnx_graphs import OnnxGraph, run_interpreter

INVALID = {
    "MatMul: inner dimensions must match, got [4, 8] and [7, 2]": lambda g, x: g.MatMul(
        x, g.normal(7, 2)
    ),
    "Add: shapes [4, 8] and [3] do not broadcast": lambda g, x: g.Add(x, g.normal(3)),
    "Add: inputs must have one type, got float32 and int64": lambda g, x: g.Add(x, 1),
    "Add: it must have 2 inputs, got 1": lambda g, x: g.Add(x),
    "Add: input 'B' is missing": lambda g, x: g.Add(x, None),
    "Sqrt: input 'X' cannot be int64": lambda g, x: g.Sqrt(4),
    "Softmax: it has no attribute 'axes' in opset 20; did you mean 'axis'?": lambda g, x: g.Softmax(
        x, axes=[1]
    ),
    "Softmax: attribute 'axis' must be of type int": lambda g, x: g.Softmax(x, axis=1.0),
    "Softmax: axis 2 is out of range for rank 2": lambda g, x: g.Softmax(x, axis=2),
    "Concat: attribute 'axis' is missing": lambda g, x: g.Concat(x, x),
    "Reshape: cannot reshape [4, 8] to [5, -1]": lambda g, x: g.Reshape(x, [5, -1]),
    "Transpose: [0, 0] is not an order of 2 axes": lambda g, x: g.Transpose(x, perm=[0, 0]),
    "Gather: index 4 is out of range for an axis of 4": lambda g, x: g.Gather(x, 4),
    "Conv: the weight takes 3 channels, got [1, 4, 8]": lambda g, x: g.Conv(
        g.Unsqueeze(x, [0]), g.normal(2, 3, 1)
    ),
    "Pad: mode must be one of": lambda g, x: g.Pad(x, [0] * 4, mode="mirror"),
    "SequenceAt: input 'input_sequence' cannot be float32": lambda g, x: g.SequenceAt(x, 0),
    "nothing defines 'elsewhere'": lambda g, x: g.Add(x, "elsewhere"),
    "it depends on its own output": lambda g, x: g.Add(x, "y", outputs=["y"]),
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_node_is_named(message):
    g = OnnxGraph()
    y = INVALID[message](g, g.random_input(4, 8))
    g.nodes[-1].name = "/layer2/it"
    with pytest.raises(InvalidModelError, match=re.escape(f"node '/layer2/it': {message}")):
        import_onnx(g.model(y))


def test_a_name_is_defined_once():
    g = OnnxGraph()
    x = g.random_input(2)
    g.Neg(x, outputs=["y"], name="first")
    with pytest.raises(InvalidModelError, match="'y' is already the output of node 'first'"):
        import_onnx(g.model(g.Abs(x, outputs=["y"])))


def test_an_output_must_have_its_declared_type():
    g = OnnxGraph()
    model = g.model(g.Neg(g.random_input(2), outputs=["y"]))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32
    with pytest.raises(InvalidModelError, match="output 'y': it is declared int32, but is float32"):
        import_onnx(model)


def test_everything_unsupported_is_listed_at_once():
    g = OnnxGraph()
    x, branch = g.random_input(4, 8), g.subgraph()
    g.inputs.append(helper.make_tensor_value_info("text", TensorProto.STRING, [1]))
    mystery = g.Mystery(x, domain="acme", name="first")
    body = branch.graph(branch.StringSplit(x, name="inner"))
    outputs = [
        g.RegexFullMatch(g.Relu(mystery), name="behind the first"),
        g.Squeeze(x, g.ArgMax(g.random_input(99)), name="dynamic"),
        g.Squeeze(x, g.input([0]), name="left to a specialisation"),
        g.Cast(x, to=TensorProto.FLOAT8E5M2FNUZ, name="narrow"),
        g.If(g.IsNaN(mystery), then_branch=body, else_branch=body, name="choice"),
        g.Rellu(x, name="typo"),
    ]
    with pytest.raises(UnsupportedError) as caught:
        import_onnx(g.model(*outputs))
    assert str(caught.value).split("\n  ") == [
        "7 parts of the model are not supported:",
        "input 'text': the element type string is not supported",
        "node 'first': acme::Mystery: the operator is not supported",
        "node 'behind the first': RegexFullMatch: the operator is not supported",
        "node 'dynamic': Squeeze: axes must be known at compile time, but depends on input data",
        "node 'narrow': Cast: the element type float8e5m2fnuz is not supported",
        "node 'choice/inner': StringSplit: the operator is not supported",
        "node 'typo': Rellu: opset 20 has no such operator",
    ]


def test_an_attribute_is_never_overlooked():
    g = OnnxGraph(opset=6)
    y = g.Add(g.random_input(3, 3), g.normal(3), broadcast=1, axis=0)
    with pytest.raises(UnsupportedError, match="attribute broadcast=1 is not supported"):
        import_onnx(g.model(y))


@pytest.mark.parametrize(
    ("opset", "message"), [(6, "supported from opset 7"), (999, "has opset 999.*upgrade")]
)
def test_an_opset_out_of_reach(opset, message):
    g = OnnxGraph(opset)
    with pytest.raises(UnsupportedError, match=message):
        import_onnx(g.model(g.Gemm(g.random_input(2, 2), g.normal(2, 2), g.normal(2, 2))))


def test_a_node_that_no_output_needs_is_not_judged():
    g = OnnxGraph()
    x = g.input([1.0, -2.0])
    g.Mystery(x, domain="acme")
    np.testing.assert_array_equal(run_interpreter(g.model(g.Neg(x)), g.feeds), [[-1, 2]])
