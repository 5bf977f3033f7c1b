// The CUDA C and HIP that kernels may use. It includes no system header, which would triple compile time.
#pragma once

#include "services.h"

// Flattening turns a struct that a function takes or returns into loads and stores that are seen.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define BUILTIN __attribute__((always_inline)) inline
#define UNCHECKED __attribute__((noinline, no_sanitize("thread")))

using simulator::size_t;
using dim3 = simulator::Dim;
extern "C" const dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" const int warpSize;

#define VECTORS(name, T)                                              \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  BUILTIN name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  BUILTIN name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char) VECTORS(uchar, unsigned char)
VECTORS(short, short) VECTORS(ushort, unsigned short)
VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)
#undef VECTORS

// Memory

template <class T> BUILTIN T __ldg(const T* address) { return *address; }
BUILTIN void __threadfence() {}
BUILTIN void __threadfence_block() {}
BUILTIN size_t __cvta_generic_to_shared(const void* address) {
  return static_cast<const char*>(address) - simulator::shared_window;
}

#define ATOMIC(name, parameters, result)                                   \
  template <class T> UNCHECKED T name(T* address, parameters) {            \
    simulator::check_atomic(address, sizeof(T));                           \
    T old = *address;                                                      \
    *address = result;                                                     \
    return old;                                                            \
  }
#define VALUE decltype(+T()) value
#define EXPECTED_AND_VALUE decltype(+T()) expected, VALUE
ATOMIC(atomicAdd, VALUE, old + value)
ATOMIC(atomicExch, VALUE, value)
ATOMIC(atomicMax, VALUE, old < value ? value : old)
ATOMIC(atomicMin, VALUE, old < value ? old : value)
ATOMIC(atomicAnd, VALUE, old & value)
ATOMIC(atomicOr, VALUE, old | value)
ATOMIC(atomicCAS, EXPECTED_AND_VALUE, old == expected ? value : old)
#undef EXPECTED_AND_VALUE
#undef VALUE
#undef ATOMIC

// Synchronisation

#define __syncthreads() simulator::sync_block(__LINE__)
BUILTIN void __syncwarp(unsigned mask = ~0u) { simulator::sync_warp(mask); }
BUILTIN void __trap() { simulator::fail("trap"); }

// `target` counts from the start of the lane's segment. Outside it, a lane keeps its own value.
// HIP's have no `_sync` and no mask: the whole wave takes part.
#define SHUFFLE(name, target, is_inside)                                          \
  template <class T> BUILTIN auto name##_sync(simulator::u64 mask, T given, int n, int width = warpSize) { \
    int lane = simulator::lane(), place = lane % width, to = target;              \
    union { simulator::u64 bits; decltype(+given) value; } cell = {0};            \
    cell.value = given;                                                           \
    cell.bits = simulator::shuffle(mask, cell.bits, is_inside ? lane - place + to : lane); \
    return cell.value;                                                            \
  }                                                                               \
  template <class T> BUILTIN auto name(T given, int n, int width = warpSize) {    \
    return name##_sync(~0ull, given, n, width);                                   \
  }
SHUFFLE(__shfl, n & (width - 1), true)
SHUFFLE(__shfl_up, place - n, to >= 0)
SHUFFLE(__shfl_down, place + n, to < width)
SHUFFLE(__shfl_xor, ((lane ^ n) & (warpSize - 1)) - lane + place, to < width)
#undef SHUFFLE

BUILTIN unsigned __ballot_sync(unsigned mask, bool vote) { return simulator::ballot(mask, vote); }
BUILTIN bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
BUILTIN bool __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }
BUILTIN simulator::u64 __ballot(bool vote) { return simulator::ballot(~0ull, vote); }
BUILTIN bool __any(bool vote) { return __ballot(vote) != 0; }
BUILTIN bool __all(bool vote) { return __ballot(!vote) == 0; }

// Bits

// Clang's type for HIP, which not every host's compiler has.
#define _Float16 SimulatedHalf
struct SimulatedHalf {
  simulator::u16 bits;
  BUILTIN SimulatedHalf(double x) : bits(simulator::to_f16(x)) {}
  BUILTIN operator float() const { return simulator::from_f16(bits); }
};

#define REINTERPRET(name, To, From) \
  BUILTIN To name(From x) { return simulator::bit_cast<To>(x); }
