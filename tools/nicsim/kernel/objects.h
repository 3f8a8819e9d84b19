// The kernel's record of each verbs object.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/mlx5-abi.h>

#include <memory>
#include <optional>
#include <vector>

#include "tools/nicsim/card/connection.h"
#include "tools/nicsim/kernel/device.h"
#include "tools/nicsim/kernel/event_pipe.h"

namespace nicsim {

class KernelObject {
 public:
  KernelObject(Device& device, Object kind) : device_(device), kind_(kind) { ++live(); }
  KernelObject(const KernelObject&) = delete;
  virtual ~KernelObject() {
    for (KernelObject* used : uses_) --used->users_;
    --live();
  }

  // Keeps `other` from being destroyed before this object.
  void Use(KernelObject& other) {
    uses_.push_back(&other);
    ++other.users_;
  }

  Object kind() const { return kind_; }
  uint32_t users() const { return users_; }

 protected:
  Device& device() const { return device_; }

 private:
  uint64_t& live() { return device_.stats().objects[static_cast<size_t>(kind_)]; }

  Device& device_;
  Object kind_;
  uint32_t users_ = 0;
  std::vector<KernelObject*> uses_;
};

template <Object which>
struct ObjectOfKind : KernelObject {
  static constexpr Object kKind = which;
  explicit ObjectOfKind(Device& device) : KernelObject(device, which) {}
};

struct Pd : ObjectOfKind<Object::kPd> {
  using ObjectOfKind::ObjectOfKind;

  uint32_t number = device().next_number++;
};

struct Mr : ObjectOfKind<Object::kMr> {
  Mr(Device& device, const Region& region, uint64_t locked)
      : ObjectOfKind(device),
        key(std::exchange(device.next_key, device.next_key + 0x100)),
        length(region.length),
        locked(locked) {
    device.port.keys().Put(key, region);
    device.stats().relaxed_regions +=
        (region.access & IBV_ACCESS_RELAXED_ORDERING) && device.profile().Has(kRelaxedOrdering);
    device.stats().registered_bytes += length;
    device.locked_bytes += locked;
  }
  ~Mr() override {
    device().port.keys().Remove(key);
    device().stats().registered_bytes -= length;
    device().locked_bytes -= locked;
  }

  uint32_t key;
  uint64_t length;
  uint64_t locked;
  Mapping dmabuf;
};

struct Channel : ObjectOfKind<Object::kChannel> {
  using ObjectOfKind::ObjectOfKind;

  std::shared_ptr<EventPipe> pipe = std::make_shared<EventPipe>(8);
};

struct Cq : ObjectOfKind<Object::kCq> {
  using ObjectOfKind::ObjectOfKind;

  uint64_t user_handle = 0;
  std::shared_ptr<EventPipe> channel;
  bool compresses = false;
  bool wants_ticks = false;
  uint32_t completion_events = 0;
  uint32_t async_events = 0;
  std::optional<CompletionQueue> queue;
};

struct Wq : ObjectOfKind<Object::kWq> {
  Wq(Device& device, const WorkRing& ring, const ReceiveQueue::Format& format)
      : ObjectOfKind(device), queue(device.port.hardware(), ring, format) {}

  ReceiveQueue queue;
  uint32_t state = IBV_WQS_RESET;  // The last that was asked for. The card may know better.
};

struct Table : ObjectOfKind<Object::kTable> {
  using ObjectOfKind::ObjectOfKind;

  std::vector<ReceiveQueue*> queues;
};

// A hash QP has a destination and no queues of its own.
struct Qp : ObjectOfKind<Object::kQp> {
  using ObjectOfKind::ObjectOfKind;

  uint8_t state = 0;  // Of enum ibv_qp_state.
  bool hashing = false;
  Destination destination;
  std::optional<ReceiveQueue> receive;
  ReceiveQueue* only_queue = nullptr;
  std::optional<Connection> connection;
  std::optional<SendQueue> send;
};

struct Counters : ObjectOfKind<Object::kCounters> {
  using ObjectOfKind::ObjectOfKind;

  FlowCount count;
  std::vector<mlx5_ib_flow_counters_desc> layout;
};

struct Flow : ObjectOfKind<Object::kFlow> {
  using ObjectOfKind::ObjectOfKind;
  ~Flow() override {
    if (rule.entry != nullptr) device().flow_tables.Remove(rule);
  }

  FlowRule rule;
};

}  // namespace nicsim
