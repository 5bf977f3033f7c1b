// What the simulated machine does for a running thread. Kernels and the machine both include it.
#pragma once

namespace simulator {

using size_t = decltype(sizeof 0);
using u16 = unsigned short;
using u64 = unsigned long long;

struct Dim {
  unsigned x, y, z;
};

// Each array of shared memory has a slot of its own, so that running off its end is seen.
constexpr size_t kSlotBytes = 512 << 10;
constexpr int kSlots = 64;
constexpr int kDynamicSlot = 0;
extern char shared_window[];
void* declare_shared(int slot, size_t bytes);

// Checks an access that is no race: the caller then reads and writes without instrumentation.
void check_atomic(const void* address, size_t bytes);

void copy_async(unsigned shared, const void* global, unsigned bytes, unsigned source_bytes);
void commit_copies();
void wait_for_copies(unsigned groups_left);

void sync_block(int line);
void sync_warp(unsigned mask);
int lane();
u64 shuffle(u64 mask, u64 value, int source_lane);
u64 ballot(u64 mask, bool vote);

enum class Element { f16, bf16, tf32 };
void load_matrices(unsigned* fragments, int count, bool transposed, unsigned row_address);
void multiply_matrices(Element type, float* accumulators, const unsigned* a, const unsigned* b);

float from_f16(u16 bits);
u16 to_f16(double value);
u16 to_bf16(double value);

[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

template <class To, class From>
__attribute__((always_inline)) inline To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

inline float from_bf16(u16 bits) { return bit_cast<float>(unsigned(bits) << 16); }

}  // namespace simulator
