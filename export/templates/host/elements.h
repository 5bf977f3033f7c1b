/* The element types of tensors, and their values as numbers. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

typedef enum {
  BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64,
  FLOAT16, BFLOAT16, FLOAT32, FLOAT64, TYPES
} Type;

static const struct {
  const char *name;
  int bytes;
  uint64_t one; /* The bits of the number 1. */
} types[TYPES] = {
    {"bool", 1, 1},         {"int8", 1, 1},          {"int16", 2, 1},
    {"int32", 4, 1},        {"int64", 8, 1},         {"uint8", 1, 1},
    {"uint16", 2, 1},       {"uint32", 4, 1},        {"uint64", 8, 1},
    {"float16", 2, 0x3c00}, {"bfloat16", 2, 0x3f80}, {"float32", 4, 0x3f800000},
    {"float64", 8, 0x3ff0000000000000},
};

static inline Type type_named(const char *name) {
  int type = 0;
  while (strcmp(types[type].name, name) != 0) type++;
  return (Type)type;
}

static inline double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? ldexp(fraction, -24)
                                      : ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}

static inline double from_bfloat16(uint16_t bits) {
  const uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

static inline double element_at(const void *data, Type type, int64_t n) {
  switch (type) {
    case INT8: return ((const int8_t *)data)[n];
    case INT16: return ((const int16_t *)data)[n];
    case INT32: return ((const int32_t *)data)[n];
    case INT64: return (double)((const int64_t *)data)[n];
    case UINT16: return ((const uint16_t *)data)[n];
    case UINT32: return ((const uint32_t *)data)[n];
    case UINT64: return (double)((const uint64_t *)data)[n];
    case FLOAT16: return from_float16(((const uint16_t *)data)[n]);
    case BFLOAT16: return from_bfloat16(((const uint16_t *)data)[n]);
    case FLOAT32: return ((const float *)data)[n];
    case FLOAT64: return ((const double *)data)[n];
    default: return ((const uint8_t *)data)[n];
  }
}
