"""Inputs, the order of nodes, subgraphs, functions and users' rules."""

import numpy as np
import pytest
from lamina.dialects.common.syntax import node_name
from lamina.dialects.entry import function_signature, main_function
from lamina.errors import InvalidModelError, UnsupportedError
from lamina.frontend.onnx import import_onnx
from onnx import helper, numpy_helper, parser
from onnx_graphs import (
    OnnxGraph,
    assert_imports_like_onnxruntime,
    assert_outputs_agree,
    run_interpreter,
    run_onnxruntime,
)


def input_names(model):
    return [spec.name for spec in function_signature(main_function(import_onnx(model))).inputs]


def with_default(g, name, value):
    g.weight(value, name)
    return g.declare(name, value.dtype, value.shape)


def test_inputs_with_defaults_come_last():
    g = OnnxGraph()
    model = g.model(g.Add(with_default(g, "bias", g.normal(3)), g.input(g.normal(3), "x")))
    assert input_names(model) == ["x", "bias"]
    model.ir_version = 3
    assert input_names(model) == ["x"]


def test_a_default_that_decides_a_shape_is_a_constant():
    g = OnnxGraph()
    y = g.Reshape(g.input(g.normal(2, 3), "x"), with_default(g, "shape", np.array([3, 2])))
    assert input_names(g.model(y)) == ["x"]
    assert_imports_like_onnxruntime(g, y)


def test_operations_carry_their_nodes_name_and_shape_arithmetic_leaves_none():
    g = OnnxGraph()
    x = g.Conv(g.random_input(1, 2, 5), g.weight(g.normal(3, 2, 3), "w"), pads=[1, 1], name="conv")
    y = g.Reshape(g.Softmax(x, outputs=["odds"]), g.Neg(g.Shape(x, end=1)), name="flat")
    g.nodes[1].ClearField("name")
    *operations, _ = main_function(import_onnx(g.model(y))).body.ops
    assert [(op.name, node_name(op)) for op in operations] == [
        ("nn.constant", "w"),
        *((f"nn.{name}", "conv") for name in ("transpose", "constant", "pad", "transpose")),
        ("nn.conv", "conv"),
        ("nn.transpose", "conv"),
        ("nn.softmax", "odds"),
        ("nn.reshape", "flat"),
    ]


def test_nodes_may_be_out_of_order():
    g = OnnxGraph()
    x = g.random_input(3)
    y = g.Sub(g.Exp(g.Neg(x)), g.Abs(x))
    g.nodes.reverse()
    assert_imports_like_onnxruntime(g, y)


def test_a_deep_graph_needs_no_recursion():
    g = OnnxGraph()
    x, shape = g.input([1.0, 2.0]), g.weight([2, 1])
    for _ in range(1500):
        x, shape = g.Neg(x), g.Abs(shape)
    assert run_interpreter(g.model(g.Reshape(x, shape)), g.feeds)[0].tolist() == [[1], [2]]


@pytest.mark.parametrize("flag", [False, True])
def test_a_branch_reads_the_outer_graph(flag):
    g = OnnxGraph()
    x, weight = g.Relu(g.random_input(2, 3)), g.weight(g.normal(3))
    then, otherwise = g.subgraph(), g.subgraph()
    y = g.If(
        flag,
        then_branch=then.graph(then.Mul(then.Add(x, weight), 3.0)),
        else_branch=otherwise.graph(otherwise.Transpose(x)),
    )
    assert_imports_like_onnxruntime(g, y, g.Neg(weight))


def loop_body(g, going):
    """Doubles its state, and gives the step's number beside it."""
    body = g.subgraph()
    step, _ = body.declare("step", np.int64, []), body.declare("going", bool, [])
    doubled = body.Mul(body.declare("state", np.float32, [3]), 2.0)
    return body.graph(going(body, step, doubled), doubled, body.Identity(step))


@pytest.mark.parametrize(("limit", "condition"), [(5, True), (2, True), (None, True), (5, False)])
def test_a_loop_stops_at_its_limit_or_its_condition(limit, condition):
    g = OnnxGraph()
    body = loop_body(g, lambda body, step, state: body.Less(step, 2))
    outputs = g.Loop(limit, condition, g.random_input(3), body=body, outputs=2)
    assert_imports_like_onnxruntime(g, *outputs)