REINTERPRET(__float_as_uint, unsigned, float) REINTERPRET(__uint_as_float, float, unsigned)
REINTERPRET(__float_as_int, int, float) REINTERPRET(__int_as_float, float, int)
REINTERPRET(__double_as_longlong, long long, double)
REINTERPRET(__longlong_as_double, double, long long)
#undef REINTERPRET

BUILTIN int __popc(unsigned x) { return __builtin_popcount(x); }
BUILTIN int __clz(int x) { return x ? __builtin_clz(x) : 32; }
BUILTIN int __popcll(simulator::u64 x) { return __builtin_popcountll(x); }
BUILTIN int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
BUILTIN simulator::u64 __umul64hi(simulator::u64 a, simulator::u64 b) { return __uint128_t(a) * b >> 64; }
BUILTIN int __ffs(int x) { return __builtin_ffs(x); }
BUILTIN unsigned __umulhi(unsigned a, unsigned b) { return simulator::u64(a) * b >> 32; }

// Arithmetic

#define UNARY(name)                                        \
  BUILTIN float name##f(float x) { return __builtin_##name##f(x); } \
  BUILTIN float name(float x) { return __builtin_##name##f(x); }    \
  BUILTIN double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                            \
  BUILTIN float name##f(float a, float b) { return __builtin_##name##f(a, b); } \
  BUILTIN float name(float a, float b) { return __builtin_##name##f(a, b); }    \
  BUILTIN double name(double a, double b) { return __builtin_##name(a, b); }
UNARY(fabs) UNARY(sqrt) UNARY(cbrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)
UNARY(nearbyint) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(erf) UNARY(erfc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos)
UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(lgamma)
BINARY(pow) BINARY(fmod) BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(atan2) BINARY(hypot)
#undef BINARY
#undef UNARY

BUILTIN float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
BUILTIN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
BUILTIN double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
BUILTIN float rsqrtf(float x) { return 1 / sqrtf(x); }
BUILTIN double rsqrt(double x) { return 1 / sqrt(x); }
template <class T> BUILTIN bool isnan(T x) { return __builtin_isnan(x); }
template <class T> BUILTIN bool isinf(T x) { return __builtin_isinf(x); }
template <class T> BUILTIN bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> BUILTIN bool signbit(T x) { return __builtin_signbit(x); }
template <class T> BUILTIN T abs(T x) { return x <= 0 ? 0 - x : x; }
BUILTIN long long llabs(long long x) { return abs(x); }
template <class A, class B> BUILTIN auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> BUILTIN auto max(A a, B b) { return b > a || a != a ? b : a; }

// The approximate ones are exact here.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __fsqrt_rn sqrtf
#define __frsqrt_rn rsqrtf
#define __fmaf_rn fmaf
BUILTIN float __frcp_rn(float x) { return 1 / x; }
BUILTIN float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
BUILTIN float __fdividef(float a, float b) { return a / b; }

#define ROUNDED(name, sign)                                           \
  BUILTIN float __f##name##_rn(float a, float b) { return a sign b; } \
  BUILTIN double __d##name##_rn(double a, double b) { return a sign b; }
ROUNDED(add, +) ROUNDED(sub, -) ROUNDED(mul, *) ROUNDED(div, /)
#undef ROUNDED

// How the machine calls a kernel, and learns of its parameters.
namespace simulator {

struct Parameter {
  int bytes, is_pointer;
};
template <class T> constexpr Parameter kParameter = {sizeof(T), 0};
template <class T> constexpr Parameter kParameter<T*> = {sizeof(T*), 1};

struct Function {
  void (*entry)(void** arguments);
  const Parameter* parameters;  // Ends with one of no bytes.
  const char *image_start, *image_end;
};

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

template <auto kernel> struct Exported;
template <class... T, void (*kernel)(T...)> struct Exported<kernel> {
  template <int... n> UNCHECKED static void entry(void** arguments) {
    kernel(*static_cast<T*>(arguments[n])...);
  }
  template <int... n> static constexpr auto pick_entry() {
    if constexpr (sizeof...(n) == sizeof...(T)) return entry<n...>;
    else return pick_entry<n..., sizeof...(n)>();
  }
  static constexpr Parameter parameters[] = {kParameter<T>..., {0, 0}};
  static constexpr Function function = {pick_entry(), parameters, __ehdr_start, _end};
};

}  // namespace simulator
