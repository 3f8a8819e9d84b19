// The page that a test shares with its reader process, which so reports without a system call.
#pragma once

#include <nicd/nicd.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

#include "tests/support/frames.h"

namespace nicd::test {

struct ReaderOptions {
  bool spin = false;
  bool hold = false;        // Releases nothing, and checks every packet again at the END.
  bool write_pool = false;  // Tries to, at the first packet.
  nicd_options attach = {.size = sizeof(nicd_options)};  // No pointers.
};

// The reader expects UDP payloads from FillNumbered, counting from 0. After a gap with no count,
// or a RESET, any number may follow.
struct Tally {
  using Count = std::atomic<uint64_t>;

  ReaderOptions options;
  std::atomic<bool> attached;
  Count accounted;  // delivered + lost, stored last and after releasing.
  Count delivered;
  Count lost;
  Count damaged;    // Packets with a wrong payload.
  Count misplaced;  // Packets whose number is not the next, allowing for counted gaps.
  Count headers;    // The sum of HeaderDigest over all packets.
  Count gaps[NICD_GAP_REASON_SLOTS];
  Count resets;
  Count rechecked;  // Held packets found intact at the END.
  Count refused_writes;
  std::atomic<uint32_t> end_reason;
};

inline constexpr uint64_t kWaysToWrite = 3;  // That `write_pool` tries.

inline uint64_t HeaderDigest(Bytes headers) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(headers.data()), headers.size()});
}

}  // namespace nicd::test
