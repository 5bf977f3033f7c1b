// What the parts of the simulated machine share. It runs one block at a time, on one host thread.
#pragma once

#include <cstdint>

#include "services.h"

extern "C" int warpSize;

namespace simulator {

constexpr int kFewestLanes = 32, kMostLanes = 64;
constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = 256 << 10;

// The next three are laid out again in native_kernel.py.
struct Buffer {
  uintptr_t start, end;
  int64_t parameter, is_writable;
  uintptr_t read_start, read_end, written_start, written_end;
};

struct Counts {
  int64_t global_requests, global_sectors, shared_requests, bank_conflicts;
  int64_t barriers, shuffles, async_copies, matrix_instructions;
};

struct Launch {
  void (*entry)(void** arguments);
  void** arguments;
  uintptr_t image_start, image_end;  // Where the kernel's constant tables are.
  Buffer* buffers;
  int64_t buffer_count, dynamic_shared_bytes, shared_limit, counts_accesses, wave_width;
  Dim grid, block;
  Counts counts;
  char fault[512];
};

extern Launch* launch;
extern int thread;     // The one that is running, by its number in the block.
extern char* stacks;  // kStackBytes for each thread.

// threads.cpp. Blocks until the lanes in `mask` have all called it, and then has one of them
// `combine` their operands. The operands of any other lane are null.
using Combine = void (*)(void* const* operands);
void meet(u64 mask, void* operands, Combine combine);

// memory.cpp
void begin_block();
void order_block();
void order_warp();
const char* read_shared(unsigned address, size_t bytes, const void* site);

// counters.cpp
void count_access(bool is_shared, const void* site, uintptr_t address, size_t bytes);
void finish_requests();

}  // namespace simulator
