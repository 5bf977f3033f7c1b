import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from lamina.core.dtypes import F32, F64, I32
from lamina.core.targets.cpu import CpuTarget
from lamina.core.targets.cpu_models import CPUS
from lamina.core.targets.matrix_instructions import (
    BF16_PAIRS,
    MATRIX_INSTRUCTIONS,
    PACKINGS,
    instructions_for,
    is_fast,
    packing_of,
)
from lamina.dialects.simd.ops import MULTIPLY_ADDS
from lamina.lowering.cpu.llvm import ir
from lamina.lowering.cpu.llvm.instructions import Instructions
from lamina.lowering.cpu.llvm.multiply_add import expand, multiply_add

TARGETS = [CpuTarget.named(cpu) for cpus in CPUS.values() for cpu in cpus]


def one_step(target, word, accumulator, step):
    module = ir.Module(target.triple, str(target.machine().target_data))
    code = Instructions(module, "step", accumulator, [word, word, accumulator])
    code.ret(step(code, *code.arguments))
    return llvm.parse_assembly(str(module))


@pytest.mark.parametrize("row", MATRIX_INSTRUCTIONS, ids=lambda row: row.intrinsic)
def test_the_first_cpu_with_its_feature_gets_the_instruction(row):
    packing = row.packing
    target = next(x for x in TARGETS if row in instructions_for(x, packing).values())
    word, accumulator = (
        ir.vector({F32: ir.FLOAT, F64: ir.DOUBLE}.get(dtype, ir.I32), row.tile[1])
        for dtype in (packing.word, packing.accumulator)
    )
    module = one_step(
        target, word, accumulator, lambda b, *xs: multiply_add(b, target, packing.multiply, *xs)
    )
    assert f"@llvm.{row.intrinsic}(" in str(module)
    assert row.mnemonic in target.machine().emit_assembly(module)


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_function_and_a_type_tell_the_packing(packing):
    assert packing.multiply in MULTIPLY_ADDS
    assert packing.word.itemsize == packing.accumulator.itemsize
    for function in filter(None, (packing.multiply, packing.pack)):
        assert packing_of(function, packing.word) == packing
        assert packing_of(function, packing.accumulator) == packing


def test_bf16_is_chosen_by_its_speed_and_not_by_its_presence():
    zen, intel = CpuTarget.named("znver4"), CpuTarget.named("sapphirerapids")
    assert instructions_for(intel, BF16_PAIRS) and not is_fast(intel, BF16_PAIRS)
    assert is_fast(zen, BF16_PAIRS)


@pytest.mark.parametrize("packing", [x for x in PACKINGS if x.accumulator == I32])
def test_the_expansion_suits_any_depth_and_sign(packing):
    host = CpuTarget.host()
    module = one_step(host, ir.I32, ir.I32, lambda b, x, y, z: expand(b, packing, [x, y], z))
    with llvm.create_mcjit_compiler(module, host.machine()) as engine:
        step = ctypes.CFUNCTYPE(*[ctypes.c_int32] * 4)(engine.get_function_address("step"))
        for words in np.random.default_rng(0).integers(-(2**31), 2**31, (50, 2, 1), I32):
            a, b = (x.view(t).astype(I32) for x, t in zip(words, packing.operands, strict=True))
            assert step(*words[:, 0].tolist(), 7) == a @ b + 7
