/* The element types of tensors, and their values as numbers. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
  @constants@,
  TYPES
} Type;

static const struct {
  const char *name;
  int bytes;
  uint64_t one; /* The bits of the number 1. */
} types[TYPES] = {
    @rows@,
};

static inline Type type_named(const char *name) {
  int type = 0;
  while (strcmp(types[type].name, name) != 0) type++;
  return (Type)type;
}

/* Without infinities, the top exponent holds numbers too, and only all ones is NaN. */
static inline double from_float_bits(int bits, int exponent_bits, int mantissa_bits,
                                     bool has_infinity) {
  const int top = (1 << exponent_bits) - 1, bias = top / 2, unit = 1 << mantissa_bits;
  const int exponent = bits >> mantissa_bits & top, fraction = bits & (unit - 1);
  double size = exponent ? ldexp(fraction + unit, exponent - bias - mantissa_bits)
                         : ldexp(fraction, 1 - bias - mantissa_bits);
  if (exponent == top && (has_infinity || fraction == unit - 1)) size = fraction ? NAN : INFINITY;
  return bits >> (exponent_bits + mantissa_bits) ? -size : size;
}

static inline double element_at(const void *data, Type type, int64_t n) {
  switch (type) {
    @cases@
    default: return NAN;
  }
}
