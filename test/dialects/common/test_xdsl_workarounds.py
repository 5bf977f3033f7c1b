"""Each workaround, and the fault behind it: when xDSL mends one, its test says to remove it."""

import pytest
from lamina.dialects.common.xdsl_workarounds import (
    LocatingParser,
    append_new,
    create_op,
    operands_of,
    result_of,
    verify_shallowly,
)
from lamina.dialects.context import make_context
from lamina.dialects.entry import main_function
from lamina.dialects.text import parse_module, print_module
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import StringAttr, UnknownLoc, f32
from xdsl.ir import Block, Operation, Region
from xdsl.parser import Parser
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.utils.exceptions import VerifyException

ROUNDED_TWO_WAYS = """
func.func @main() -> (tensor<f32>, tensor<f32>) {
  %a = nn.init {
    %0 = nn.constant 0.1 : tensor<f32>
    %1 = nn.cast %0 : tensor<f16>
    %2 = nn.cast %1 : tensor<f32>
    nn.yield %2
  } : tensor<f32>
  %b = nn.init {
    %0 = nn.constant 0.1 : tensor<f32>
    %1 = nn.cast %0 : tensor<bf16>
    %2 = nn.cast %1 : tensor<f32>
    nn.yield %2
  } : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}
"""


def test_regions_that_differ_only_in_a_type_are_not_merged():
    module = parse_module(ROUNDED_TWO_WAYS)
    cse(module)
    first, second, _ = main_function(module).body.ops
    casts = [list(init.body.ops)[1] for init in (first, second)]
    matched = {casts[0].parent: casts[1].parent, casts[0].operands[0]: casts[1].operands[0]}
    assert Operation.is_structurally_equivalent(*casts, matched)


def test_a_non_ascii_string_reads_back():
    text = str(StringAttr("größe"))
    assert LocatingParser(make_context(), text, "").parse_attribute() == StringAttr("größe")
    assert Parser(make_context(), text).parse_attribute() != StringAttr("größe")


def test_operations_know_their_line_and_column():
    text = "\n  %a = nn.iota : tensor<3xi64>"
    place = LocatingParser(make_context(), text, "m.mlir").parse_operation().location
    assert (place.filename.data, place.line.data, place.column.data) == ("m.mlir", 2, 3)
    assert Parser(make_context(), text).parse_operation().location == UnknownLoc()


def test_a_verifier_error_does_not_print_the_module():
    op = Parser(make_context(), "%a = nn.iota : tensor<3xf32>").parse_operation()
    with pytest.raises(VerifyException) as ours:
        verify_shallowly(op)
    with pytest.raises(VerifyException) as theirs:
        op.verify()
    assert not hasattr(ours.value, "__notes__")
    assert "nn.iota" in "".join(theirs.value.__notes__)


def test_the_quick_ways_build_what_xdsl_builds():
    def filled(create, append):
        block = Block(arg_types=[f32])
        (x,) = block.args
        for _ in range(3):
            append(block, op := create(arith.AddfOp, [x, block.args[0]], [f32]))
            x = result_of(op)
        return block

    quick = filled(lambda *what: create_op(*what, {}), append_new)
    usual = filled(
        lambda kind, xs, types: kind.create(operands=xs, result_types=types), Block.add_op
    )
    assert quick.is_structurally_equivalent(usual)
    assert list(reversed(quick.ops)) == list(quick.ops)[::-1]
    for op in quick.ops:
        op.verify()
        assert op.parent is quick and list(operands_of(op)) == list(op.operands)
    assert [use.index for use in quick.args[0].uses] == [use.index for use in usual.args[0].uses]


def test_a_region_that_a_pass_built_keeps_its_terminator():
    op = scf.ExecuteRegionOp([], Region(Block([scf.YieldOp()])))
    assert "scf.yield" in print_module(op)
    assert "scf.yield" not in str(op)


def constant(text):
    return parse_module(print_module(parse_module(text))).body.block.first_op.value.get_values()


def test_a_module_holds_the_data_of_its_resources():
    text = """arith.constant dense_resource<w> : tensor<2xi16>
      {-# dialect_resources: {builtin: {w: "0x02000000%s"}} #-}"""
    assert (constant(text % "01000200"), constant(text % "03000400")) == ((1, 2), (3, 4))


def test_booleans_in_hexadecimal_are_packed():
    values = constant('arith.constant dense<"0x0302"> : tensor<10xi1>')
    assert [axis for axis, value in enumerate(values) if value] == [0, 1, 9]
