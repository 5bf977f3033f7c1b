"""Conversions of 8-bit floats, as ``lowering.cpu.loops.float8`` makes them."""

from __future__ import annotations

from ....core.dtypes import ELEMENT_TYPES, is_float8


def float8_helpers(head: str, word: str, as_word: str, as_float: str, rint: str) -> dict[str, str]:
    """Given how a language begins a function, and its names for a 32-bit type and three calls."""
    helpers = {}
    for x in ELEMENT_TYPES:
        if x.format is None or not is_float8(x.dtype):
            continue
        shift, unit, step = x.format.shift, 1 << x.format.mantissa_bits, x.format.smallest_subnormal
        rebias, overflow = f"{x.format.rebias:#x}u", f"{x.format.overflow:#x}u"
        helpers[f"from_{x.name}"] = f"""{head}float from_{x.name}({x.name} x) {{
  const {word} bits = x & 0x7fu, placed = bits << {shift};
  const {word} normal = bits < {overflow} ? placed + {rebias} : placed | 0x7f800000u;
  const {word} magnitude = bits < {unit}u ? {as_word}((float)bits * {step}f) : normal;
  return {as_float}(magnitude | (x & 0x80u) << 24);
}}"""
        helpers[f"to_{x.name}"] = f"""{head}{x.name} to_{x.name}(float x) {{
  const {word} bits = {as_word}(x) & 0x7fffffffu, payload = bits >> {shift} & {unit - 1}u;
  {word} y = (bits - {rebias} + {(1 << shift - 1) - 1:#x}u + (bits >> {shift} & 1u)) >> {shift};
  if (y > {overflow}) y = {overflow};
  if (bits < {rebias} + 0x800000u) y = ({word}){rint}({as_float}(bits) * {1 / step}f);
  if (bits > 0x7f800000u) y = {overflow} | (payload == 0 ? 1u : payload);
  return y | ({as_word}(x) >> 24 & 0x80u);
}}"""
    return helpers
