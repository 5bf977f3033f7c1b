// Runs a grid, with a fiber for each thread of a block. A warp runs until it needs the others.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "machine.h"

extern "C" {
simulator::Dim threadIdx, blockIdx, blockDim, gridDim;
int warpSize;
}

namespace simulator {

Launch* launch;
int thread;
char* stacks;

namespace {

enum class State { ready, at_barrier, at_meeting, exited };

struct Fiber {
  jmp_buf context;
  bool is_started;
  State state;
  Dim index;
  int barrier_line;
  u64 mask;
  void* operands;
  Combine combine;
};

Fiber fibers[kMaxThreads];
jmp_buf scheduler, abandon;
int thread_count;

// swapcontext makes a system call, so it only ever starts a fiber.
__attribute__((noinline)) void suspend(State state) {
  fibers[thread].state = state;
  if (!_setjmp(fibers[thread].context)) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) {
    launch->entry(launch->arguments);
    suspend(State::exited);
  }
}

void select_thread(int number) {
  thread = number;
  threadIdx = fibers[number].index;
}

__attribute__((noinline)) void resume() {
  if (_setjmp(scheduler)) return;
  if (fibers[thread].is_started) _longjmp(fibers[thread].context, 1);
  fibers[thread].is_started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = stacks + thread * kStackBytes;
  start.uc_stack.ss_size = kStackBytes - thread % 64 * 320;  // Spreads them over the cache's sets.
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

// Completes the meeting that the current thread waits at, if no lane is missing from it.
bool complete_meeting(int first, int end) {
  const Fiber& waiter = fibers[thread];
  void* operands[kMostLanes] = {};
  for (int other = first; other < end; ++other) {
    const Fiber& fiber = fibers[other];
    if (!(waiter.mask >> (other - first) & 1) || fiber.state == State::exited) continue;
    bool is_here = fiber.state == State::at_meeting && fiber.mask == waiter.mask;
    if (!is_here || fiber.combine != waiter.combine) return false;
    operands[other - first] = fiber.operands;
  }
  waiter.combine(operands);
  for (int other = first; other < end; ++other)
    if (operands[other - first]) fibers[other].state = State::ready;
  return true;
}

void run_warp(int first, int end) {
  for (bool can_go_on = true; can_go_on;) {
    for (int number = first; number < end; ++number) {
      if (fibers[number].state != State::ready) continue;
      select_thread(number);
      resume();
    }
    bool is_waiting = can_go_on = false;
    for (int number = first; number < end; ++number) {
      if (fibers[number].state != State::at_meeting) continue;
      select_thread(number);
      is_waiting = true;
      can_go_on |= complete_meeting(first, end);
    }
    if (is_waiting && !can_go_on)
      fail("divergent warp: not every lane of the mask %#llx reaches this instruction",
           fibers[thread].mask);
  }
  if (launch->counts_accesses) finish_requests();
}

// Lets the threads through their barrier. False if all have exited instead.
bool release_barrier() {
  auto waits = [](const Fiber& fiber) { return fiber.state == State::at_barrier; };
  Fiber* waiter = std::find_if(fibers, fibers + thread_count, waits);
  if (waiter == fibers + thread_count) return false;
  for (int number = 0; number < thread_count; ++number) {
    Fiber& fiber = fibers[number];
    if (!waits(fiber) || fiber.barrier_line != waiter->barrier_line) {
      select_thread(number);
      fail("divergent barrier: others wait at line %d, which this thread does not reach",
           waiter->barrier_line);
    }
    fiber.state = State::ready;
  }
  ++launch->counts.barriers;
  order_block();
  return true;
}

void run_block() {
  begin_block();
  for (int number = 0; number < thread_count; ++number) fibers[number].state = State::ready;
  do {
    for (int first = 0; first < thread_count; first += warpSize)
      run_warp(first, std::min(first + warpSize, thread_count));
  } while (release_barrier());
}

void run_grid() {
  warpSize = launch->wave_width;
  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned n = 0; n < unsigned(thread_count); ++n)
    fibers[n].index = {n % blockDim.x, n / blockDim.x % blockDim.y, n / blockDim.x / blockDim.y};
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
}

}  // namespace

int lane() { return thread % warpSize; }

void sync_block(int line) {
  fibers[thread].barrier_line = line;
  suspend(State::at_barrier);
}

void meet(u64 mask, void* operands, Combine combine) {
  if (!(mask >> lane() & 1)) fail("the lane is not in its own mask %#llx", mask);
  fibers[thread].mask = mask;
  fibers[thread].operands = operands;
  fibers[thread].combine = combine;
  suspend(State::at_meeting);
}

void fail(const char* format, ...) {
  int length = snprintf(launch->fault, sizeof launch->fault,
                        "thread (%u, %u, %u) of block (%u, %u, %u): ", threadIdx.x, threadIdx.y,
                        threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
  va_list values;
  va_start(values, format);
  vsnprintf(launch->fault + length, sizeof launch->fault - length, format, values);
  va_end(values);
  _longjmp(abandon, 1);
}

}  // namespace simulator

// Leaves `fault` empty if all went well.
extern "C" void simulator_run(simulator::Launch* given) {
  using namespace simulator;
  launch = given;
  if (_setjmp(abandon)) {
    for (Fiber& fiber : fibers) fiber.is_started = false;
    finish_requests();
    return;
  }
  if (!stacks) {
    void* memory = mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail("the host has no memory for the threads' stacks");
    stacks = static_cast<char*>(memory);
  }
  run_grid();
}

// The host would stop the whole process, where a GPU gives an unspecified result.
extern "C" void __ubsan_handle_divrem_overflow() { simulator::fail("integer division by zero"); }
