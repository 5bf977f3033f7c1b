import llvmlite.binding as llvm
import pytest
from lamina.lowering.cpu.llvm import ir


def returning(value, name="f"):
    module = ir.Module("x86_64-unknown-linux-gnu", "")
    ir.Function(module, name, value.type, []).ret(value)
    return llvm.parse_assembly(str(module))


@pytest.mark.parametrize("name", ['a"b', "a\\41", "a b\n}", "größe", "1"])
def test_any_name_stays_one_symbol(name):
    assert [f.name for f in returning(ir.constant(ir.I32, 0), name).functions] == [name]


@pytest.mark.parametrize(
    ("type", "number", "printed"),
    [
        (ir.FLOAT, 0.1, "float 0x3FB99999A0000000"),
        (ir.FLOAT, -0.0, "float -0.000000e+00"),
        (ir.FLOAT, float("-inf"), "float 0xFFF0000000000000"),
        (ir.DOUBLE, 1 / 3, "double 0x3FD5555555555555"),
        (ir.vector(ir.I64, 2), -(2**63), "<2 x i64> splat (i64 -9223372036854775808)"),
    ],
)
def test_a_constant_keeps_its_bits(type, number, printed):
    assert f"ret {printed}" in str(returning(ir.constant(type, number)))
