"""The instructions that a CPU's contractions are made of, and how their operands are packed."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ..dtypes import BF16, F32, F64, I8, I16, I32, U8, U32, DType
from .cpu import CpuTarget


class Packing(NamedTuple):
    """Several terms of a sum in one word, as wide as the accumulator.

    A word is one lane, so tiles and packed panels are the same for every packing.
    """

    operands: tuple[DType, DType]
    """The numbers in a word of the left operand, and of the right. The first is the lowest."""
    word: DType
    accumulator: DType
    multiply: str
    """The scalar function of two words that gives the sum of their products."""
    pack: str | None = None
    """The scalar function that makes a word from numbers of the accumulator's type."""

    @property
    def bits(self) -> int:
        """Of one number."""
        return 8 * self.operands[0].itemsize

    @property
    def depth(self) -> int:
        """The numbers in a word."""
        return 8 * self.word.itemsize // self.bits


FLOAT32 = Packing((F32, F32), F32, F32, "mul")
FLOAT64 = Packing((F64, F64), F64, F64, "mul")
BF16_PAIRS = Packing((BF16, BF16), U32, F32, "dot_pairs", "pair")
INT16_PAIRS = Packing((I16, I16), I32, I32, "dot_pairs", "pair")
INT8_QUADS = Packing((I8, I8), I32, I32, "sdot")
MIXED_QUADS = Packing((U8, I8), I32, I32, "usdot")

PACKINGS = (FLOAT32, FLOAT64, BF16_PAIRS, INT16_PAIRS, INT8_QUADS, MIXED_QUADS)
"""Each works on any CPU: where there is no instruction for it, the words are taken apart."""


class MatrixInstruction(NamedTuple):
    """Adds the product of an m x k and a k x n matrix to an m x n accumulator."""

    mnemonic: str
    packing: Packing
    tile: tuple[int, int, int]
    """m, n and k. A vector instruction has one row, a column per lane, and one word's depth."""
    feature: str
    """By LLVM's name, or the architecture if all its CPUs have the instruction."""
    intrinsic: str
    accumulator_at: int | None
    """Its place among the intrinsic's operands. Without one, it is added afterwards."""


FAST_ONLY_ON = {"vdpbf16ps": "znver"}
"""The CPUs, by how their names begin. Zen 5 multiplies 1.7 times as fast with it as with an FMA,
but whole models on Sapphire Rapids ran at 0.64 of their speed."""


MATRIX_INSTRUCTIONS = tuple(
    map(
        MatrixInstruction._make,
        [
            ("vfmadd", FLOAT32, (1, 4, 1), "fma", "fmuladd.v4f32", 2),
            ("vfmadd", FLOAT32, (1, 8, 1), "fma", "fmuladd.v8f32", 2),
            ("vfmadd", FLOAT32, (1, 16, 1), "avx512f", "fmuladd.v16f32", 2),
            ("vfmadd", FLOAT64, (1, 2, 1), "fma", "fmuladd.v2f64", 2),
            ("vfmadd", FLOAT64, (1, 4, 1), "fma", "fmuladd.v4f64", 2),
            ("vfmadd", FLOAT64, (1, 8, 1), "avx512f", "fmuladd.v8f64", 2),
            ("vdpbf16ps", BF16_PAIRS, (1, 4, 2), "avx512bf16", "x86.avx512bf16.dpbf16ps.128", 0),
            ("vdpbf16ps", BF16_PAIRS, (1, 8, 2), "avx512bf16", "x86.avx512bf16.dpbf16ps.256", 0),
            ("vdpbf16ps", BF16_PAIRS, (1, 16, 2), "avx512bf16", "x86.avx512bf16.dpbf16ps.512", 0),
            ("vpdpbusd", MIXED_QUADS, (1, 4, 4), "avxvnni", "x86.avx512.vpdpbusd.128", 0),
            ("vpdpbusd", MIXED_QUADS, (1, 8, 4), "avxvnni", "x86.avx512.vpdpbusd.256", 0),
            ("vpdpbusd", MIXED_QUADS, (1, 4, 4), "avx512vnni", "x86.avx512.vpdpbusd.128", 0),
            ("vpdpbusd", MIXED_QUADS, (1, 8, 4), "avx512vnni", "x86.avx512.vpdpbusd.256", 0),
            ("vpdpbusd", MIXED_QUADS, (1, 16, 4), "avx512vnni", "x86.avx512.vpdpbusd.512", 0),
            ("pmaddwd", INT16_PAIRS, (1, 4, 2), "x86_64", "x86.sse2.pmadd.wd", None),
            ("pmaddwd", INT16_PAIRS, (1, 8, 2), "avx2", "x86.avx2.pmadd.wd", None),
            ("pmaddwd", INT16_PAIRS, (1, 16, 2), "avx512bw", "x86.avx512.pmaddw.d.512", None),
            ("fmla", FLOAT32, (1, 4, 1), "neon", "fmuladd.v4f32", 2),
            ("fmla", FLOAT64, (1, 2, 1), "neon", "fmuladd.v2f64", 2),
            ("bfdot", BF16_PAIRS, (1, 4, 2), "bf16", "aarch64.neon.bfdot.v4f32.v8bf16", 0),
            ("sdot", INT8_QUADS, (1, 4, 4), "dotprod", "aarch64.neon.sdot.v4i32.v16i8", 0),
            ("usdot", MIXED_QUADS, (1, 4, 4), "i8mm", "aarch64.neon.usdot.v4i32.v16i8", 0),
        ],
    )
)


@cache
def packing_of(function: str, dtype: DType) -> Packing | None:
    """The one that ``function`` makes or multiplies, and whose words or sums have ``dtype``."""
    served = (x for x in PACKINGS if function in (x.pack, x.multiply))
    return next((x for x in served if dtype in (x.word, x.accumulator)), None)


@cache
def instructions_for(
    target: CpuTarget, packing: Packing
) -> dict[tuple[int, int, int], MatrixInstruction]:
    """Those that ``target`` has, by their tiles."""
    features = {target.architecture, *target.features}
    rows = (x for x in MATRIX_INSTRUCTIONS if x.packing == packing and x.feature in features)
    return {x.tile: x for x in rows}


def is_fast(target: CpuTarget, packing: Packing) -> bool:
    """Whether the target has an instruction for it that beats float32."""
    rows = instructions_for(target, packing).values()
    return any(target.cpu.startswith(FAST_ONLY_ON.get(x.mnemonic, "")) for x in rows)


def integer_packing(target: CpuTarget) -> Packing:
    """The one that multiplies bytes fastest, with exact sums."""
    return next((x for x in (MIXED_QUADS, INT8_QUADS) if is_fast(target, x)), INT16_PAIRS)
