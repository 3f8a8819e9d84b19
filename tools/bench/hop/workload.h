// The work that every contender does on each side of the hop, and the check that nothing was lost.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "shm/ring.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"
#include "tools/bench/common/worker.h"

namespace nicd::bench {

// With Order::bytes 0, neither side touches a payload: lengths alone carry the sequence.
inline uint32_t LengthOf(uint64_t number, uint32_t bytes) {
  return bytes != 0 ? bytes : 60 + (number & 3);
}

// Writes all of the payload, in whole cache lines as a card would.
// `later` is where a later payload will go, if known: a card, too, has many writes under way.
inline void WritePayload(void* to, uint32_t bytes, uint64_t number, const void* later = nullptr) {
  if (bytes != 0 && later != nullptr) shm::PrefetchForWriting(later);
  using Line [[gnu::vector_size(64), gnu::aligned(8), gnu::may_alias]] = uint64_t;
  const Line line = Line{} + number;
  for (uint32_t i = 0; i < (bytes + 63) / 64; ++i) static_cast<Line*>(to)[i] = line;
}

inline uint64_t ReadPayload(const void* from) {
  uint64_t number = 0;
  std::memcpy(&number, from, sizeof number);
  return number;
}

inline constexpr uint32_t kPrefetchDistance = 16;

struct Filling {
  uint8_t* memory;
  uint64_t offset;  // Of the first payload.
  uint32_t pitch;
  uint32_t bytes;
  uint64_t first;  // Its number.
  bool claims;     // Prefetches the descriptors' lines for writing, as our drivers do.
};

// What stands in for the card and its driver. Most of a sender's time goes here, so nicd and the
// bare ring run the very same instructions.
void WriteBurst(const Filling& filling, shm::Descriptor* descriptors, uint32_t count);

// What the receiver of a round adds up. Packets are numbered from 0 in each round.
class Tally {
 public:
  explicit Tally(const Order& order) : order_(order) {}

  bool done() const { return packets_ >= order_.packets; }

  // Reads each length and, if there are payloads, the first 8 bytes of each.
  template <typename Length, typename Data>
  void Take(uint32_t count, Length length, Data data) {
    uint64_t sum = 0;
    if (order_.bytes == 0) {
      for (uint32_t i = 0; i < count; ++i) sum += length(i);
    } else {
      for (uint32_t i = 0; i < std::min(count, kPrefetchDistance); ++i) __builtin_prefetch(data(i));
      for (uint32_t i = 0; i < count; ++i) {
        if (i + kPrefetchDistance < count) __builtin_prefetch(data(i + kPrefetchDistance));
        sum += length(i) + ReadPayload(data(i));
      }
    }
    sum_ += sum;
    if (packets_ == 0) {  // The clock starts when the sender is known to be running.
      start_ = Ticks();
      untimed_ = count;
    }
    packets_ += count;
  }

  Outcome Finish() const {
    const uint64_t ticks = Ticks() - start_;
    uint64_t expected = 0;
    for (uint64_t n = 0; n < order_.packets; ++n)
      expected += LengthOf(n, order_.bytes) + (order_.bytes != 0 ? n : 0);
    Require(packets_ == order_.packets && sum_ == expected, "not every packet arrived intact");
    return {static_cast<double>(ticks) / static_cast<double>(packets_ - untimed_)};
  }

 private:
  const Order order_;
  uint64_t packets_ = 0;
  uint64_t untimed_ = 0;
  uint64_t sum_ = 0;
  uint64_t start_ = 0;
};

// For latency the sender stamps a lone message with Ticks, once the last is long gone.
inline uint64_t LatencyPause(const Order& order) {
  return static_cast<uint64_t>(TicksPerNanosecond() *
                               (order.kind == Order::Kind::kLatency ? 3000 : 200000));
}

inline Outcome SummariseLatency(const Series& ticks) {
  return {.p50 = Median(ticks), .p99 = Quantile(ticks, 0.99), .p999 = Quantile(ticks, 0.999)};
}

// Each side is made in a process of its own; the sender first.
struct Pair {
  RoleMaker sender;
  RoleMaker receiver;
};

Pair Ours(const std::string& scratch);
Pair OursSending(const std::string& scratch);
Pair BareRing(uint32_t entries, bool claims = false);
Pair CacheLine();
enum class ZeroCopy { kNeither, kSender, kReceiver };
Pair Memif(ZeroCopy side, uint32_t buffer_bytes, const std::string& scratch);
RoleMaker IceoryxBroker(const std::string& scratch);
Pair Iceoryx();

}  // namespace nicd::bench
