"""One import serves every size, and what it assumes is a guard."""

import numpy as np
import pytest
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.interpreter import interpret_module
from lamina.errors import InputError
from lamina.frontend.onnx import import_onnx
from onnx import TensorProto
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime


def input_shapes(model, **options):
    signature = function_signature(main_function(import_onnx(model, **options)))
    return [spec.shape for spec in signature.inputs]


def two_inputs():
    g = OnnxGraph()
    a = g.declare("a", np.float32, ["batch size", None, 3])
    b = g.declare("b", np.float32, ["batch size", "?", "?", -1])
    return g.model(g.Neg(a), g.Neg(b))


def test_equal_names_share_a_symbol_and_placeholders_do_not():
    assert input_shapes(two_inputs()) == [
        ("batch_size", "a_dim1", 3),
        ("batch_size", "b_dim1", "b_dim2", "b_dim3"),
    ]


@pytest.mark.parametrize("name", ["batch size", "batch_size"])
def test_a_dimension_is_bound_by_either_name(name):
    shapes = input_shapes(two_inputs(), dims={name: 4, "a_dim1": 0}, shapes={"b": (4, "n", 6, 7)})
    assert shapes == [(4, 0, 3), (4, "n", 6, 7)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"dims": {"batch sise": 1}},
            "no symbolic dimension 'batch sise'.*did you mean 'batch size'",
        ),
        ({"dims": {"batch size": -1}}, "cannot be negative"),
        ({"shapes": {"c": (1,)}}, "no input 'c'"),
        ({"shapes": {"a": (1, 2, 4)}}, r"must have shape \[batch size, \?, 3\], got \[1, 2, 4\]"),
    ],
)
def test_a_binding_that_does_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        import_onnx(two_inputs(), **options)


def length(g, x):
    return g.Gather(g.Shape(x), [1])


def split_heads(g, x):
    return g.Reshape(x, g.Concat(g.Shape(x, end=2), [2, -1], axis=0))


def flatten_by_product(g, x):
    return g.Reshape(x, g.Concat(g.ReduceProd(g.Shape(x, end=2)), [4], axis=0))


def last_token(g, x):
    return g.Add(x, g.Slice(x, [-1], [2**63 - 1], [1]))


def position_table(g, x):
    return g.Add(x, g.Slice(g.normal(10, 4), [0], length(g, x)))


def causal_mask(g, x):
    steps = g.Range(0, g.Squeeze(length(g, x)), 1)
    return g.LessOrEqual(steps, g.Unsqueeze(steps, [1]))


def pad_to_multiple(g, x):
    missing = g.Mod(g.Sub(4, g.Mod(length(g, x), 4)), 4)
    return g.Pad(x, g.Concat([0], missing, axis=0), None, [1])


def length_in_floats(g, x):
    real = g.Cast(length(g, x), to=TensorProto.FLOAT)
    third = g.Ceil(g.Div(g.Add(g.Mul(real, 1.5), 1.0), 3.0))
    return g.Tile(x, g.Concat([1, 1], g.Cast(third, to=TensorProto.INT64), axis=0))


def float_positions(g, x):
    return g.Range(1.0, g.Cast(g.Squeeze(length(g, x)), to=TensorProto.FLOAT), 2.0)


def squeeze_if_single(g, x):
    then, otherwise = g.subgraph(), g.subgraph()
    return g.If(
        g.Equal(length(g, x), 1),
        then_branch=then.graph(then.Squeeze(x, [1])),
        else_branch=otherwise.graph(otherwise.Identity(x)),
    )


def halve_the_shortfall(g, x):
    return g.Tile(x, g.Concat([1, 1], g.Add(g.Div(g.Sub(length(g, x), 4), 2), 2), axis=0))


def copy_if_zero(g, x):
    return g.Reshape(x, g.Concat(length(g, x), g.Shape(x, end=1), [4], axis=0))


@pytest.mark.parametrize(
    ("build", "served", "guarded"),
    [
        (split_heads, [1, 2, 7], []),
        (flatten_by_product, [1, 2, 7], []),
        (last_token, [1, 2, 7], []),
        (position_table, [0, 1, 10], [11]),
        (causal_mask, [0, 1, 7], []),
        (pad_to_multiple, [0, 1, 4, 7], []),
        (length_in_floats, [0, 1, 2, 3, 4, 7], []),
        (float_positions, [0, 1, 2, 7, 8], []),
        (squeeze_if_single, [0, 2, 7], [1]),
        (halve_the_shortfall, [4, 5, 7], [1, 3]),
        (copy_if_zero, [1, 7], [0]),
    ],
)
def test_shape_arithmetic(build, served, guarded):
    g = OnnxGraph()
    model = g.model(build(g, g.declare("x", np.float32, ["batch", "length", 4])))
    module = import_onnx(model)
    for size in served:
        feeds = {"x": g.normal(3, size, 4)}
        assert_outputs_agree(interpret_module(module, feeds), run_onnxruntime(model, feeds))
    for size in guarded:
        with pytest.raises(InputError, match=f"was compiled for .*length = {size}"):
            interpret_module(module, {"x": g.normal(3, size, 4)})


def test_an_inexact_factor_is_measured():
    g = OnnxGraph()
    x = g.declare("x", np.float32, [2, "length"])
    scaled = g.Cast(g.Mul(g.Cast(length(g, x), to=TensorProto.FLOAT), 0.7), to=TensorProto.INT64)
    model = g.model(g.ConstantOfShape(scaled))
    for module in (import_onnx(model), import_onnx(model, {"length": 10})):
        (zeros,) = interpret_module(module, {"x": g.normal(2, 10)})
        assert zeros.shape == (7,)
