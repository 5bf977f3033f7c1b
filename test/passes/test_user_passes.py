from functools import partial

import lamina
import numpy as np
import pytest
from lamina.dialects import nn
from lamina.driver.extensions import registry
from lamina.passes.nn.rewriting import graph_blocks, rewrite
from lamina.tools.demo import transformer_block
from sample_models import perceptron
from xdsl.dialects.builtin import UnitAttr
from xdsl.pattern_rewriter import RewritePattern

T = "tensor<3xf32>"
TEXT = f"""func.func @main(%x: {T}) -> ({T}, {T}) {{
  %a = nn.neg %x : {T} loc("first")
  %b = nn.abs %x : {T}
  func.return %a, %b : {T}, {T}
}}"""
X = np.array([-1, 2, 3], "f")


def outputs_after(passes, text=TEXT):
    module = lamina.import_model(text)
    lamina.run_pipeline(module, passes)
    return [x.tolist() for x in lamina.interpret(module, {"x": X})]


def drop_negation(module, name="nn.neg"):
    for op in [x for x in module.walk() if x.name == name]:
        op.result.replace_all_uses_with(op.operands[0])


def keep_sign(neg: "nn.NegOp", builder: "Unknown"):  # noqa: F821
    return builder(neg.operands[0])


class KeepSign(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, nn.NegOp):
            rewriter.replace(op, [], op.operands)


@pytest.mark.parametrize(
    "given",
    [
        drop_negation,
        partial(drop_negation, name="nn.neg"),
        lambda ctx, op: drop_negation(op),
        keep_sign,
        KeepSign(),
    ],
)
def test_what_may_be_a_pass(given):
    assert outputs_after(given) == [[-1, 2, 3], [1, 2, 3]]


def test_a_function_is_registered_by_its_name(monkeypatch):
    monkeypatch.setattr(registry(), "passes", {})
    registry().add_pass(drop_negation)
    assert outputs_after("func.func(drop-negation)")[0] == [-1, 2, 3]


def test_a_function_is_verified():
    def spoil(module):
        next(x for x in module.walk() if x.name == "nn.neg").operands = []

    with pytest.raises(lamina.InvalidModelError, match="after pass 'spoil'"):
        outputs_after(spoil)


def test_a_pattern_replaces_the_results_of_several_operations():
    def both(op: nn.NegOp, graph):
        x = graph(op.operands[0])
        return {op.result: x * 2, op.next_op.result: x * 3}

    assert outputs_after(both) == [[-2, 4, 6], [-3, 6, 9]]


def test_a_pattern_replaces_each_result_of_an_operation():
    text = f"""func.func @main(%x: {T}) -> ({T}, {T}) {{
      %a, %b = nn.group(%y = %x) {{
        nn.yield %y, %y
      }} : {T}, {T}
      func.return %a, %b : {T}, {T} }}"""

    def both(op: nn.GroupOp, graph):
        return graph(op.operands[0]) * 2, -graph(op.operands[0])

    assert outputs_after(both, text) == [[-2, 4, 6], [1, -2, -3]]


def giving(make):
    def faulty(op: nn.NegOp, graph):
        return make(op, graph)

    return faulty


def not_an_operation(op: nn.Tensor, graph):
    pass


def no_graph(op: nn.NegOp):
    pass


def misspelt(op: "nn.NegateOp", graph):
    pass


class Again(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, nn.NegOp):
            rewriter.replace(op, op.clone())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda op, graph: None, r"'<lambda>' \(.*py:\d+\): annotate 'op' with the operations"),
        (not_an_operation, "annotate 'op' with classes of operations"),
        (no_graph, "must take an operation and a graph"),
        (misspelt, "the annotation of 'op': .* 'NegateOp'"),
        (lambda: None, r"must take \(module\)"),
        (lambda module: module.clone(), "must change its module"),
        (KeepSign, r"write KeepSign\(\)"),
        (giving(lambda op, graph: op.operands[0]), r"'faulty'.*wrap it as graph\(value\)"),
        (giving(lambda op, graph: False), "or None, and gave bool"),
        (giving(lambda op, graph: [graph(op.operands[0])] * 2), "each of 1 results, and gave 2"),
        (giving(lambda op, graph: graph(op.result) * 2), "used a result of the operation"),
        (giving(lambda op, graph: graph.iota(3)), r"gave i64\[3\] for f32\[3\]"),
        (giving(lambda op, graph: graph.iota(3) + graph.iota(4)), "built wrong IR: shapes"),
        (giving(lambda op, graph: -graph(op.operands[0])), "node 'first'.*'faulty'.* its own out"),
        (Again(), "node 'first'.*'Again' matches its own output"),
    ],
)
def test_a_mistake_gets_a_message(given, message):
    with pytest.raises(lamina.LaminaError, match=message):
        outputs_after(given)


def test_patterns_that_undo_each_other_are_both_named():
    def there(op: nn.NegOp, graph):
        return 0 - graph(op.operands[0])

    def back(op: nn.SubOp, graph):
        return -graph(op.operands[1])

    (block,) = graph_blocks(lamina.import_model(TEXT))
    with pytest.raises(lamina.LaminaError, match="match each other's output") as raised:
        rewrite(block, [there, back])
    assert "'there'" in str(raised.value) and "'back'" in str(raised.value)


def kernel_attributes(monkeypatch, module, **options):
    seen = {}

    def look(kernel, schedules, target):
        seen[kernel.sym_name.data] = {k: str(v) for k, v in kernel.attributes.items()}

    monkeypatch.setattr(registry(), "schedules", [look])
    lamina.run_pipeline(module, "lamina-schedule", **options)
    return {name: attributes for name, attributes in seen.items() if attributes}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", [nn.MatmulOp, nn.GeluOp])
def test_an_attribute_reaches_its_kernel(monkeypatch, kind, device):
    module = lamina.import_model(perceptron())
    next(x for x in module.walk() if isinstance(x, kind)).attributes["my.mark"] = UnitAttr()
    seen = kernel_attributes(monkeypatch, module, default_device=device)
    assert seen == {"matmul_gelu": {"my.mark": "unit"}}


def test_merged_matmuls_keep_every_attribute(monkeypatch):
    module = lamina.import_model(transformer_block())
    for number, op in enumerate([x for x in module.walk() if isinstance(x, nn.MatmulOp)][:3]):
        op.attributes[f"my.mark{number}"] = UnitAttr()
    (seen,) = kernel_attributes(monkeypatch, module).values()
    assert sorted(seen) == ["my.mark0", "my.mark1", "my.mark2"]


def test_kernels_with_different_attributes_stay_apart(monkeypatch):
    m = "tensor<8x8xf32>"
    text = f"""func.func @main(%x: {m}, %w: {m}) -> ({m}, {m}) {{
      %a = nn.matmul %x, %w attributes {{tile = 2}} : {m}
      %b = nn.matmul %a, %w attributes {{tile = 4}} : {m}
      func.return %a, %b : {m}, {m} }}"""
    seen = kernel_attributes(monkeypatch, lamina.import_model(text))
    assert sorted(x["tile"] for x in seen.values()) == ["2 : i64", "4 : i64"]


def test_a_users_pattern_drops_the_attribute_that_it_matches():
    def once(op: nn.NegOp, graph):
        return -(graph(op.operands[0]) * 2) if "twice" in op.attributes else None

    text = TEXT.replace("nn.neg %x", "nn.neg %x attributes {twice}")
    assert outputs_after(once, text)[0] == [2, -4, -6]
