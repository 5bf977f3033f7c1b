"""The float32 functions that HLSL lacks, or defines too loosely. They follow C's, by C's names."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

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


def _pieces_of_pi() -> list[float]:
    """The first three have 8 bits, so that their multiples are exact for 2**16 turns."""
    pieces: list[float] = []
    for scale in (2**6, 2**14, 2**22):
        pieces.append(math.floor((math.pi - sum(pieces)) * scale) / scale)
    return [*pieces, float(np.float32(math.pi - sum(pieces)))]


_STEPS = "".join(f"  distance = minusf(distance, turns * {x}f);\n" for x in _pieces_of_pi())

MATHS = {
    "bounded": """float bounded(float x, float limit) {
  return x < -limit ? -limit : x > limit ? limit : x;
}""",
    "with_sign": """float with_sign(float magnitude, float x) {
  return asfloat(asuint(magnitude) | (asuint(x) & 0x80000000u));
}""",
    "is_odd": "bool is_odd(float x) { return x - 2 * floor(x * 0.5f) == 1; }",
    "expf": f"float expf(float x) {{ return exp2(timesf(x, {math.log2(math.e)}f)); }}",
    "logf": f"float logf(float x) {{ return timesf(log2(left_float(x)), {math.log(2)}f); }}",
    "tanhf": _saturating("tanhf", TANH),
    "erff": _saturating("erff", ERF),
    "sine_after": f"""float sine_after(float turns, float x) {{
  float distance = x;
{_STEPS}\
  const float r = abs(x) > 3.4e38f ? asfloat(0x7fc00000u) : bounded(distance, 1.6f), s = r * r;
  return r * ({_polynomial("s", SINE)});
}}""",
    "sinf": f"""float sinf(float x) {{
  const float turns = floor(x * {1 / math.pi}f + 0.5f), y = sine_after(turns, x);
  return x == 0 ? x : is_odd(turns) ? -y : y;
}}""",
    "cosf": f"""float cosf(float x) {{
  const float turns = floor(x * {1 / math.pi}f), y = sine_after(turns + 0.5f, x);
  return is_odd(turns) ? y : -y;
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
    const float power = x == 0 || isinf(x) ? ((x == 0) == (y < 0) ? 200 : -200) : y * log2(abs(x));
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
