// Hopper's wgmma, as in the PTX ISA under "Asynchronous Warpgroup Level Matrix Multiply-Accumulate".
// A product happens only when its thread waits for it, so using its memory earlier gives wrong sums.

#include <algorithm>
#include <cstring>
#include <vector>

#include "machine.h"

namespace simulator {
namespace {

struct Running {
  WarpgroupProduct product;
  unsigned group;
  u16 left[2][16];  // The thread's two rows, if they came from registers.
};

std::vector<Running> products[kMaxThreads];
unsigned open_products[kMaxThreads];

// The shared address of an element of the matrix that `descriptor` describes.
unsigned address_in(u64 descriptor, bool is_transposed, unsigned outer, unsigned depth) {
  auto field = [&](int bit) { return unsigned(descriptor >> bit & 0x3fff) * 16; };
  if (!(descriptor >> 62)) fail("the simulator has wgmma only for swizzled matrices");
  unsigned width = 256 >> (descriptor >> 62);
  unsigned row = is_transposed ? depth : outer, byte = 2 * (is_transposed ? outer : depth);
  unsigned at = field(0) + byte / width * field(16) + row / 8 * field(32) + row % 8 * width;
  at += byte % width;
  return at ^ (at >> 3 & (width - 16));
}

int first_row() { return thread / 32 % 4 * 16; }

// The lanes of a warp share out the vectors that it reads.
void check_reads(const WarpgroupProduct& p) {
  auto read = [](u64 descriptor, bool is_transposed, int first, int count) {
    for (int n = lane(); n < 2 * count; n += 32) {
      int outer = is_transposed ? n / 16 * 8 : n / 2, depth = is_transposed ? n % 16 : n % 2 * 8;
      read_shared(address_in(descriptor, is_transposed, first + outer, depth), 16, nullptr);
    }
  };
  read(p.rhs, p.transposes_rhs, 0, p.columns);
  if (!p.has_fragments) read(p.lhs, p.transposes_lhs, first_row(), 16);
}

void gather_rows(void* const* operands) {
  for (int lane = 0; lane < 32; ++lane) {
    if (!operands[lane]) fail("wgmma needs every lane, and lane %d is absent", lane);
    for (int source = lane / 4 * 4; source < lane / 4 * 4 + 4 && operands[source]; ++source) {
      const unsigned* fragments = static_cast<Running*>(operands[source])->product.fragments;
      auto& left = static_cast<Running*>(operands[lane])->left;
      for (int n = 0; n < 4; ++n) memcpy(&left[n % 2][n / 2 * 8 + source % 4 * 2], fragments + n, 4);
    }
  }
  launch->counts.matrix_instructions += static_cast<Running*>(operands[0])->product.columns / 8;
}

void multiply(const Running& running) {
  const WarpgroupProduct& p = running.product;
  auto widen = p.type == Element::f16 ? from_f16 : from_bf16;
  auto element = [&](u64 descriptor, bool is_transposed, int outer, int depth) {
    return widen(*(const u16*)(shared_window + address_in(descriptor, is_transposed, outer, depth)));
  };
  float a[2][16];
  for (int n = 0; n < 32; ++n) {
    int half = n / 16, k = n % 16, row = first_row() + half * 8 + lane() / 4;
    a[half][k] = p.has_fragments ? widen(running.left[half][k])
                                 : element(p.lhs, p.transposes_lhs, row, k);
  }
  if (!p.adds) std::fill_n(p.sums, p.columns / 2, 0);
  for (int j = 0; j < p.columns / 4; ++j) {
    for (int k = 0; k < 16; ++k) {
      float b = element(p.rhs, p.transposes_rhs, j / 2 * 8 + lane() % 4 * 2 + j % 2, k);
      for (int half = 0; half < 2; ++half) p.sums[j / 2 * 4 + half * 2 + j % 2] += a[half][k] * b;
    }
  }
}

}  // namespace

void forget_products() {
  for (auto& started : products) started.clear();
}

void start_product(const WarpgroupProduct& product) {
  if (!are_writes_fenced()) fail("missing fence: wgmma follows a write to shared memory");
  check_reads(product);
  Running running = {product, open_products[thread], {}};
  meet(~0u, &running, gather_rows);
  products[thread].push_back(running);
}

void commit_products() { ++open_products[thread]; }

void wait_for_products(unsigned groups_left) {
  std::erase_if(products[thread], [&](const Running& running) {
    if (open_products[thread] - running.group <= groups_left) return false;
    check_reads(running.product);
    multiply(running);
    return true;
  });
}

}  // namespace simulator
