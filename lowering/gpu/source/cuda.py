"""CUDA C. It needs no header, so NVRTC starts at once."""

from __future__ import annotations

from ....core.dtypes import ELEMENT_TYPES, F32, F64, I32, I64, U32, U64, storage_type
from ....dialects.common.scalar import DROPPED_BITS, FUNCTIONS, ScalarFunction
from ....dialects.simd.ops import LIBRARY
from .float8 import float8_helpers
from .language import Language

_TYPES = {x.dtype: x.cuda or x.name for x in ELEMENT_TYPES}


def _arithmetic(operator: str) -> dict[str, str]:
    """Signed overflow is undefined in C, so integers wrap as unsigned ones."""
    return {
        "f": f"({{0}} {operator} {{1}})",
        "iu": f"({{T}})(({{U}}){{0}} {operator} ({{U}}){{1}})",
    }


def _library_call(function: ScalarFunction) -> dict[str, str]:
    operands = ", ".join(f"{{{n}}}" for n in range(function.arity))
    return {"f": f"{function.c_name}{{f}}({operands})"}


_MORE_MATH = {
    **{name: {"f": f"{name}{{f}}({{0}})"} for name in (*LIBRARY.values(), "trunc")},
    **{name: {"f": f"{name}{{f}}({{0}}, {{1}})"} for name in ("atan2", "copysign", "fmod", "pow")},
    "fma": {"f": "fma{f}({0}, {1}, {2})"},
    "fmax": {"f": "fmax{f}({0}, {1})"},
    "approximate_exp2": {"f": "approximate_exp2({0})"},
    "and_or": {"u": "and_or({0}, {1}, {2})"},
    "count_ones": {"u": "({T})__popcll({0})"},
    "leading_zeros": {"u": "({T})(__clzll({0}) - 64 + {bits})"},
    "mul_high": {
        "u": "({T})({bits} == 64 ? __umul64hi({0}, {1}) : 1ull * {0} * {1} >> {bits} % 64)"
    },
    "integer_power": {"i": "integer_power<{T}>({0}, {1})"},
}
"""For ``simt.math``. The prefix keeps C's ``round`` apart from that of ``nn``."""

_FUNCTIONS = {
    **{f"math.{name}": templates for name, templates in _MORE_MATH.items()},
    **{name: _library_call(x) for name, x in FUNCTIONS.items() if x.c_name},
    "neg": {"f": "(-{0})", "iu": "({T})(0 - ({U}){0})"},
    "abs": {"f": "fabs{f}({0})", "i": "magnitude({0})", "u": "{0}"},
    "not": {"b": "(!{0})", "iu": "({T})~{0}"},
    "add": _arithmetic("+"),
    "sub": _arithmetic("-"),
    "mul": _arithmetic("*"),
    "div": {"f": "({0} / {1})", "iu": "quotient<{T}>({0}, {1})"},
    "rem": {"f": "fmod{f}({0}, {1})", "iu": "modulo<{T}>({0}, {1})"},
    "max": {"biuf": "larger<{T}>({0}, {1})"},
    "min": {"biuf": "smaller<{T}>({0}, {1})"},
    "and": {"b": "({0} && {1})", "iu": "({T})({0} & {1})"},
    "or": {"b": "({0} || {1})", "iu": "({T})({0} | {1})"},
    "xor": {"b": "({0} != {1})", "iu": "({T})({0} ^ {1})"},
    "shl": {"iu": "({T})(({U}){1} < {bits} ? ({U}){0} << {1} : 0)"},
    "shr": {
        "i": "({T})({0} >> (({U}){1} < {bits} ? {1} : {bits} - 1))",
        "u": "({T})({1} < {bits} ? {0} >> {1} : 0)",
    },
    "eq": {"biuf": "({0} == {1})"},
    "lt": {"iuf": "({0} < {1})"},
    "le": {"iuf": "({0} <= {1})"},
    "select": {"biuf": "({0} ? {1} : {2})"},
    "floordiv": {"i": "floor_quotient<{T}>({0}, {1})"},
    "mod": {"i": "floor_modulo<{T}>({0}, {1})"},
}

_CASTS = {
    "plain": "({T}){0}",
    "to_bool": "(bool){0}",
    "bits": "same_bits<{T}, {S}>({0})",
    "saturating": "saturate<{T}>({0}, {low}, {high})",
    "widening": "from_{T}({0})",
    "narrowing": "to_{T}({0})",
}

