"""HIP: CUDA C without NVIDIA's instructions, and with warps of any width."""

from __future__ import annotations

from dataclasses import replace

from .cuda import BF16_BY_BITS, CUDA, DEVICE

_NVIDIA_ONLY = (
    *("simt.copy_async", "simt.commit", "simt.wait"),
    *("simt.load_matrices", "simt.mma", "simt.pack"),
)

_SYNTAX = {name: text for name, text in CUDA.syntax.items() if name not in _NVIDIA_ONLY} | {
    "simt.shuffle": "({T})__shfl_xor({0}, {mask})",
}

_HELPERS = {
    **CUDA.helpers,
    "from_f16": f"""{DEVICE} float from_f16(f16 x) {{
  return (float)__builtin_bit_cast(_Float16, x);
}}""",
    "to_f16": f"""{DEVICE} f16 to_f16(float x) {{
  return __builtin_bit_cast(f16, (_Float16)x);
}}""",
    "approximate_exp2": f"{DEVICE} float approximate_exp2(float x) {{ return exp2f(x); }}",
    "and_or": f"""{DEVICE} unsigned and_or(unsigned x, unsigned kept, unsigned set) {{
  return (x & kept) | set;
}}""",
    "to_bf16": f"{DEVICE} bf16 to_bf16(float x) {{\n{BF16_BY_BITS}\n}}",
}

HIP = replace(
    CUDA,
    name="HIP",
    syntax=_SYNTAX,
    helpers=_HELPERS,
    static_shared_bytes=64 << 10,
    preamble="""\
#if defined(__HIP__) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif
#pragma clang fp contract(off)
""",
)
