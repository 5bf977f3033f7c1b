// Conversions of 16-bit floats, for hosts whose compiler has no type for them.

#include <algorithm>
#include <cmath>

#include "services.h"

namespace simulator {
namespace {

// Rounds to the nearest, and ties to even.
u16 narrow(double value, int fraction_bits, int bias) {
  if (std::isnan(value)) return 0x7fff;
  unsigned sign = std::signbit(value) ? 0x8000 : 0, infinity = (2 * bias + 1) << fraction_bits;
  if (std::isinf(value)) return sign | infinity;
  int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  auto units = unsigned(std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent)));
  // The leading one of `units` carries into the exponent's field.
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + units, infinity);
}

}  // namespace

u16 to_f16(double value) { return narrow(value, 10, 15); }

u16 to_bf16(double value) { return narrow(value, 7, 127); }

float from_f16(u16 bits) {
  unsigned sign = unsigned(bits & 0x8000) << 16, shifted = unsigned(bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) return bit_cast<float>(sign | 0x7f800000 | shifted);
  return bit_cast<float>(sign | shifted) * 0x1p112f;
}

}  // namespace simulator
