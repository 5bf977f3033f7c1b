"""Mistakes in a pass on terms are refused, with their cause."""

import lamina
import numpy as np
import pytest
from lamina.dialects import te
from lamina.dialects.te import terms

ROW_SUM = """
func.func @main(%x: tensor<4x6xf32>) -> tensor<4xf32> {
  %y = nn.reduce %x kind "add" axes [1] : tensor<4xf32>
  func.return %y : tensor<4xf32>
}"""
X = np.arange(24, dtype=np.float32).reshape(4, 6) ** 2


def rewritten(change):
    lamina.run_pipeline(module := lamina.import_model(ROW_SUM), "lamina-kernels")
    (kernel,) = (op for op in module.ops if isinstance(op, te.KernelOp))
    change(graph := te.read_kernel(kernel), graph.stages[0])
    te.rewrite_kernel(kernel, graph)
    return lamina.interpret(module, {"x": X})[0]


def in_two_levels(depth):
    def change(graph, stage):
        def element(a, b):
            return terms.Substitution({"r0": 3 * a + b})(stage.expressions[0].body)

        def half(a):
            return terms.reduce("add", [3], lambda b: element(a, b), depth=depth)

        stage.expressions = (1 + 2 * terms.reduce("add", [2], half),)

    return change


def test_nested_reductions_keep_their_variables_apart():
    np.testing.assert_array_equal(rewritten(in_two_levels(1)), 1 + 2 * X.sum(1))


def late_stage(graph, stage):
    late = graph.compute(stage.shape, lambda _: terms.constant(1, "float32"))
    stage.expressions = (terms.load(late, stage.variables),)


def too_few_indices(graph, stage):
    stage.expressions = (terms.load(graph.inputs[0], stage.variables),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (in_two_levels(0), "two nested reductions bind r0"),
        (late_stage, "stage 0 reads a tensor before it is computed"),
        (too_few_indices, r"@reduce: te.load: f32\[4, 6\] needs 2 indices, got 1"),
        (lambda _, stage: setattr(stage, "expressions", stage.expressions[0]), "a tuple of terms"),
        (lambda _, stage: stage.expressions[0].apply("rsqrt"), "no function is 'rsqrt'.*sqrt"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(lamina.InvalidModelError, match=message):
        rewritten(change)


def test_a_deep_term_prints_at_once():
    term = terms.load(terms.TensorRef((), np.dtype("float32")), [])
    for _ in range(100):
        term = term * term
    assert repr(term).startswith("mul(mul(")
