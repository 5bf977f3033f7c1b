// The instructions that a warp executes together. Fragments are laid out as in the PTX ISA, under
// "Matrix Fragments for mma.m16n8k8" and "for mma.m16n8k16 with floating point type".

#include <cstring>

#include "machine.h"

namespace simulator {
namespace {

constexpr int kLanes = 32;  // Of a matrix instruction, which only NVIDIA's GPUs have here.
constexpr u64 kAllLanes = ~0u;

template <class Operands>
Operands& of_lane(void* const* operands, int lane) {
  if (!operands[lane]) fail("a matrix instruction needs every lane, and lane %d is absent", lane);
  return *static_cast<Operands*>(operands[lane]);
}

struct Shuffle {
  u64 value, result;
  int source;
};

void combine_shuffle(void* const* operands) {
  for (int lane = 0; lane < warpSize; ++lane) {
    if (auto* mine = static_cast<Shuffle*>(operands[lane])) {
      auto* source = static_cast<Shuffle*>(operands[mine->source]);
      mine->result = source ? source->value : ~0ull;  // Undefined on a GPU, so a NaN here.
    }
  }
  ++launch->counts.shuffles;
}

void combine_ballot(void* const* operands) {
  u64 votes = 0;
  for (int lane = 0; lane < warpSize; ++lane)
    if (operands[lane]) votes |= *static_cast<u64*>(operands[lane]) << lane;
  for (int lane = 0; lane < warpSize; ++lane)
    if (operands[lane]) *static_cast<u64*>(operands[lane]) = votes;
}

struct MatrixLoad {
  u16 row[8];
  unsigned* fragments;
  int count;
  bool transposed;
};

// Lanes 8m to 8m + 7 hold the rows of matrix m. Four neighbouring lanes share out one row.
void combine_matrix_load(void* const* operands) {
  for (int lane = 0; lane < kLanes; ++lane) {
    MatrixLoad& mine = of_lane<MatrixLoad>(operands, lane);
    for (int matrix = 0; matrix < mine.count; ++matrix) {
      auto element = [&](int row, int column) -> unsigned {
        int i = mine.transposed ? column : row, j = mine.transposed ? row : column;
        return of_lane<MatrixLoad>(operands, 8 * matrix + i).row[j];
      };
      int row = lane / 4, column = lane % 4 * 2;
      mine.fragments[matrix] = element(row, column) | element(row, column + 1) << 16;
    }
  }
}

struct Product {
  Element type;
  float* accumulators;
  const unsigned *a, *b;
};

// Writes the one or two numbers in a register.
void unpack(Element type, unsigned bits, float* numbers) {
  if (type == Element::tf32) {
    numbers[0] = bit_cast<float>(bits & 0xffffe000);
    return;
  }
  auto widen = type == Element::f16 ? from_f16 : from_bf16;
  numbers[0] = widen(u16(bits));
  numbers[1] = widen(u16(bits >> 16));
}

void combine_product(void* const* operands) {
  Element type = of_lane<Product>(operands, 0).type;
  int per_register = type == Element::tf32 ? 1 : 2, depth = 8 * per_register;
  float a[16][16], b_transposed[8][16];
  for (int lane = 0; lane < kLanes; ++lane) {
    const Product& mine = of_lane<Product>(operands, lane);
    int group = lane / 4, k = lane % 4 * per_register;
    for (int i = 0; i < 4; ++i)
      unpack(type, mine.a[i], &a[group + i % 2 * 8][k + i / 2 * depth / 2]);
    for (int i = 0; i < 2; ++i) unpack(type, mine.b[i], &b_transposed[group][k + i * depth / 2]);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    float* accumulators = of_lane<Product>(operands, lane).accumulators;
    for (int i = 0; i < 4; ++i) {
      int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
      float sum = accumulators[i];
      for (int k = 0; k < depth; ++k) sum += a[row][k] * b_transposed[column][k];
      accumulators[i] = sum;
    }
  }
  ++launch->counts.matrix_instructions;
}

}  // namespace

void sync_warp(unsigned mask) {
  meet(mask, &mask, [](void* const*) { order_warp(); });
}

u64 shuffle(u64 mask, u64 value, int source_lane) {
  Shuffle mine = {value, 0, source_lane};
  meet(mask, &mine, combine_shuffle);
  return mine.result;
}

u64 ballot(u64 mask, bool vote) {
  u64 votes = vote;
  meet(mask, &votes, combine_ballot);
  return votes;
}

void load_matrices(unsigned* fragments, int count, bool transposed, unsigned row_address) {
  MatrixLoad mine = {{}, fragments, count, transposed};
  if (lane() < 8 * count) {
    const char* row = read_shared(row_address, sizeof mine.row, __builtin_return_address(0));
    memcpy(mine.row, row, sizeof mine.row);
  }
  meet(kAllLanes, &mine, combine_matrix_load);
}

void multiply_matrices(Element type, float* accumulators, const unsigned* a, const unsigned* b) {
  Product mine = {type, accumulators, a, b};
  meet(kAllLanes, &mine, combine_product);
}

}  // namespace simulator