_SYNTAX = {
    "kernel": 'extern "C" __global__ void __launch_bounds__({threads}) {name}({parameters})',
    "input": "const {T}*{apart} {name}",
    "output": "{T}*{apart} {name}",
    "apart": " __restrict__",
    "status": "long long* status",
    "private": "{T} {name}[{size}];",
    "shared": "__shared__ __align__(16) {T} {name}[{size}];",
    "arena": "extern __shared__ __align__(16) unsigned char arena[];",
    "in_arena": "{T}* const {name} = ({T}*)(arena + {offset});",
    "pointer": "Pointer<{T}>",
    "failure": "report_failure(status, {0}, {1}, {2});",
    "unroll": "#pragma unroll {count}",
    "pack": "Pack<{T}, {count}>",
    "packed": "{0}.at[{1}]",
    "load_pack": "*(const {P}*)&{array}[{offset}]",
    "store_pack": "store_pack(&{array}[{offset}], {P}{{{{{values}}}}});",
    "simt.thread": "(int)threadIdx.x",
    "simt.block": "(int)blockIdx.x",
    "simt.barrier": "__syncthreads()",
    "simt.shuffle": "({T})__shfl_xor_sync(0xffffffffu, {0}, {mask})",
    "simt.copy_async": "copy_async_{bytes}(&{0}[{1}], &{2}[{3}], {4})",
    "simt.commit": "commit_copies()",
    "simt.wait": "wait_for_copies<{pending}>()",
    "simt.load_matrices": "load_matrix_{layout}(&{0}[{1}])",
    "simt.mma": "mma_{element}({operands})",
    "simt.pack": "pack_{element}({0}, {1})",
    "simt.report": "report_index(status, {0}, {1})",
    "simt.has_failed": "(status[0] != 0)",
    "simt.exit": "return",
    "simt.pointer": "({T}){0}",
}

DEVICE = "__device__ __forceinline__"

BF16_BY_BITS = """\
  const unsigned bits = __float_as_uint(x);
  return (x != x ? bits | 0x400000u : bits + (bits >> 16 & 1) + 0x7fffu) >> 16;"""


def _copy_async(size: int) -> str:
    # Only a whole 16 bytes can bypass the first-level cache.
    return f"""{DEVICE} void copy_async_{size}(void* to, const void* from, bool is_inside) {{
  asm volatile("cp.async.{"cg" if size == 16 else "ca"}.shared.global [%0], [%1], {size}, %2;"
               :: "r"(shared_address(to)), "l"(from), "r"(is_inside ? {size} : 0) : "memory");
}}"""


def _load_matrices(layout: str, modifier: str) -> str:
    return f"""{DEVICE} Pack<unsigned, 4> load_matrix_{layout}(const void* row) {{
  Pack<unsigned, 4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4{modifier}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
               : "=r"(m.at[0]), "=r"(m.at[1]), "=r"(m.at[2]), "=r"(m.at[3])
               : "r"(shared_address(row)) : "memory");
  return m;
}}"""


_LOAD_WIDE_MATRICES = f"""
{DEVICE} Pack<float, 4> load_matrix_rows(const float* row) {{
  const Pack<unsigned, 4> m = load_matrix_rows((const void*)row);
  return {{{{__uint_as_float(m.at[0]), __uint_as_float(m.at[1]),
           __uint_as_float(m.at[2]), __uint_as_float(m.at[3])}}}};
}}"""


def _mma(element: str, depth: int, fragment: str, bits: str) -> str:
    names = ("a0", "a1", "a2", "a3", "b0", "b1")
    return f"""{DEVICE} Pack<float, 4> mma_{element}(
    {", ".join(f"{fragment} {name}" for name in names)},
    float c0, float c1, float c2, float c3) {{
  asm volatile("mma.sync.aligned.m16n8k{depth}.row.col.f32.{element}.{element}.f32 \
{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
               : {", ".join(f'"r"({bits.format(name)})' for name in names)});
  return {{{{c0, c1, c2, c3}}}};
}}"""


def _pack(element: str) -> str:
    return f"""{DEVICE} unsigned pack_{element}(float first, float second) {{
  unsigned both;
  asm("cvt.rn.{element}x2.f32 %0, %1, %2;" : "=r"(both) : "f"(second), "f"(first));
  return both;
}}"""


