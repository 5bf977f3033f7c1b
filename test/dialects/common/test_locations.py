import pytest
from lamina import InvalidModelError
from lamina.dialects.common.diagnostics import place_of
from lamina.dialects.text import parse_module, print_module
from lamina.dialects.upstream import create

SPELLED = [
    '"a.py":3:4',
    '"a.py":3:4 to :9',
    '"a.py":3:4 to 5:6',
    '"name"',
    '"name"("a.py":3:4)',
    'fused["a.py":3:4, "name"]',
    'fused<"why">["a.py":3:4 to :9]',
    'callsite("name" at "a.py":3:4)',
]

PROGRAM = """func.func @f(%x: f32 {{a.b}} {0}, %y: f32) {{
  %z = arith.negf %x : f32 {0}
  affine.for %i {0} = 0 to 2 {{}}
  cf.br ^next(%z : f32)
^next(%w: f32 {0}):
  return
}} {0}
"""


@pytest.mark.parametrize("location", SPELLED)
def test_a_spelled_location_survives_and_errors_still_show_the_line(location):
    text = f"loc({location})"
    aliased = PROGRAM.format("loc(#late)") + f"#early = {text}\n#late = loc(#early)"
    for module in (parse_module(PROGRAM.format(text), "m.mlir"), parse_module(aliased, "m.mlir")):
        for generic in (False, True):
            printed = print_module(module, generic=generic)
            assert printed.count(text) == printed.count("loc(") == 5
        negation = module.clone().body.block.first_op.body.blocks[0].first_op
        other = create("ub.poison")
        other.location = negation.location
        assert all(place_of(op).startswith("m.mlir:2:3: ") for op in (negation, other))


def test_noted_positions_are_printed_only_when_asked_for():
    module = parse_module("func.func @f() {\n  return\n}", "m.mlir")
    assert "loc(" not in print_module(module)
    assert 'func.return loc("m.mlir":2:3)' in print_module(module, debuginfo=True)


def test_an_unknown_location_keeps_the_line():
    assert place_of(parse_module("\nmodule {} loc(unknown)", "m.mlir")).startswith("m.mlir:2:1: ")


def test_an_alias_that_needs_itself_is_refused():
    with pytest.raises(InvalidModelError, match="the location #a is not defined"):
        parse_module("module {} loc(#a)\n#a = loc(fused[#a])")
