// The PTX instructions that inline assembly may use. translate.py calls each by its opcode, with
// underscores for dots and without the modifiers that mean nothing here.
#pragma once

#include "builtins.h"

namespace ptx {

using namespace simulator;

template <class T> BUILTIN void cvt_f32_f16(float& d, T a) { d = from_f16(a); }
template <class T> BUILTIN void cvt_f32_bf16(float& d, T a) { d = from_bf16(a); }
template <class T> BUILTIN void cvt_rn_f16_f32(T& d, float a) { d = to_f16(a); }
template <class T> BUILTIN void cvt_rn_f16_f64(T& d, double a) { d = to_f16(a); }
template <class T> BUILTIN void cvt_rn_bf16_f32(T& d, float a) { d = to_bf16(a); }
template <class T> BUILTIN void cvt_rn_f16x2_f32(T& d, float high, float low) {
  d = unsigned(to_f16(high)) << 16 | to_f16(low);
}
template <class T> BUILTIN void cvt_rn_bf16x2_f32(T& d, float high, float low) {
  d = unsigned(to_bf16(high)) << 16 | to_bf16(low);
}
template <class T> BUILTIN void cvt_rna_tf32_f32(T& d, float a) {
  d = bit_cast<T>(isnan(a) ? 0x7fffe000 : (bit_cast<unsigned>(a) + 0x1000) & 0xffffe000);
}

BUILTIN void lop3_b32(unsigned& d, unsigned a, unsigned b, unsigned c, int table) {
  d = 0;
  for (int row = 0; row < 8; ++row)
    if (table >> row & 1) d |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
}
BUILTIN void ex2_approx_f32(float& d, float a) { d = exp2f(a); }
BUILTIN void lg2_approx_f32(float& d, float a) { d = log2f(a); }
BUILTIN void rcp_approx_f32(float& d, float a) { d = 1 / a; }
BUILTIN void rsqrt_approx_f32(float& d, float a) { d = rsqrtf(a); }
BUILTIN void tanh_approx_f32(float& d, float a) { d = tanhf(a); }

// -0 is less than +0.
BUILTIN void max_NaN_f32(float& d, float a, float b) {
  d = a != a || b != b ? a + b : a > b || (a == b && signbit(b)) ? a : b;
}
BUILTIN void min_NaN_f32(float& d, float a, float b) {
  d = a != a || b != b ? a + b : a < b || (a == b && signbit(a)) ? a : b;
}

template <class Pointer>
BUILTIN void cp_async_shared_global(unsigned to, Pointer from, int bytes, int source_bytes = -1) {
  copy_async(to, (const void*)from, bytes, source_bytes < 0 ? bytes : source_bytes);
}
BUILTIN void cp_async_commit_group() { commit_copies(); }
BUILTIN void cp_async_wait_group(int groups_left) { wait_for_copies(groups_left); }
BUILTIN void cp_async_wait_all() {
  commit_copies();
  wait_for_copies(0);
}

template <class... T> BUILTIN void load_fragments(bool transposed, unsigned address, T&... d) {
  unsigned fragments[sizeof...(T)], n = 0;
  load_matrices(fragments, sizeof...(T), transposed, address);
  ((d = bit_cast<T>(fragments[n++])), ...);
}
#define LDMATRIX(modifier, transposed)                                                         \
  template <class T> BUILTIN void ldmatrix_m8n8_x1##modifier##_shared_b16(T& a, unsigned at) { \
    load_fragments(transposed, at, a);                                                         \
  }                                                                                            \
  template <class T>                                                                           \
  BUILTIN void ldmatrix_m8n8_x2##modifier##_shared_b16(T& a, T& b, unsigned at) {              \
    load_fragments(transposed, at, a, b);                                                      \
  }                                                                                            \
  template <class T>                                                                           \
  BUILTIN void ldmatrix_m8n8_x4##modifier##_shared_b16(T& a, T& b, T& c, T& d, unsigned at) {  \
    load_fragments(transposed, at, a, b, c, d);                                                \
  }
LDMATRIX(, false)
LDMATRIX(_trans, true)
#undef LDMATRIX

#define MMA(shape, type)                                                                      \
  BUILTIN void mma_##shape##_row_col_f32_##type##_##type##_f32(                               \
      float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1, unsigned a2,      \
      unsigned a3, unsigned b0, unsigned b1, float c0, float c1, float c2, float c3) {        \
    unsigned a[] = {a0, a1, a2, a3}, b[] = {b0, b1};                                          \
    float sums[] = {c0, c1, c2, c3};                                                          \
    multiply_matrices(Element::type, sums, a, b);                                             \
    d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];                                   \
  }
MMA(m16n8k16, f16)
MMA(m16n8k16, bf16)
MMA(m16n8k8, tf32)
#undef MMA

}  // namespace ptx
