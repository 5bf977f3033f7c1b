"""Each rule agrees with finite differences, and so does the gradient of what it builds."""

import numpy as np
import pytest
from gradient_cases import CASES
from gradient_checks import assert_matches_differences, differentiated, random_feeds
from lamina.core.dtypes import F64
from lamina.dialects import nn
from lamina.dialects.common.scalar import FUNCTIONS
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.interpreter import interpret_module
from lamina.passes.training.autodiff.rules import RULES, gradients
from sampling import sampled
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

WITHOUT_FLOAT_OPERANDS = {
    nn.ConstantOp,
    nn.ExtentsOp,
    nn.IotaOp,
    nn.ArgsortOp,
    nn.MeasureOp,
    nn.BindDimOp,
}
DECOMPOSED_FIRST = {nn.AttentionOp, nn.GenericReduceOp}
MADE_BY_LATER_PASSES = {
    *(nn.AllReduceOp, nn.GroupOp, nn.InitOp, nn.YieldOp, nn.WinogradOp),
    *(nn.PairOp, nn.DotPairsOp, nn.PairMatmulOp, nn.PairConvOp),
    *(nn.SdotOp, nn.SdotMatmulOp, nn.SdotConvOp, nn.UsdotOp, nn.UsdotMatmulOp, nn.UsdotConvOp),
    *(nn.MixedMatmulOp, nn.MixedConvOp, nn.BlockMatmulOp, nn.PackLevelsOp),
}


@pytest.mark.parametrize("order", sampled([1, 2], 2))
@pytest.mark.parametrize("name", CASES)
def test_finite_differences(name, order):
    function, shapes = CASES[name]
    assert_matches_differences(differentiated(function, shapes, order), random_feeds(shapes))


def test_every_primitive_has_a_rule():
    ruled = tuple(RULES)
    missing = {op for op in nn.NN.operations if not issubclass(op, ruled)}
    others = WITHOUT_FLOAT_OPERANDS | DECOMPOSED_FIRST | MADE_BY_LATER_PASSES
    assert missing == others | {nn.BitcastOp, nn.QuantizeOp}


def test_every_float_function_has_a_derivative_or_only_jumps():
    of_floats = {name for name, f in FUNCTIONS.items() if f.accepts(F64) and not f.is_predicate}
    assert {x for x in of_floats if not FUNCTIONS[x].partials} == {"floor", "ceil", "round"}
    assert all(len(f.partials) in (0, f.arity) for f in FUNCTIONS.values())


def gradient_at(function, *values):
    """Of the sum of the result."""
    body = Block(arg_types=[tensor_type(np.shape(x), F64) for x in values])
    graph = nn.Graph(body.add_op)
    y = function(*map(graph, body.args))
    found = dict(gradients(graph, {y.value: graph.full(y.shape, 1, F64)}, body.args))
    feeds = {f"x{n}": np.array(x, F64) for n, x in enumerate(values)}
    outputs = [(name, found[x].value) for name, x in zip(feeds, body.args, strict=True)]
    module = ModuleOp([make_main(body, list(feeds), outputs)])
    return [x.tolist() for x in interpret_module(module, feeds)]


def max_pool(x):
    return x.reshape((1, 5, 1)).pool("max", [3], [2], [1])


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (abs, [-2, 0, 3], [-1, 0, 1]),
        (lambda x: x.apply("max", 0), [-2, 0, 3], [0, 0, 1]),
        (lambda x: x.apply("min", x), [4], [1]),
        (lambda x: x.reduce("max", [0]), [5, 1, 5], [0.5, 0, 0.5]),
        (max_pool, [7, 7, 1, 2, 2], [1, 0, 0, 1, 0]),
        (lambda x: x.reduce("mul", [0]), [2, 0, 3], [0, 6, 0]),
        (lambda x: x.emit(nn.ScanOp, x.shape, kind="mul", axis=0), [2, 0, 3], [1, 8, 0]),
        (lambda x: x.apply("pow", 0), [0, 2], [0, 0]),
        (lambda x: x.graph.apply("pow", 0, x), [2], [0]),
        (lambda x: x.apply("sqrt"), [0], [np.inf]),
        (lambda x: (x > 0).select(x.apply("sqrt"), x), [-1, 0, 4], [1, 1, 0.25]),
        (lambda x: (x > 0).select(x.apply("log") + 1 / x, 0), [0], [0]),
        (lambda x: 1 / (1 + (-x).apply("exp")), [-1000, 0, 1000], [0, 0.25, 0]),
    ],
)
def test_ties_kinks_and_infinite_slopes(function, x, expected):
    assert gradient_at(function, x) == [expected]


def test_a_second_derivative_survives_an_adjoint_of_zero():
    def slope(x):
        excess = x.apply("exp") - 1
        y = excess * excess
        return next(gradients(x.graph, {y.value: x.graph.full((1,), 1, F64)}, [x.value]))[1]

    assert gradient_at(slope, [0]) == [[2]]


def test_a_gradient_comes_as_soon_as_its_source_is_done_with():
    body = Block(arg_types=[tensor_type((3, 3), F64)] * 3)
    graph = nn.Graph(body.add_op)
    x, first, second = map(graph, body.args)
    y = (x @ first).apply("tanh") @ second
    counts = {}
    for source, _ in gradients(graph, {y.value: y}, [first.value, second.value]):
        counts[source] = len(body.ops), len(list(source.uses))
    assert list(counts) == [second.value, first.value]
    assert counts[second.value][0] < counts[first.value][0]
    assert counts[second.value][1] == len(list(second.value.uses))
