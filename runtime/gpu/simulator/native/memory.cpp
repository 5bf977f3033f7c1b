// Checks every access that a kernel makes. Kernels are compiled with -fsanitize=thread and linked
// against this file instead of the sanitizer's library, so each load and store calls it first.

#include <algorithm>
#include <cstring>
#include <vector>

#include "machine.h"

namespace simulator {

alignas(4096) char shared_window[kSlots * kSlotBytes];

namespace {

enum Access { load, store, atomic };
const char* const kVerbs[] = {"load", "store", "atomic"};

// The last load or store of a word of shared memory. Time moves on at each synchronisation.
struct Touch {
  uint64_t time : 48, thread : 10, bytes : 4;
  uint64_t by_several_lanes : 1, by_several_warps : 1;
};
constexpr uint64_t kInFlight = (1ull << 48) - 1;

struct Word {
  Touch loaded, stored;
};

struct Copy {
  unsigned address, bytes, group;
};

Word words[sizeof shared_window / 4];
size_t slot_bytes[kSlots];
uint64_t now, block_synced, warp_synced[kMaxThreads / kFewestLanes];
std::vector<Copy> copies[kMaxThreads];
unsigned open_group[kMaxThreads];

// Whether no synchronisation has come between `touch` and the current thread.
bool is_recent(Touch touch) {
  if (touch.time < block_synced) return false;
  if (touch.by_several_warps || touch.thread / warpSize != thread / warpSize) return true;
  return touch.time >= warp_synced[thread / warpSize];
}

bool conflicts(Touch touch, unsigned bytes) {
  bool is_mine = touch.thread == thread && !touch.by_several_lanes;
  return is_recent(touch) && (touch.bytes & bytes) && (!is_mine || touch.time == kInFlight);
}

[[noreturn]] void fail_race(Access access, size_t offset, Touch earlier, const char* verb) {
  if (earlier.time == kInFlight)
    fail("missing wait: %s at byte %zu of shared array %zu, which a cp.async is still writing",
         kVerbs[access], offset % kSlotBytes, offset / kSlotBytes);
  fail("missing barrier: %s at byte %zu of shared array %zu, which another thread has just %s",
       kVerbs[access], offset % kSlotBytes, offset / kSlotBytes, verb);
}

void touch_word(Access access, size_t offset, unsigned bytes) {
  Word& word = words[offset / 4];
  if (conflicts(word.stored, bytes)) fail_race(access, offset, word.stored, "written");
  Touch touch = {now, uint64_t(thread), bytes, false, false};
  if (access == store) {
    if (conflicts(word.loaded, bytes)) fail_race(access, offset, word.loaded, "read");
    word.stored = touch;
    return;
  }
  if (Touch old = word.loaded; old.bytes == bytes && is_recent(old)) {
    touch.by_several_lanes = old.by_several_lanes || old.thread != thread;
    touch.by_several_warps = old.by_several_warps || old.thread / warpSize != thread / warpSize;
  }
  word.loaded = touch;
}

void check_alignment(Access access, uintptr_t address, size_t bytes) {
  if (address & (bytes - 1))
    fail("misaligned %s of %zu bytes, at %zu past a multiple of that", kVerbs[access], bytes,
         address & (bytes - 1));
}

void check_shared(Access access, size_t offset, size_t bytes, const void* site) {
  size_t slot = offset / kSlotBytes;
  if (slot >= kSlots || offset % kSlotBytes + bytes > slot_bytes[slot])
    fail("out-of-bounds %s of %zu bytes at byte %zu of shared array %zu, which has %zu",
         kVerbs[access], bytes, offset % kSlotBytes, slot, slot < kSlots ? slot_bytes[slot] : 0);
  check_alignment(access, offset, bytes);
  if (access == atomic) return;
  if (bytes < 4) touch_word(access, offset, ((1 << bytes) - 1) << offset % 4);
  for (size_t done = 0; done + 4 <= bytes; done += 4) touch_word(access, offset + done, 0xf);
  if (launch->counts_accesses) count_access(true, site, offset, bytes);
}

[[noreturn]] void fail_global(Access access, uintptr_t address, size_t bytes) {
  auto distance = [&](const Buffer& buffer) {
    return address < buffer.start ? buffer.start - address
                                  : address - std::min(address, buffer.end);
  };
  const Buffer* end = launch->buffers + launch->buffer_count;
  const Buffer* nearest = launch->buffers;
  for (const Buffer* buffer = nearest; buffer != end; ++buffer)
    if (distance(*buffer) < distance(*nearest)) nearest = buffer;
  if (nearest == end) fail("out-of-bounds %s at %#zx", kVerbs[access], address);
  bool is_inside = nearest->start <= address && address + bytes <= nearest->end;
  fail("%s %s of %zu bytes at byte %td of parameter %d, which has %zu",
       is_inside ? "an input is the target of a" : "out-of-bounds", kVerbs[access], bytes,
       address - nearest->start, int(nearest->parameter), nearest->end - nearest->start);
}

void check_global(Access access, uintptr_t address, size_t bytes, const void* site) {
  for (Buffer* b = launch->buffers; b != launch->buffers + launch->buffer_count; ++b) {
    if (address < b->start || address >= b->end || bytes > b->end - address) continue;
    if (access != load && !b->is_writable) continue;
    uintptr_t& start = access == load ? b->read_start : b->written_start;
    uintptr_t& end = access == load ? b->read_end : b->written_end;
    start = end ? std::min(start, address) : address;
    end = std::max(end, address + bytes);
    if (launch->counts_accesses) count_access(false, site, address, bytes);
    return;
  }
  if (address < launch->image_start || address >= launch->image_end)
    fail_global(access, address, bytes);
}

inline void check(Access access, const void* pointer, size_t bytes, const void* site) {
  uintptr_t address = uintptr_t(pointer);
  if (address - uintptr_t(stacks + thread * kStackBytes) < kStackBytes) return;
  if (size_t offset = address - uintptr_t(shared_window); offset < sizeof shared_window)
    return check_shared(access, offset, bytes, site);
  check_global(access, address, bytes, site);
  check_alignment(access, address, bytes);
}

// A copy of a struct that is not aligned to its size, which a GPU makes piece by piece.
void check_range(Access access, const char* start, size_t bytes, const void* site) {
  size_t piece = (uintptr_t(start) | bytes) & 3 ? 1 : 4;
  for (size_t done = 0; done < bytes; done += piece) check(access, start + done, piece, site);
}

void stamp(const Copy& copy, uint64_t time) {
  for (unsigned done = 0; done < copy.bytes; done += 4)
    words[(copy.address + done) / 4].stored.time = time;
}

}  // namespace

void begin_block() {
  for (int number = 0; number < kMaxThreads; ++number) {
    for (const Copy& copy : copies[number]) stamp(copy, 0);
    copies[number].clear();
  }
  std::fill(slot_bytes, slot_bytes + kSlots, 0);
  declare_shared(kDynamicSlot, launch->dynamic_shared_bytes);
  order_block();
}

void order_block() { block_synced = ++now; }

void order_warp() { warp_synced[thread / warpSize] = ++now; }

void* declare_shared(int slot, size_t bytes) {
  char* memory = shared_window + slot * kSlotBytes;
  if (slot_bytes[slot] == bytes) return memory;
  slot_bytes[slot] = bytes;
  size_t total = 0;
  for (size_t size : slot_bytes) total += size;
  if (total > size_t(launch->shared_limit))
    fail("the block needs %zu bytes of shared memory, and may have %zu", total,
         size_t(launch->shared_limit));
  return memset(memory, 0xff, bytes);  // A NaN in every type of float.
}

void check_atomic(const void* address, size_t bytes) {
  check(atomic, address, bytes, __builtin_return_address(0));
}

const char* read_shared(unsigned address, size_t bytes, const void* site) {
  check_shared(load, address, bytes, site);
  return shared_window + address;
}

void copy_async(unsigned shared, const void* global, unsigned bytes, unsigned source_bytes) {
  const void* site = __builtin_return_address(0);
  if (source_bytes > bytes) fail("cp.async cannot take %u of %u bytes", source_bytes, bytes);
  check_shared(store, shared, bytes, site);
  memset(shared_window + shared, 0, bytes);
  if (source_bytes) {
    check_global(load, uintptr_t(global), source_bytes, site);
    check_alignment(load, uintptr_t(global), bytes);
    memcpy(shared_window + shared, global, source_bytes);
  }
  copies[thread].push_back({shared, bytes, open_group[thread]});
  stamp(copies[thread].back(), kInFlight);
  ++launch->counts.async_copies;
}

void commit_copies() { ++open_group[thread]; }

void wait_for_copies(unsigned groups_left) {
  std::erase_if(copies[thread], [&](const Copy& copy) {
    bool is_done = open_group[thread] - copy.group > groups_left;
    if (is_done) stamp(copy, now);
    return is_done;
  });
}

#define SITE __builtin_return_address(0)
#define HOOKS(bytes)                                                                       \
  void __tsan_read##bytes(char* at) { check(load, at, bytes, SITE); }                      \
  void __tsan_write##bytes(char* at) { check(store, at, bytes, SITE); }                    \
  void __tsan_unaligned_read##bytes(char* at) { check_range(load, at, bytes, SITE); }      \
  void __tsan_unaligned_write##bytes(char* at) { check_range(store, at, bytes, SITE); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* at, size_t bytes) { check_range(load, at, bytes, SITE); }
void __tsan_write_range(char* at, size_t bytes) { check_range(store, at, bytes, SITE); }
void __tsan_init() {}
void __tsan_func_entry() {}
void __tsan_func_exit() {}
}

}  // namespace simulator
