"""The float32 functions that HLSL lacks, or defines too loosely. They follow C's, by C's names."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....passes.simd.approximations import ERF, SINE, TANH, Saturating


def _polynomial(x: str, coefficients: Sequence[float]) -> str:
    first, *rest = coefficients
    return f"{float(first)}f" + (f" + {x} * ({_polynomial(x, rest)})" if rest else "")


def _saturating(name: str, function: Saturating) -> str:
    return f"""float {name}(float x) {{
  x = bounded(x, {function.limit}f);
  const float s = x * x;
  const float above = {_polynomial("s", function.above)};
  const float below = {_polynomial("s", function.below)};
  return bounded(x * above / below, 1.0f);
}}"""


def _bits_of_one_over_pi() -> str:
    """As words, after one of zeros. Machin's formula gives pi."""
    unit = 1 << 256

    def arc_cotangent(x: int) -> int:
        return sum((-1) ** n * (unit // x ** (2 * n + 1) // (2 * n + 1)) for n in range(64))

    bits = (unit << 224) // (16 * arc_cotangent(5) - 4 * arc_cotangent(239))
    return ", ".join(f"{bits >> 32 * n & 0xFFFFFFFF:#x}u" for n in reversed(range(8)))


MATHS = {
    "bounded": """float bounded(float x, float limit) {
  return x < -limit ? -limit : x > limit ? limit : x;
}""",
    "with_sign": """float with_sign(float magnitude, float x) {
  return asfloat(asuint(magnitude) | (asuint(x) & 0x80000000u));
}""",
    "is_odd": "bool is_odd(float x) { return x - 2 * floor(x * 0.5f) == 1; }",
    "expf": f"float expf(float x) {{ return exp2(timesf(x, {math.log2(math.e)}f)); }}",
    "log2f": f"""// From 0.5 to 2, drivers promise only an absolute error. This series does better.
float log2f(float x) {{
  const float ratio = (x - 1) / (x + 1), s = ratio * ratio;
  const float series = ratio * ({_polynomial("s", [2 / n / math.log(2) for n in range(1, 16, 2)])});
  return x >= 0.5f && x <= 2 ? series : log2(x);
}}""",
    "logf": f"float logf(float x) {{ return timesf(log2f(left_float(x)), {math.log(2)}f); }}",
    "tanhf": _saturating("tanhf", TANH),
    "erff": _saturating("erff", ERF),
    "high_product": """uint high_product(uint x, uint y) {
  const uint lower = (x & 0xffff) * (y >> 16) + ((x & 0xffff) * (y & 0xffff) >> 16);
  const uint middle = (x >> 16) * (y & 0xffff) + (lower & 0xffff);
  return (x >> 16) * (y >> 16) + (lower >> 16) + (middle >> 16);
}""",
    "bits_over_pi": f"""\
// 2^power / pi, modulo 2^32.
uint bits_over_pi(uint power) {{
  const uint words[8] = {{{_bits_of_one_over_pi()}}};
  return words[power >> 5] << (power & 31) | words[(power >> 5) + 1] >> 1 >> (~power & 31);
}}""",
    "half_turns": """\
// Payne and Hanek's reduction: |x| / pi modulo 2, in units of 2^-63, for |x| of 1 or more.
uint2 half_turns(float x) {
  const uint mantissa = (asuint(x) & 0x7fffffu) | 0x800000u;
  const uint power = max(asuint(x) >> 23 & 0xff, 127u) - 119, middle = bits_over_pi(power + 32);
  const uint low = mantissa * middle + high_product(mantissa, bits_over_pi(power + 64));
  const uint high = mantissa * bits_over_pi(power) + high_product(mantissa, middle);
  return uint2(low, high + (low < mantissa * middle ? 1u : 0u));
}""",
    "small_sine": f"""float small_sine(float r) {{
  const float s = r * r;
  return r * ({_polynomial("s", SINE)});
}}""",
    "sine_after": f"""float sine_after(uint phase, float x) {{
  const uint2 turns = half_turns(x);
  const uint angle = turns.y + phase + (turns.x >> 31);
  const float rest = (float)((int)(angle << 1) >> 1) + (float)(int)turns.x * {2.0**-32}f;
  const float y = small_sine(timesf(rest, {math.pi / 2**31}f));
  const bool is_opposite = (angle + 0x40000000u) >> 31 != 0;
  return (asuint(x) & 0x7f800000u) == 0x7f800000u ? asfloat(0x7fc00000u) : is_opposite ? -y : y;
}}""",
    "sinf": """float sinf(float x) {
  const float y = abs(x) < 1 ? small_sine(abs(x)) : sine_after(0, x);
  return asfloat(asuint(y) ^ (asuint(x) & 0x80000000u));
}""",
    "cosf": f"""float cosf(float x) {{
  return abs(x) < 1 ? small_sine({math.pi / 2}f - abs(x)) : sine_after(0x40000000u, x);
}}""",
    "powf": """float powf(float x, float y) {
  if (y == 0 || x == 1 || (x == -1 && isinf(y))) return 1;
  if (x != x || y != y || (x < 0 && !isinf(x) && floor(y) != y)) return asfloat(0x7fc00000u);
  float magnitude = 1;
  if (floor(y) == y && abs(y) <= 64) {  // Repeated squaring keeps whole results exact.
    float square = y < 0 ? 1 / abs(x) : abs(x);
    for (uint n = (uint)abs(y); n != 0; n >>= 1, square *= square)
      if ((n & 1) != 0) magnitude *= square;
  } else {
    const float power = x == 0 || isinf(x) ? ((x == 0) == (y < 0) ? 200 : -200) : y * log2f(abs(x));
    magnitude = power >= 128 ? asfloat(0x7f800000u) : exp2(power);
  }
  return is_odd(y) ? with_sign(magnitude, x) : magnitude;
}""",
    "fmodf": """float fmodf(float x, float y) {
  if (x != x || y != y || isinf(x) || (asuint(y) & 0x7f800000u) == 0) return asfloat(0x7fc00000u);
  float rest = abs(x);
  while (rest >= abs(y)) {  // Each subtraction is exact, and at least halves the rest.
    const float multiple = asfloat((asuint(rest) & 0x7f800000u) | (asuint(y) & 0x7fffffu));
    rest -= multiple > rest ? multiple * 0.5f : multiple;
  }
  return with_sign(rest, x);
}""",
    "from_f16": """float from_f16(f16 x) {
  const uint bits = x & 0x7fff, bias = bits >= 0x7c00 ? 0x70000000u : 0x38000000u;
  const float magnitude = bits < 0x400 ? bits / 16777216.0f : asfloat((bits << 13) + bias);
  return with_sign(magnitude, asfloat(x << 16));
}""",
    "to_f16": """\
// f32tof16 may round towards zero.
f16 to_f16(float x) {
  const uint bits = asuint(x) & 0x7fffffffu;
  const uint normal = min((bits - 0x38000000u + 0xfff + (bits >> 13 & 1)) >> 13, 0x7c00u);
  const uint finite = bits < 0x38800000u ? (uint)round(abs(x) * 16777216.0f) : normal;
  return (asuint(x) >> 16 & 0x8000) | (bits > 0x7f800000u ? 0x7e00 : finite);
}""",
    "from_bf16": "float from_bf16(bf16 x) { return asfloat(x << 16); }",
    "to_bf16": """bf16 to_bf16(float x) {
  const uint bits = asuint(x);
  return (x != x ? bits | 0x400000u : bits + (bits >> 16 & 1) + 0x7fffu) >> 16;
}""",
}
