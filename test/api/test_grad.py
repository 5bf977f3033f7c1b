"""``lamina.grad`` on ONNX models."""

import lamina
import numpy as np
import pytest
from gradient_checks import assert_compiles_alike, assert_matches_differences
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.weights import weights_of
from onnx_graphs import OnnxGraph
from sampling import sampled


def output_names(module):
    return [output.name for output in function_signature(main_function(module)).outputs]


def dense():
    g = OnnxGraph()
    x, w = g.input(g.normal(3, 5), "x", ["batch", 5]), g.normal(5, 7)
    hidden = g.MatMul(x, g.weight(w, "fc.w"), outputs=["hidden"])
    y = g.Mul(g.Add(hidden, g.weight(np.zeros(7, np.float32), "fc.b")), hidden, outputs=["y"])
    return g.model(y, hidden, g.ArgMax(y, outputs=["class"])), g.feeds, w


def test_gradients_of_inputs_and_weights_follow_the_outputs():
    model, feeds, w = dense()
    module = lamina.grad(model, ["fc.b", "x", "fc.w"])
    assert output_names(module) == ["y", "hidden", "class", "fc.b.grad", "x.grad", "fc.w.grad"]
    compiled = lamina.compile(module)
    assert [x.name for x in compiled.inputs] == ["x"]
    for x in (feeds["x"], feeds["x"][:1]):
        *_, db, dx, dw = compiled(x)
        np.testing.assert_allclose(db, (x @ w).sum(0), atol=1e-4)
        np.testing.assert_allclose(dx, 2 * x @ w @ w.T, atol=1e-4)
        np.testing.assert_allclose(dw, 2 * x.T @ x @ w, atol=1e-4)


@pytest.mark.parametrize("of", ["hidden", 1])
def test_of_chooses_the_output(of):
    model, feeds, w = dense()
    *_, dx, db = lamina.interpret(lamina.grad(model, ["x", "fc.b"], of), feeds)
    np.testing.assert_allclose(dx, np.tile(w.sum(1), (3, 1)), atol=1e-5)
    assert not db.any()


def test_a_saved_gradient_can_be_differentiated_by_another_weight(tmp_path):
    model, feeds, w = dense()
    lamina.save_module(lamina.grad(model, "x"), tmp_path / "first.mlir")
    second = lamina.grad(tmp_path / "first.mlir", ["x", "fc.b"], of="x.grad")
    assert output_names(second)[3:] == ["x.grad", "x.grad.grad", "fc.b.grad"]
    assert list(weights_of(main_function(second))) == ["fc.w", "fc.b"]
    *_, ddx, ddb = lamina.interpret(second, feeds)
    np.testing.assert_allclose(ddx, np.tile(2 * (w @ w.T).sum(0), (3, 1)), atol=1e-4)
    np.testing.assert_allclose(ddb, 3 * w.sum(0), atol=1e-4)


def test_the_source_is_left_as_it_was():
    module = lamina.import_model(dense()[0])
    before = lamina.print_module(module)
    lamina.grad(module, "fc.w")
    assert lamina.print_module(module) == before


def test_equal_weights_have_gradients_of_their_own():
    g = OnnxGraph()
    x, ones = g.input([2.0, 3.0]), np.ones(2, np.float32)
    y = g.Sub(g.Mul(x, g.weight(ones, "a")), g.Mul(g.weight(ones, "b"), g.weight(1.0, "scalar")))
    results = lamina.interpret(lamina.grad(g.model(y), ["a", "b", "scalar"]), g.feeds)
    assert [x.tolist() for x in results[1:]] == [[2, 3], [-1, -1], -2]


@pytest.mark.parametrize(
    ("wrt", "of", "message"),
    [
        ("fc.W", None, "no input or weight 'fc.W'; did you mean 'fc.w'"),
        ("x", "hiden", "no output 'hiden'; did you mean 'hidden'"),
        ("x", 3, "of must be a name or a number below 3, got 3"),
        ("x", "class", r"'class' is i64\[1, 7\], and only floats have gradients"),
        ([], None, "wrt must list the names of inputs or weights, got"),
        ([0], None, "wrt must list the names of inputs or weights, got"),
        (None, None, "wrt must list the names of inputs or weights, got"),
    ],
)
def test_wrong_arguments(wrt, of, message):
    with pytest.raises(lamina.InputError, match=message):
        lamina.grad(dense()[0], wrt, of)


