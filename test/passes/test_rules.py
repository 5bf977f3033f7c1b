import lamina
import numpy as np
import pytest
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.interpreter import constant_value
from lamina.te import ops
from lamina.tools.remarks import remarks_to
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block


def exp_product(a, b):
    return ops.exp(a) * ops.exp(b)


def exp_of_sum(a, b):
    return ops.exp(a + b)


def module_of(function, *shapes, dtype=np.float32):
    block = Block(arg_types=[tensor_type(shape, np.dtype(dtype)) for shape in shapes])
    result = function(*map(nn.Graph(block.add_op), block.args))
    return ModuleOp([make_main(block, list("abc"[: len(shapes)]), [("y", result.value)])])


def rewritten(rule, function, *shapes, **how):
    """The operations that are left, once the values are known to be the same."""
    module = module_of(function, *shapes, **how)
    random = np.random.default_rng(0)
    dtype = how.get("dtype", "f")
    feeds = {x: random.normal(size=s).astype(dtype) for x, s in zip("abc", shapes, strict=False)}
    (expected,) = lamina.interpret(module, feeds)
    lamina.run_pipeline(module, rule)
    np.testing.assert_allclose(lamina.interpret(module, feeds)[0], expected, rtol=1e-4, atol=1e-5)
    names = [op.name.removeprefix("nn.") for op in module.walk() if op.name.startswith("nn.")]
    return [x for x in names if x not in ("reshape", "broadcast", "constant")]


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("shapes", [((), ()), ((3,), (3,)), ((2, 3, 5), (5,)), ((3, 1), (1, 5))])
def test_a_rule_matches_any_shapes(shapes, dtype):
    rule = lamina.rule(exp_product, exp_of_sum)
    assert rewritten(rule, exp_product, *shapes, dtype=dtype) == ["add", "exp"]


@pytest.mark.parametrize(
    ("lhs", "rhs", "graph", "left"),
    [
        (lambda x: x * 2, lambda x: x + x, lambda x: 2 * x, ["add"]),
        (lambda x: x * 2, lambda x: x + x, lambda x: x * 3, ["mul"]),
        (lambda x: x - 1, lambda x: x + -1, lambda x: 1 - x, ["sub"]),
        (lambda x: x - x, lambda x: 0, lambda x: abs(x) - x, ["abs", "sub"]),
        (lambda x: x - x, lambda x: 0, lambda x: x - x, []),
        (lambda x: x.T.T, lambda x: x, lambda x: abs(x[0].T.T), ["slice", "abs"]),
        (lambda x: x.T.T, lambda x: x, lambda x: x.T.T, ["transpose", "transpose"]),
        (lambda x: (-x).sum(-1), lambda x: -x.sum(-1), lambda x: (-x).sum(2), ["reduce", "neg"]),
        (lambda x: (-x).sum(-1), lambda x: -x.sum(-1), lambda x: (-x).sum(1), ["neg", "reduce"]),
        (lambda x: (-x)[:2], lambda x: -x[:2], lambda x: (-x)[:2], ["slice", "neg"]),
        (exp_product, exp_of_sum, lambda x: exp_product(x, x) * ops.exp(x), ["add", "add", "exp"]),
    ],
)
def test_only_the_same_expression_matches(lhs, rhs, graph, left):
    assert rewritten(lamina.rule(lhs, rhs), graph, (3, 4, 5)) == left


def test_where_decides_and_a_remark_says_so():
    def chain(a, b, c):
        return (a @ b) @ c

    rule = lamina.rule(
        chain, lambda a, b, c: a @ (b @ c), where=lambda a, b, c: c.shape[1] == 1, name="thin"
    )
    remarks = []
    for columns, inner in [(1, "4x1xf32"), (2, "6x5xf32")]:
        module = module_of(chain, (2, 3, 4), (4, 5), (5, columns))
        with remarks_to(remarks.append):
            lamina.run_pipeline(module, rule)
        assert inner in next(x for x in str(module).splitlines() if "nn.matmul" in x)
    assert remarks == ["nn.reshape: rule 'thin' not applied: its 'where' is false"]


