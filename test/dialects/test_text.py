import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from lamina.core.dtypes import BOOL, DTYPES, F32
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import function_signature, main_function, make_main
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.text import parse_module, print_module, save_module
from lamina.errors import InvalidModelError, UnsupportedError
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

WEIGHTS = [np.arange(67, dtype=np.int8), np.linspace(-1, 1, 130).reshape(2, 65)]


def returning(*arrays):
    block = Block()
    graph = nn.Graph(block.add_op)
    outputs = [(f"y{n}", graph.constant(array).value) for n, array in enumerate(arrays)]
    return ModuleOp([make_main(block, [], outputs)])


def assert_returns(module, arrays):
    results = interpret_module(module, {})
    assert [(x.dtype, x.shape, x.tobytes()) for x in results] == [
        (x.dtype, x.shape, x.tobytes()) for x in arrays
    ]


def reread(path):
    return parse_module(path.read_text(), str(path))


@given(st.sampled_from(list(DTYPES.values())), st.binary(min_size=24, max_size=24), st.booleans())
def test_constants_keep_every_bit(dtype, bits, generic):
    data = np.frombuffer(bits, np.uint8) > 127 if dtype == BOOL else np.frombuffer(bits, dtype)
    assert_returns(parse_module(print_module(returning(data), generic=generic)), [data])


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_special_floats_survive(name):
    data = np.array([np.inf, -np.inf, np.nan, -np.nan, 0.0, -0.0, 1e-7], DTYPES[name])
    assert_returns(parse_module(print_module(returning(data))), [data])


def test_any_name_survives():
    names = ["input:0", 'say "y"', "größe", "%1", "line\nbreak"]
    block = Block(arg_types=[tensor_type([2], F32)] * len(names))
    module = ModuleOp([make_main(block, names, list(zip(names, block.args, strict=True)))])
    signature = function_signature(main_function(parse_module(print_module(module))))
    assert [x.name for x in signature.inputs] == [x.name for x in signature.outputs] == names


def test_a_saved_module_can_move(tmp_path):
    (tmp_path / "old").mkdir()
    save_module(returning(*WEIGHTS, WEIGHTS[0]), tmp_path / "old" / "m.mlir")
    folder = (tmp_path / "old").rename(tmp_path / "new")
    assert_returns(reread(folder / "m.mlir"), [*WEIGHTS, WEIGHTS[0]])
    stored = safetensors.numpy.load_file(folder / "m.mlir.safetensors")
    assert {x.tobytes() for x in stored.values()} == {x.tobytes() for x in WEIGHTS}


def test_saving_over_its_own_source_loses_no_weight(tmp_path):
    path = tmp_path / "m.mlir"
    save_module(returning(*WEIGHTS), path)
    module = reread(path)
    save_module(module, path)
    assert_returns(module, WEIGHTS)
    assert_returns(reread(path), WEIGHTS)


def test_a_syntax_error_points_at_its_place():
    with pytest.raises(InvalidModelError) as caught:
        parse_module("\ufeff// note\r\n%a = nn.constant oops : tensor<f32>", "m.mlir")
    assert str(caught.value).splitlines() == [
        "m.mlir:2:18: expected a number",
        "  %a = nn.constant oops : tensor<f32>",
        "                   ^",
    ]


def test_deep_nesting_is_an_error():
    with pytest.raises(InvalidModelError, match="nested too deeply"):
        parse_module("builtin.module {" * 2000 + "}" * 2000)


def test_a_later_format_is_refused():
    with pytest.raises(UnsupportedError, match="format version 999"):
        parse_module("builtin.module attributes {lamina.version = 999} {}")
