// The machine's limits: a ring with no checks, quotas or gaps, and a single cache line.
#include <sys/mman.h>

#include <atomic>

#include "shm/ring.h"
#include "tools/bench/hop/workload.h"

namespace nicd::bench {
namespace {

constexpr uint32_t kBatch = 256;
constexpr uint32_t kMaxEntries = 32768;
constexpr uint32_t kPayloadPitch = 256;  // As nicd packs small frames.

struct Shared {
  alignas(128) std::atomic<uint64_t> head;
  alignas(128) std::atomic<uint64_t> tail;
  alignas(4096) std::array<shm::Descriptor, kMaxEntries> slots;
  std::array<uint8_t, size_t{kMaxEntries} * kPayloadPitch> payloads;
};

// Both children inherit it.
std::shared_ptr<Shared> MapShared() {
  void* memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  Require(memory != MAP_FAILED, "mmap failed");
  return {static_cast<Shared*>(memory), [](Shared* shared) { munmap(shared, sizeof(Shared)); }};
}

class Function final : public Role {
 public:
  explicit Function(std::function<Outcome(const Order&)> round) : round_(std::move(round)) {}
  Outcome Round(const Order& order) override { return round_(order); }

 private:
  std::function<Outcome(const Order&)> round_;
};

RoleMaker RoleOf(const std::function<Outcome(const Order&)>& round) {
  return [round] { return std::make_unique<Function>(round); };
}

// Rounds are whole batches, so a batch never wraps.
Outcome Send(Shared& ring, uint32_t entries, bool claims, const Order order) {
  uint64_t head = ring.head.load(std::memory_order_relaxed);
  uint64_t tail = ring.tail.load(std::memory_order_acquire);
  for (uint64_t sent = 0; sent < order.packets; sent += kBatch) {
    while (head + kBatch - tail > entries) tail = ring.tail.load(std::memory_order_acquire);
    const uint32_t first = head & (entries - 1);
    WriteBurst({ring.payloads.data(), uint64_t{first} * kPayloadPitch, kPayloadPitch, order.bytes,
                sent, claims},
               &ring.slots[first], kBatch);
    ring.head.store(head += kBatch, std::memory_order_release);
  }
  return {};
}

Outcome Receive(Shared& ring, uint32_t entries, const Order& order) {
  uint64_t tail = ring.tail.load(std::memory_order_relaxed);
  uint64_t head = tail;
  Tally tally(order);
  while (!tally.done()) {
    while (head == tail) head = ring.head.load(std::memory_order_acquire);
    const shm::Descriptor* batch = &ring.slots[tail & (entries - 1)];
    tally.Take(
        kBatch, [&](uint32_t i) { return batch[i].length; },
        [&](uint32_t i) { return &ring.payloads[batch[i].offset]; });
    ring.tail.store(tail += kBatch, std::memory_order_release);
  }
  return tally.Finish();
}

// The line holds the stamp itself; 0 ends a round. Stamps that the receiver misses are not counted.
Outcome SendStamps(std::atomic<uint64_t>& line, const Order& order) {
  const uint64_t pause = LatencyPause(order);
  for (uint64_t sent = 0; sent < order.packets; ++sent) {
    const uint64_t stamp = Ticks();
    line.store(stamp, std::memory_order_relaxed);
    while (Ticks() < stamp + pause) {
    }
  }
  line.store(0);
  return {};
}

Outcome ReceiveStamps(std::atomic<uint64_t>& line, const Order& order) {
  Series ticks;
  ticks.reserve(order.packets);
  for (uint64_t seen = 1, stamp = 1; stamp != 0; seen = stamp) {
    while ((stamp = line.load(std::memory_order_relaxed)) == seen) {
    }
    if (stamp != 0) ticks.push_back(static_cast<double>(Ticks() - stamp));
  }
  line.store(1);
  Require(!ticks.empty(), "the receiver did not run beside the sender; is the machine busy?");
  return SummariseLatency(ticks);
}

}  // namespace

Pair BareRing(uint32_t entries, bool claims) {
  const std::shared_ptr<Shared> ring = MapShared();
  return {RoleOf([=](const Order& order) { return Send(*ring, entries, claims, order); }),
          RoleOf([=](const Order& order) { return Receive(*ring, entries, order); })};
}

Pair CacheLine() {
  const std::shared_ptr<Shared> shared = MapShared();
  shared->head = 1;
  return {RoleOf([=](const Order& order) { return SendStamps(shared->head, order); }),
          RoleOf([=](const Order& order) { return ReceiveStamps(shared->head, order); })};
}

}  // namespace nicd::bench