def test_where_may_ask_for_a_weight():
    rule = lamina.rule(
        lambda x, w: x / w,
        lambda x, w: x * (1 / constant_value(w.value)),
        where=lambda x, w: constant_value(w.value) is not None and w.dtype.kind == "f",
    )
    rule.check()
    assert rewritten(rule, lambda x: x / np.arange(1, 4, dtype="f"), (2, 3)) == ["mul"]
    assert rewritten(rule, lambda x, y: x / y, (3,), (3,)) == ["div"]


def test_a_rule_compiles_with_symbolic_dimensions():
    type = "tensor<?xf32, #nn.indices<[n]>>"
    text = f"""func.func @main(%a: {type}) -> {type} {{
      %x = nn.exp %a : {type}
      %y = nn.mul %x, %x : {type}
      func.return %y : {type} }}"""
    wrong = lamina.rule(exp_product, lambda a, b: a + b)
    model = lamina.compile(text, passes={"before:layout": wrong})
    assert model(np.ones(3, "f")).tolist() == [2, 2, 2]


def test_an_example_gives_the_shapes():
    sides = lambda x: (-x).reshape(3, 7), lambda x: -x.reshape(3, 7)
    with pytest.raises(lamina.LaminaError, match="example="):
        lamina.rule(*sides)
    lamina.rule(*sides, example=[np.ones(21, "f")]).check()


@pytest.mark.parametrize(
    ("lhs", "rhs", "message"),
    [
        (exp_product, lambda a, b: ops.exp(a * b), "differ by .* of the largest value"),
        (lambda a, b: (a @ b).T, lambda a, b: a.T @ b.T, "the sides differ"),
        (lambda a, b: ops.log(a) + ops.log(b), lambda a, b: ops.log(a * b), "gives nan where"),
    ],
)
def test_check_finds_a_wrong_rule(lhs, rhs, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.rule(lhs, rhs).check()


def test_check_takes_inputs_and_a_tolerance():
    lamina.rule(exp_product, exp_of_sum).check()
    lamina.rule(lambda a, b: (a @ b).T, lambda a, b: b.T @ a.T).check()
    lamina.rule(lambda a, b, c: (a @ b) @ c, lambda a, b, c: a @ (b @ c)).check()
    lamina.rule(lambda a, b: a / b, lambda a, b: a * (1 / b)).check()
    logs = lamina.rule(lambda a, b: ops.log(a) + ops.log(b), lambda a, b: ops.log(a * b))
    logs.check(np.arange(1.0, 5), np.arange(2.0, 6))
    lamina.rule(lambda x: ops.tanh(x), lambda x: ops.tanh(x * 1.001)).check(tolerance=1e-2)
    with pytest.raises(lamina.LaminaError, match="does not apply to any random inputs"):
        lamina.rule(exp_product, exp_of_sum, where=lambda a, b: False).check()


@pytest.mark.parametrize(
    ("lhs", "rhs", "message"),
    [
        (exp_product, lambda a: a, "right side must take the left side's 2 tensors"),
        (exp_product, 3, "right side must be a function"),
        (lambda a, b: -a, lambda a, b: b, "does not use 'b'"),
        (lambda a: a, lambda a: -a, "computes nothing"),
        (lambda a: (-a, a), lambda a: a, "must give one tensor, and gave tuple"),
        (lambda a: -a, lambda a: a.sum(), "rank 2, and its right side float32 of rank 0"),
    ],
)
def test_a_malformed_rule_is_refused_at_once(lhs, rhs, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.rule(lhs, rhs)


@pytest.mark.parametrize("rhs", [lambda a, b: b + a, lambda a, b: (a + b) + (a + b)])
def test_a_rule_that_matches_its_own_output_is_named(rhs):
    rule = lamina.rule(lambda a, b: a + b, rhs, name="again")
    with pytest.raises(
        lamina.LaminaError, match=r"'again' \(.*test_rules.py:\d+\) matches its own"
    ):
        lamina.run_pipeline(module_of(lambda a, b: a + b, (3,), (3,)), rule)
