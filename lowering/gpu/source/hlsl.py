"""HLSL for shader model 6.0. It has no templates, so a helper's name ends in its type.

An 8-bit or 16-bit number is held in 32 bits, and every result is brought back into its range.
"""

from __future__ import annotations

from itertools import product

from ....core.dtypes import ELEMENT_TYPES, F32, F64, I32, I64, U32, U64, DType
from ....dialects.common.scalar import DROPPED_BITS, FUNCTIONS
from .cuda import CUDA
from .float8 import float8_helpers
from .hlsl_maths import MATHS
from .language import Language
from .shader_printer import ShaderPrinter

_NATIVE = {x.dtype: x.hlsl for x in ELEMENT_TYPES if x.hlsl}
_NARROW = {x.dtype: x.name for x in ELEMENT_TYPES if not x.hlsl}
_TYPES = _NATIVE | _NARROW

_LIBRARY = {name: f"{x.c_name}f" for name, x in FUNCTIONS.items() if x.c_name}
"""HLSL has no C library. Of its functions, there are only those that ``MATHS`` defines."""

_FUNCTIONS = {
    **{name: x for name, x in CUDA.functions.items() if name not in _LIBRARY},
    **{name: CUDA.functions[name] for name, c_name in _LIBRARY.items() if c_name in MATHS},
    **{name: {"f": f"{name}({{0}})"} for name in ("sqrt", "floor", "ceil", "round")},
    "math.and_or": {"u": "({0} & {1} | {2})"},
    "math.fma": {"f": "plus{f}(times{f}({0}, {1}), {2})"},
    "abs": {"if": "abs({0})", "u": "{0}"},
    "add": {**CUDA.functions["add"], "f": "plus{f}({0}, {1})"},
    "sub": {**CUDA.functions["sub"], "f": "minus{f}({0}, {1})"},
    "mul": {**CUDA.functions["mul"], "f": "times{f}({0}, {1})"},
    "div": {"f": "over{f}({0}, {1})", "iu": "quotient_{T}({0}, {1})"},
    "rem": {"f": "fmodf({0}, {1})", "iu": "modulo_{T}({0}, {1})"},
    "max": {"b": "({0} || {1})", "iu": "max({0}, {1})", "f": "larger_{T}({0}, {1})"},
    "min": {"b": "({0} && {1})", "iu": "min({0}, {1})", "f": "smaller_{T}({0}, {1})"},
    "floordiv": {"i": "floor_quotient_{T}({0}, {1})"},
    "mod": {"i": "floor_modulo_{T}({0}, {1})"},
}

_EXCHANGE = """
// HLSL promises neither the width of a wave nor the threads in it, so shuffles go through memory.
groupshared uint exchanged[2][{threads}];
static uint exchange_side = 0;

uint exchange(uint thread, uint word, uint mask) {{
  exchange_side ^= 1;
  exchanged[exchange_side][thread] = word;
  GroupMemoryBarrierWithGroupSync();
  return exchanged[exchange_side][thread ^ mask];
}}

uint2 exchange(uint thread, uint2 words, uint mask) {{
  const uint low = exchange(thread, words.x, mask);
  return uint2(low, exchange(thread, words.y, mask));
}}"""

_PROLOGUE = """\
const uint block = group.y * {row} + group.x;
  if (block >= blocks) return;
  opaque = blocks >> 31;"""

_SYNTAX = {
    "constants": "cbuffer Launch : register(b0)",
    "buffer": "RWByteAddressBuffer {name} : register(u{register});",
    "kernel": "[numthreads({threads}, 1, 1)]\n"
    "void {name}(uint3 group : SV_GroupID, uint thread : SV_GroupIndex)",
    "prologue": _PROLOGUE,
    "private": "{T} {name}[{size}];",
    "shared": "groupshared {T} {name}[{size}];",
    "from_words": "read_{T}({0})",
    "to_words": "words_of_{T}({0})",
    "multiply_add": "mad({0}, {1}, {2})",
    "exchange": _EXCHANGE,
    "simt.thread": "(int)thread",
    "simt.block": "(int)block",
    "simt.barrier": "GroupMemoryBarrierWithGroupSync()",
    "simt.shuffle": "exchange(thread, {0}, {mask})",
    "simt.report": "report_index(status, status_start, {0}, {1})",
}


def _function(name: str, result: str, parameters: str, value: str) -> dict[str, str]:
    return {name: f"{result} {name}({parameters}) {{ return {value}; }}"}


def _narrow_helpers(dtype: DType, name: str) -> dict[str, str]:
    spare, mask = 32 - 8 * dtype.itemsize, f"{256**dtype.itemsize - 1:#x}"
    held, inside = (
        ("int", f"x << {spare} >> {spare}") if dtype.kind == "i" else ("uint", f"x & {mask}")
    )
    return {
        name: f"typedef {held} {name};",
        **_function(f"wrap_{name}", name, f"{held} x", inside),
        **_function(f"read_{name}", name, "uint word", f"wrap_{name}(({held})word)"),
        **_function(f"words_of_{name}", "uint", f"{name} x", f"(uint)x & {mask}"),
    }


def _word_helpers(name: str, words: str, read: str, write: str) -> dict[str, str]:
    return _function(f"read_{name}", name, f"{words} words", read) | _function(
        f"words_of_{name}", words, f"{name} x", write
    )