_HELPERS = {
    **{
        x.name: f"typedef {_TYPES[storage_type(x.dtype)]} {x.name};"
        for x in ELEMENT_TYPES
        if x.format
    },
    "Pack": "template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };",
    "Pointer": "template <class T> using Pointer = T*;",
    "integer_power": f"""template <class T> {DEVICE} T integer_power(T x, T n) {{
  if (n < 0) return x == 1 || x == -1 ? (n & 1 ? x : 1) : 0;
  unsigned long long power = 1;
  for (unsigned long long square = x; n; n >>= 1, square *= square) power *= n & 1 ? square : 1;
  return (T)power;
}}""",
    "same_bits": f"""template <class T, class S> {DEVICE} T same_bits(S x) {{
  union {{ S from; T to; }} both = {{x}};
  return both.to;
}}""",
    "store_pack": f"""template <class P> {DEVICE} void store_pack(void* to, const P& values) {{
  *(P*)to = values;
}}""",
    "from_f16": f"""{DEVICE} float from_f16(f16 x) {{
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}}""",
    "to_f16": f"""{DEVICE} f16 to_f16(float x) {{
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
}}""",
    "from_bf16": f"""{DEVICE} float from_bf16(bf16 x) {{
  return __uint_as_float((unsigned)x << 16);
}}""",
    "to_bf16": f"""{DEVICE} bf16 to_bf16(float x) {{
#if __CUDA_ARCH__ >= 800
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
#else
{BF16_BY_BITS}
#endif
}}""",
    **float8_helpers(f"{DEVICE} ", "unsigned", "__float_as_uint", "__uint_as_float", "rintf"),
    "round_to_odd": f"""{DEVICE} double round_to_odd(double x) {{
  const long long bits = __double_as_longlong(x), dropped = {DROPPED_BITS:#x};
  return __longlong_as_double((bits | ((bits & dropped) + dropped)) & ~dropped);
}}""",
    "to_tf32": f"""{DEVICE} unsigned to_tf32(float x) {{
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}}""",
    "approximate_exp2": f"""{DEVICE} float approximate_exp2(float x) {{
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}}""",
    **{f"pack_{element}": _pack(element) for element in ("f16", "bf16")},
    # Left to itself, ptxas spends a second instruction if both masks are constants.
    "and_or": f"""{DEVICE} unsigned and_or(unsigned x, unsigned kept, unsigned set) {{
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(x) : "r"(x), "r"(kept), "r"(set));
  return x;
}}""",
    "saturate": f"""template <class T, class F> {DEVICE} T saturate(F x, T low, T high) {{
  return x != x ? 0 : x <= (F)low ? low : x >= (F)high ? high : (T)x;
}}""",
    "larger": f"""template <class T> {DEVICE} T larger(T a, T b) {{
  return a < b || b != b ? b : a;
}}""",
    "smaller": f"""template <class T> {DEVICE} T smaller(T a, T b) {{
  return b < a || b != b ? b : a;
}}""",
    "magnitude": f"""template <class T> {DEVICE} T magnitude(T x) {{
  return x < 0 ? (T)(0ull - x) : x;
}}""",
    "quotient": f"""template <class T> {DEVICE} T quotient(T a, T b) {{
  return b == 0 ? 0 : b < 1 && b == (T)-1 ? (T)(0ull - a) : (T)(a / b);
}}""",
    "modulo": f"""template <class T> {DEVICE} T modulo(T a, T b) {{
  return b == 0 || (b < 1 && b == (T)-1) ? 0 : (T)(a % b);
}}""",
    "floor_quotient": f"""template <class T> {DEVICE} T floor_quotient(T a, T b) {{
  return (a < 0 ? a - b + 1 : a) / b;
}}""",
    "floor_modulo": f"""template <class T> {DEVICE} T floor_modulo(T a, T b) {{
  return a - floor_quotient(a, b) * b;
}}""",
    "report_index": f"""{DEVICE} void report_index(
    long long* status, long long index, long long extent) {{
  if (atomicCAS((unsigned long long*)status, 0ull, 1ull) == 0) {{
    status[1] = index;
    status[2] = extent;
  }}
}}""",
    "report_failure": f"""{DEVICE} void report_failure(
    long long* status, long long code, long long first, long long second) {{
  if (atomicCAS((unsigned long long*)status, 0ull, (unsigned long long)code) == 0) {{
    status[1] = first;
    status[2] = second;
  }}
}}""",
    "shared_address": f"""{DEVICE} unsigned shared_address(const void* pointer) {{
  return (unsigned)__cvta_generic_to_shared(pointer);
}}""",
    **{f"copy_async_{size}": _copy_async(size) for size in (4, 8, 16)},
    "commit_copies": f"""{DEVICE} void commit_copies() {{
  asm volatile("cp.async.commit_group;" ::: "memory");
}}""",
    "wait_for_copies": f"""template <int Pending> {DEVICE} void wait_for_copies() {{
  asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory");
}}""",
    "load_matrix_rows": _load_matrices("rows", "") + _LOAD_WIDE_MATRICES,
    "load_matrix_columns": _load_matrices("columns", ".trans"),
    "mma_f16": _mma("f16", 16, "unsigned", "{}"),
    "mma_bf16": _mma("bf16", 16, "unsigned", "{}"),
    "mma_tf32": _mma("tf32", 8, "float", "to_tf32({})"),
}

CUDA = Language(
    name="CUDA",
    types=_TYPES,
    suffixes={I32: "", U32: "u", I64: "ll", U64: "ull", F32: "f", F64: ""},
    from_bits={
        F32: "__uint_as_float({0})",
        F64: "__longlong_as_double({0})",
    },
    functions=_FUNCTIONS,
    casts=_CASTS,
    syntax=_SYNTAX,
    helpers=_HELPERS,
    static_shared_bytes=48 << 10,
)
