// Firmware's record of each kind of object. Those that move packets are card/'s.
#pragma once

#include <optional>
#include <unordered_set>

#include "tools/nicsim/card/connection.h"
#include "tools/nicsim/card/port.h"
#include "tools/nicsim/pci/firmware/event_queue.h"
#include "tools/nicsim/pci/firmware/resources.h"

namespace nicsim::firmware {

using Uar = ResourceOf<Kind::kUar>;
using Pd = ResourceOf<Kind::kPd>;
using XrcDomain = ResourceOf<Kind::kXrcDomain>;
using TransportDomain = ResourceOf<Kind::kTransportDomain>;
using SharedRq = ResourceOf<Kind::kSharedRq>;  // mlx5_ib makes two for itself. None receives.

struct QueueCounter : ResourceOf<Kind::kQueueCounter> {
  uint32_t out_of_buffer = 0;
};

struct FlowCounter : ResourceOf<Kind::kFlowCounter> {
  FlowCount count;
};

struct Eq : ResourceOf<Kind::kEq> {
  uint32_t uar = 0;
  uint64_t types = 0;
  std::optional<EventQueue> queue;
};

struct Mkey : ResourceOf<Kind::kMkey> {
  ~Mkey() override { Withdraw(); }
  void Withdraw() {
    if (keys != nullptr) std::exchange(keys, nullptr)->Remove(key);
  }

  std::array<uint8_t, 64> context{};
  std::vector<uint64_t> pages;
  MemoryKeys* keys = nullptr;  // While it can be used, under `key`.
  uint32_t key = 0;
};

struct Cq : ResourceOf<Kind::kCq> {
  uint32_t uar = 0;
  bool compresses = false;
  std::optional<CompletionQueue> queue;
};

struct Rq : ResourceOf<Kind::kRq> {
  QueueCounter* counter = nullptr;
  std::optional<ReceiveQueue> queue;
};

struct Tis : ResourceOf<Kind::kTis> {
  bool strict = false;    // It keeps to its own port in a bond.
  uint32_t affinity = 0;  // From 1; 0 for none.
};

struct Sq : ResourceOf<Kind::kSq> {
  uint32_t uar = 0;
  const Tis* tis = nullptr;  // Null for a queue that sends no frames.
  std::optional<SendQueue> queue;
};

struct Qp : ResourceOf<Kind::kQp> {
  uint32_t uar = 0;
  uint32_t state = 0;
  std::unique_ptr<Transport> transport;
  Connection* connection = nullptr;  // The transport, if it is that.
  std::optional<SendQueue> queue;
};

struct Rqt : ResourceOf<Kind::kRqt> {
  uint32_t capacity = 0;
  std::vector<ReceiveQueue*> queues;
};

struct Tir : ResourceOf<Kind::kTir> {
  const Rqt* rqt = nullptr;
  ReceiveQueue* only_queue = nullptr;
  Destination destination;
};

struct Group : ResourceOf<Kind::kFlowGroup> {
  uint32_t table = 0;
  uint32_t first = 0;
  uint32_t last = 0;
  Fields mask{};
  Frame criteria;
  std::unordered_set<Fields, Fields::Hasher> values;
};

// It has an index in its table, not a number, and so is not in the store.
struct Entry : Resource {
  Group* group = nullptr;
  FlowEntry on_card;
};

struct Table : ResourceOf<Kind::kFlowTable> {
  uint32_t type = 0;
  uint32_t level = 0;
  uint32_t size = 0;
  FlowTable on_card;
  std::map<uint32_t, uint32_t> ranges;  // Of its groups, from first index to last.
};

}  // namespace nicsim::firmware