def _integer_helpers(dtype: DType, name: str) -> dict[str, str]:
    """``%`` is undefined for negative operands, and ``/`` where it overflows."""
    pair, is_signed = f"{name} a, {name} b", dtype.kind == "i"
    quotient = "b == 0 ? 0 : " + "b == -1 ? -a : " * is_signed + "a / b"
    return {
        **_function(f"quotient_{name}", name, pair, quotient),
        **_function(f"modulo_{name}", name, pair, f"b == 0 ? 0 : a - quotient_{name}(a, b) * b"),
        **_function(f"floor_quotient_{name}", name, pair, "(a < 0 ? a - b + 1 : a) / b"),
        **_function(f"floor_modulo_{name}", name, pair, f"a - floor_quotient_{name}(a, b) * b"),
    }


def _float_helpers(name: str, suffix: str) -> dict[str, str]:
    """Each operand is hidden in its own way, or ``x - x`` would still be folded."""
    pair, helpers = f"{name} a, {name} b", {}
    for side, operator in (("left", "|"), ("right", "^")):
        hidden = f"read_{name}(words_of_{name}(x) {operator} opaque)"
        helpers |= _function(f"{side}_{name}", name, f"{name} x", hidden)
    for function, operator in (("plus", "+"), ("minus", "-"), ("times", "*"), ("over", "/")):
        exact = f"left_{name}(a) {operator} right_{name}(b)"
        helpers |= _function(function + suffix, name, pair, exact)
    helpers |= _function(f"larger_{name}", name, pair, "a < b || b != b ? b : a")
    return helpers | _function(f"smaller_{name}", name, pair, "b < a || b != b ? b : a")


def _saturation(target: str, source: str) -> dict[str, str]:
    inside = f"x <= ({source})low ? low : x >= ({source})high ? high : ({target})left_{source}(x)"
    parameters = f"{source} x, {target} low, {target} high"
    return _function(f"{source}_to_{target}", target, parameters, f"x != x ? 0 : {inside}")


def _helpers() -> dict[str, str]:
    helpers: dict[str, str] = {}
    for dtype, name in _NARROW.items():
        helpers |= _narrow_helpers(dtype, name)
    helpers |= _word_helpers("bool", "uint", "(words & 0xff) != 0", "x ? 1u : 0u")
    for name in ("int", "uint", "float"):
        helpers |= _word_helpers(name, "uint", f"as{name}(words)", "asuint(x)")
    for name in ("int64_t", "uint64_t"):
        joined = f"({name})((uint64_t)words.y << 32 | words.x)"
        helpers |= _word_helpers(name, "uint2", joined, "uint2((uint)x, (uint)(x >> 32))")
    for dtype, name in _TYPES.items():
        helpers |= _integer_helpers(dtype, name) if dtype.kind in "iu" else {}
    helpers |= _float_helpers("float", "f") | _float_helpers("double", "")
    for target, source in product((I32, U32, I64, U64), (F32, F64)):
        helpers |= _saturation(_TYPES[target], _TYPES[source])
    return helpers


_HELPERS = {
    "opaque": """\
// Zero, but no compiler knows that. Drivers reassociate float arithmetic and drop infinities and
// signed zeros, and not all respect `precise`, so operands are joined with this first.
static uint opaque;""",
    **_function("read_double", "double", "uint2 words", "asdouble(words.x, words.y)"),
    "words_of_double": """uint2 words_of_double(double x) {
  uint low, high;
  asuint(x, low, high);
  return uint2(low, high);
}""",
    **_helpers(),
    "load_bytes": """uint load_bytes(RWByteAddressBuffer buffer, uint address) {
  return buffer.Load(address & ~3u) >> 8 * (address & 3);
}""",
    "store_bytes": """\
// Other threads may be writing the rest of the word.
void store_bytes(RWByteAddressBuffer buffer, uint address, uint count, uint bits) {
  const uint shift = 8 * (address & 3), mask = (1u << 8 * count) - 1;
  uint before;
  buffer.InterlockedAnd(address & ~3u, ~(mask << shift), before);
  buffer.InterlockedOr(address & ~3u, bits << shift, before);
}""",
    "report_index": """\
void report_index(RWByteAddressBuffer status, uint start, int64_t index, int64_t extent) {
  uint before;
  status.InterlockedCompareExchange(start, 0, 1, before);
  if (before != 0) return;
  status.Store4(start + 8, uint4(words_of_int64_t(index), words_of_int64_t(extent)));
}""",
    **MATHS,
    **float8_helpers("", "uint", "asuint", "asfloat", "round"),
    "round_to_odd": f"""double round_to_odd(double x) {{
  const uint2 words = words_of_double(x);
  const uint dropped = {DROPPED_BITS:#x}u;
  return asdouble((words.x | ((words.x & dropped) + dropped)) & ~dropped, words.y);
}}""",
}

HLSL = Language(
    name="HLSL",
    types=_TYPES,
    suffixes={I32: "", U32: "u", I64: "ll", U64: "ull", F32: "f", F64: "L"},
    from_bits={
        F32: "asfloat({0})",
        F64: "read_double(words_of_uint64_t({0}))",
    },
    functions=_FUNCTIONS,
    casts={
        **CUDA.casts,
        "to_bool": "({0} != ({T})0)",
        "bits": "read_{T}(words_of_{S}({0}))",
        "saturating": "{S}_to_{T}({0}, {low}, {high})",
    },
    syntax=_SYNTAX,
    helpers=_HELPERS,
    static_shared_bytes=32 << 10,
    wraps={dtype: f"wrap_{name}({{0}})" for dtype, name in _NARROW.items() if dtype.kind in "iu"},
    float32_only=frozenset([*_LIBRARY, "rem"]),
    extent_type=U32,
    printer=ShaderPrinter,
)