@pytest.mark.slow
def test_a_loop_without_an_end_is_refused():
    g = OnnxGraph()
    body = loop_body(g, lambda body, step, state: body.Identity("going"))
    with pytest.raises(UnsupportedError, match="it never ends"):
        import_onnx(g.model(*g.Loop(None, True, g.random_input(3), body=body, outputs=2)))


def test_a_scan_follows_its_axes_and_directions():
    g = OnnxGraph()
    body = g.subgraph()
    total = body.Add(body.declare("total", np.float32, [2]), body.declare("item", np.float32, [2]))
    outputs = g.Scan(
        g.normal(2),
        g.random_input(2, 5),
        body=body.graph(total, body.Neg(total)),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        scan_output_axes=[-1],
        scan_output_directions=[1],
        outputs=2,
    )
    assert_imports_like_onnxruntime(g, *outputs)


def test_sequences_leave_only_tensors():
    g = OnnxGraph()
    parts = g.SplitToSequence(g.random_input(2, 7), 3, axis=1)
    edited = g.SequenceErase(g.SequenceInsert(parts, g.random_input(2, 4), -1), 0)
    body = g.subgraph()
    negate = body.graph(body.Neg(body.declare("x", np.float32, None)))
    negate.output[0].type.CopyFrom(negate.input[0].type)
    negated = g.SequenceMap(edited, body=negate)
    rows = g.SplitToSequence(g.random_input(3, 2), keepdims=0)
    assert_imports_like_onnxruntime(
        g,
        g.ConcatFromSequence(negated, axis=-1),
        g.SequenceAt(parts, -1),
        g.SequenceLength(edited),
        g.ConcatFromSequence(rows, axis=1, new_axis=1),
    )


FUNCTIONS = """
<domain: "acme", opset_import: ["": 20]>
Leak <slope: float = 0.5> (x, unused) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }
---
<domain: "acme", opset_import: ["": 20, "acme": 1]>
Twice <steep> (x) => (y) { t = acme.Leak <slope: float = @steep> (x)  y = acme.Leak (t) }
---
<domain: "acme", opset_import: ["acme": 1]>
Forever (x) => (y) { y = acme.Forever (x) }
"""


def test_functions_pass_their_attributes_on():
    g, functions = OnnxGraph(), [parser.parse_function(f) for f in FUNCTIONS.split("---")]
    x = g.input([-8.0, 3.0])
    model = g.model(g.Twice(x, domain="acme", steep=0.25), functions=functions)
    assert run_interpreter(model, g.feeds)[0].tolist() == [-1, 3]
    with pytest.raises(InvalidModelError, match="function 'Forever' calls itself"):
        import_onnx(g.model(g.Forever(x, domain="acme"), functions=functions))


def test_a_users_rule_gets_tensors_and_attributes():
    g = OnnxGraph()
    table = numpy_helper.from_array(np.float32([10, 20]))
    y = g.Shift(g.input([1.0, 2.0]), domain="acme", by=table, times=2, name="mine")
    rules = {"acme::Shift": lambda x, by, times: x * times + x.graph.constant(by)}
    assert run_interpreter(g.model(y), g.feeds, rules=rules)[0].tolist() == [12, 24]
    with pytest.raises(InvalidModelError, match=r"node 'mine': acme::Shift: .*'other'"):
        import_onnx(g.model(y), rules={"acme::Shift": lambda x, other, by, times: x})


def test_the_default_domain_has_two_names():
    g = OnnxGraph()
    model = g.model(g.Relu(g.random_input(3)))
    expected = run_onnxruntime(model, g.feeds)
    model.opset_import[0].CopyFrom(helper.make_opsetid("ai.onnx", 20))
    model.graph.node[0].domain = "ai.onnx"
    assert_outputs_agree(run_interpreter(model, g.feeds), expected)


def test_calls_are_counted_under_either_name_of_the_default_domain():
    g = OnnxGraph()
    model = g.model(g.F0(g.random_input(3)))
    for level in range(33):
        call = helper.make_node(f"F{level + 1}" if level < 32 else "Neg", ["x"], ["y"])
        model.functions.append(
            helper.make_function("ai.onnx", f"F{level}", ["x"], ["y"], [call], model.opset_import)
        )
    with pytest.raises(UnsupportedError, match="nest more than 32 deep"):
        import_onnx(model)
