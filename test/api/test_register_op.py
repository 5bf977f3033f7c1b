"""An ONNX operator that is defined by a formula."""

import subprocess
import sys

import lamina
import numpy as np
import onnx
import pytest
from formula_checks import assert_close
from lamina import InvalidModelError, te
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.rewriter import Rewriter

X = np.random.default_rng(0).standard_normal((9, 16)).astype(np.float32)


def turn(x, *, by, scale=1.0):
    """No operation of nn says this, so it stays a formula."""
    width = x.shape[1]
    return te.compute(x.shape, lambda i, j: x[i, (j + by) % width] * x[i, j] * scale)


def model_of(nodes, inputs="float[rows, 16] x"):
    header = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
    return onnx.parser.parse_model(f"{header} g ({inputs}) => (float[] y) {{ {nodes} }}")


AMONG_OTHERS = model_of("e = Sin(x) t = my.Turn<by = 3, scale = 0.5>(e) y = Tanh(t)")


def expected(x):
    return np.tanh(np.roll(np.sin(x), -3, 1) * np.sin(x) * 0.5)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_it_fuses_with_its_neighbours(device, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    lamina.register_op("my::Turn", turn)
    model = lamina.compile(AMONG_OTHERS, device=device)
    assert_close(model(X), expected(X))
    assert model.stats.launches == 1


def test_it_has_a_gradient_and_a_second_one():
    lamina.register_op("my::Turn", turn)
    first = lamina.grad(AMONG_OTHERS, ["x"])
    wide, step = X.astype(float), np.eye(16)[:, None] * 1e-4

    def slope(function, x):
        return np.stack([(function(x + h) - function(x - h)).sum(1) / 2e-4 for h in step], 1)

    assert_close(lamina.compile(first)(X)[1], slope(expected, wide))
    second = lamina.compile(lamina.grad(first, ["x"], of=1))(X)[-1]
    assert_close(second, slope(lambda x: slope(expected, x), wide))


def test_it_survives_saving_where_nothing_is_registered(tmp_path):
    lamina.register_op("my::Turn", turn)
    lamina.compile(AMONG_OTHERS).save(tmp_path / "model.lamina")
    lamina.save_module(lamina.import_model(AMONG_OTHERS), tmp_path / "model.mlir")
    np.save(tmp_path / "x.npy", X)
    script = """
import lamina, numpy as np
models = lamina.load("model.lamina"), lamina.compile("model.mlir", params={"rows": 9})
np.save("y.npy", [model(np.load("x.npy")) for model in models])"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "y.npy"), np.stack([expected(X)] * 2))


def test_an_edited_formula_is_not_hidden_by_the_cache(tmp_path):
    onnx.save(model_of("y = my.Scale(x)"), tmp_path / "model.onnx")
    for factor in (2, 3):
        lamina.register_op("my::Scale", lambda x, factor=factor: x * factor)
        assert_close(lamina.compile(tmp_path / "model.onnx")(X), X * factor)


def test_a_formula_of_weights_is_computed_once_and_a_product_is_packed():
    lamina.register_op("my::Turn", turn)
    lamina.register_op(
        "my::Dense", lambda x, w: te.einstein("y[B, J] +=! x[B, K] * w[J, K]", {"x": x, "w": w})
    )
    source = model_of("t = my.Turn<by = 1>(w) d = my.Dense(x, t) y = Relu(d)")
    weight = np.random.default_rng(1).standard_normal((40, 16)).astype(np.float32)
    source.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    model = lamina.compile(source)
    assert_close(model(X), np.maximum(X @ (np.roll(weight, -1, 1) * weight).T, 0))
    assert model.stats.launches == 1


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: te.compute(x.shape, lambda i, j: x[i, j + 1]), "out of range"),
        (lambda x: 3, "expected a te tensor"),
        (lambda x, w: x, "do not suit it"),
        (lambda x: x + te.placeholder((), name="stray"), "'stray'.* is not one of the inputs"),
    ],
)
def test_a_wrong_formula_names_the_node(formula, message):
    lamina.register_op("my::Wrong", formula)
    with pytest.raises(InvalidModelError, match=f"node .*my::Wrong: .*{message}"):
        lamina.import_model(model_of("y = my.Wrong(x)"))


def test_an_operation_of_a_users_dialect_may_decompose_into_formulas():
    @irdl_op_definition
    class TurnOp(IRDLOperation):
        name = "my.turn"
        input, result = operand_def(), result_def()

        def decompose(self, x):
            return te.on_graph(turn)(x, by=3, scale=0.5)

    module = lamina.import_model(model_of("e = Sin(x) t = Cos(e) y = Tanh(t)"))
    (cosine,) = (op for op in module.walk() if op.name == "nn.cos")
    Rewriter.replace_op(cosine, TurnOp(operands=cosine.operands, result_types=cosine.result_types))
    y, slope = lamina.compile(lamina.grad(module, ["x"]))(X)
    assert_close(y, expected(X))
    lamina.register_op("my::Turn", turn)
    assert_close(slope, lamina.interpret(lamina.grad(AMONG_OTHERS, ["x"]), {"x": X})[1])