def test_a_module_that_is_laid_out_is_refused():
    module = lamina.import_model(dense()[0])
    lamina.run_pipeline(module, "lamina-layout")
    with pytest.raises(lamina.InvalidModelError, match="before the stage 'layout'"):
        lamina.grad(module, "x")


@pytest.mark.parametrize(("layer", "gates"), sampled([("RNN", 1), ("GRU", 3), ("LSTM", 4)], 3))
def test_recurrent_layers(layer, gates):
    g = OnnxGraph()
    shapes = [(4, 2, 3), (2, gates * 5, 3), (2, gates * 5, 5), (2, gates * 10), (2, 2, 5)]
    *operands, start = (g.input(g.rng.standard_normal(shape) / 2) for shape in shapes)
    lengths = g.weight(np.int32([4, 2]))
    y = g.add(layer, *operands, lengths, start, hidden_size=5, direction="bidirectional")
    first = lamina.grad(g.model(g.Sin(y)), list(g.feeds))
    assert_matches_differences(first, g.feeds)
    second = lamina.grad(first, list(g.feeds), of="x2.grad")
    assert_matches_differences(second, g.feeds, of=3)
    if layer == "LSTM":
        assert_compiles_alike(first, g.feeds, 1e-9)


def test_through_an_extent_that_the_data_decide():
    g = OnnxGraph()
    x = g.input([3.0, -1.0, 2.0, -5.0])
    kept = g.Compress(x, g.Greater(x, 0.0))
    model = lamina.compile(lamina.grad(g.model(g.Mul(kept, kept)), x))
    assert [y.tolist() for y in model.run(g.feeds)] == [[9, 4], [6, 0, 4, 0]]
    assert [y.tolist() for y in model(-np.ones(4))] == [[], [0, 0, 0, 0]]


def test_halves_have_gradients_of_their_own_type():
    g = OnnxGraph()
    x = g.input(g.normal(3, 5).astype(np.float16))
    y = g.Softmax(g.LayerNormalization(x, np.ones(5, np.float16)))
    wide = OnnxGraph()
    z = wide.input(g.feeds[x].astype(np.float32))
    z = wide.Softmax(wide.LayerNormalization(z, np.ones(5, np.float32)))
    got, wanted = (
        lamina.compile(lamina.grad(graph.model(graph.Mul(out, out)), x)).run(graph.feeds)[1]
        for graph, out in ((g, y), (wide, z))
    )
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, wanted, atol=2e-3)


def test_a_convolutional_network_goes_back_without_transposing_activations():
    g = OnnxGraph()
    x = g.random_input(2, 3, 9, 11)
    for channels in ((5, 3), (7, 5), (4, 7)):
        x = g.Relu(g.Conv(x, g.normal(*channels, 3, 3), pads=[1] * 4))
    module = lamina.grad(g.model(x), "x0")
    lamina.run_pipeline(module, "lamina-layout")
    assert lamina.print_module(module).count("perm [0, ") == 3  # The input, and the two outputs.


@pytest.mark.parametrize(
    ("operator", "slopes"),
    [
        ("Sigmoid", [0, 0.25, 0]),
        ("Softplus", [0, 0.5, 1]),
        ("Mish", [0, 0.6, 1]),
        ("Elu", [0, 1, 1]),
        ("Celu", [0, 1, 1]),
        ("Softsign", [0, 1, 0]),
        ("Gelu", [0, 0.5, 1]),
        ("Atan", [0, 1, 0]),
        ("Tanh", [0, 1, 0]),
        ("Asinh", [0, 1, 0]),
        ("Sign", [0, 0, 0]),
    ],
)
def test_slopes_at_zero_and_far_from_it(operator, slopes):
    g = OnnxGraph()
    y = g.add(operator, g.input([-1e30, 0.0, 1e30]))
    np.testing.assert_allclose(
        lamina.interpret(lamina.grad(g.model(y), "x0"), g.feeds)[1], slopes, atol=1e-6
    )
