// Counts memory transactions. A request is what the lanes of a warp ask for when each executes one
// instruction for the nth time since the last barrier.

#include <algorithm>
#include <map>
#include <vector>

#include "machine.h"

namespace simulator {
namespace {

constexpr size_t kSectorBytes = 32, kBanks = 32, kBankBytes = 4;

struct Request {
  u64 lanes = 0;
  size_t bytes = 0;
  uintptr_t addresses[kMostLanes];
};

struct Instruction {
  size_t executions[kMostLanes] = {};
  std::vector<Request> requests;
};

std::map<std::pair<bool, const void*>, Instruction> instructions;

// The distinct units of `unit_bytes` that some of the lanes touch.
std::vector<uintptr_t> units(const Request& request, int first, int count, size_t unit_bytes) {
  std::vector<uintptr_t> found;
  for (int lane = first; lane < first + count; ++lane) {
    if (!(request.lanes >> lane & 1)) continue;
    uintptr_t start = request.addresses[lane], end = start + request.bytes;
    for (uintptr_t unit = start / unit_bytes; unit * unit_bytes < end; ++unit)
      found.push_back(unit);
  }
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

// The banks serve 128 bytes at once: the words of 32 lanes, or the 16-byte vectors of 8 lanes.
int bank_conflicts(const Request& request) {
  int lanes_at_once = kBanks * kBankBytes / std::max(request.bytes, kBankBytes), conflicts = 0;
  for (int first = 0; first < warpSize; first += lanes_at_once) {
    int words_in_bank[kBanks] = {}, most = 1;
    for (uintptr_t word : units(request, first, lanes_at_once, kBankBytes))
      most = std::max(most, ++words_in_bank[word % kBanks]);
    conflicts += most - 1;
  }
  return conflicts;
}

}  // namespace

void count_access(bool is_shared, const void* site, uintptr_t address, size_t bytes) {
  Instruction& instruction = instructions[{is_shared, site}];
  size_t nth = instruction.executions[lane()]++;
  if (nth == instruction.requests.size()) instruction.requests.emplace_back();
  Request& request = instruction.requests[nth];
  request.lanes |= 1ull << lane();
  request.bytes = std::max(request.bytes, bytes);
  request.addresses[lane()] = address;
}

void finish_requests() {
  Counts& counts = launch->counts;
  for (const auto& [key, instruction] : instructions) {
    bool is_shared = key.first;
    (is_shared ? counts.shared_requests : counts.global_requests) += instruction.requests.size();
    for (const Request& request : instruction.requests) {
      if (is_shared)
        counts.bank_conflicts += bank_conflicts(request);
      else
        counts.global_sectors += units(request, 0, warpSize, kSectorBytes).size();
    }
  }
  instructions.clear();
}

}  // namespace simulator
