// What nicd asks of a driver. Each interface has a worker thread, on which every call here is made
// but CountReaders, so a driver may take its time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/dataplane/poller_set.h"
#include "daemon/dataplane/queue.h"
#include "daemon/drivers/host/host_port.h"
#include "daemon/flow/rss.h"
#include "daemon/flow/rule.h"
#include "daemon/util/event_loop.h"
#include "proto/nicd.pb.h"

namespace nicd {

inline constexpr uint32_t kDefaultReaders = 8;
// With a quota of one block, a reader would lose packets at the end of each.
inline constexpr uint32_t kMinQuotaBlocks = 2;

struct FlowOptions {
  v1::FlowSpec spec;  // Checked, with its defaults filled in, and without its rules.
  // For each queue: the spec's, or what the driver's plan asked for, or its part of a dma-buf.
  uint64_t pool_bytes = 0;
  bool default_pool = false;  // Nobody chose that size, so a driver may ask for more.
  Hashing hashing;
};

// How a driver wants a flow's queues made.
struct QueuePlan {
  uint64_t pool_bytes = 0;  // If it wants other than the default.
  uint32_t block_bytes = 0;
  uint32_t descriptors_per_block = 0;  // The most that the driver makes of one.
  uint32_t stride_bytes = 0;
  bool takes_dmabuf = false;
  bool tunes_card = false;           // It heeds `delay_drop` and `end_padding`, or notes why not.
  uint32_t payload_block_bytes = 0;  // With a split: what each block takes of the dma-buf.
  Queue::Shape shape = {};
  std::optional<uint32_t> numa_node;
  std::vector<Poller*> pollers;  // One for each queue.
  std::vector<std::string> notes;
  // What the driver itself takes for each queue, roughly.
  uint64_t driver_bytes = 0;
  uint32_t driver_descriptors = 0;
  uint32_t driver_mappings = 0;
};

using Queues = std::span<const std::unique_ptr<Queue>>;

// A driver's side of one flow. Once it is destroyed, nothing writes to the flow's pools.
class Receiver {
 public:
  virtual ~Receiver() = default;

  // All or nothing; live on return. A rule overlaps those of other flows only for the moment in
  // which it changes hands, and never in a mirror. Either flow may then get a packet.
  virtual absl::Status AddRules(std::span<const Rule> rules) = 0;
  virtual void RemoveRules(std::span<const uint32_t> ids) = 0;

  // Changes its ports, or which way it hashes. No packet is lost in the change.
  virtual absl::Status SetHashing(Hashing hashing) = 0;

  // Packets that matched the rules, received or not.
  virtual std::optional<uint64_t> Matched() = 0;

  // Why no packet can arrive at present, if so.
  virtual absl::Status Health() const = 0;

  // Ways in which the present rules fall short of what was asked.
  virtual std::vector<std::string> Notes() const { return {}; }
};

class Sender;

struct SendPlan {
  Poller* poller = nullptr;
  uint32_t longest_frame = 0;
  std::string mac;
};

// A driver's side of one sender. Once it is destroyed, nothing reads the sender's buffers.
class Transmitter {
 public:
  virtual ~Transmitter() = default;
};

struct InterfaceInfo {
  std::string driver;
  std::string identity;  // Equal for two interfaces that would be the same port.
  absl::Status health;
  std::string rx_mode;
  std::string rx_mode_reason;
  std::string device;
  std::string netdev;
  std::string pci_address;
  std::string mac;
  std::optional<uint32_t> mtu;
  std::optional<uint32_t> numa_node;
  std::vector<std::string> notes;
};

struct InterfaceCounters {
  std::optional<uint64_t> port_drops;
  std::optional<uint64_t> out_of_buffer;
  std::optional<uint64_t> link_drops;
  uint64_t link_downs = 0;
  uint64_t device_failures = 0;
};

// One interface. It outlives its receivers.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual InterfaceInfo Describe() = 0;
  virtual InterfaceCounters ReadCounters() = 0;

  // Null for an interface that has no network to ask.
  virtual HostPort* host_port() = 0;

  virtual absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) = 0;

  // `queues` were made by the plan for these options, and outlive the receiver.
  virtual absl::StatusOr<std::unique_ptr<Receiver>> Open(const FlowOptions& options,
                                                         Queues queues) = 0;

  // For a driver that can change its receive mode under its flows. If it fails, the old one stays.
  virtual absl::Status CheckMode(const std::string& /*rx_mode*/) { return absl::OkStatus(); }
  virtual absl::Status SetMode(const std::string& /*rx_mode*/) { return absl::OkStatus(); }

  // On the control thread: a client has begun (+1) to read all its queues of a flow, or is about to
  // stop (-1).
  virtual void CountReaders(int /*change*/) {}

  virtual absl::StatusOr<SendPlan> PlanSender() {
    return Refused("this kind of interface cannot send");
  }

  // Connects `sender`, which is on the plan's poller and outlives the transmitter, to a queue of
  // its own.
  virtual absl::StatusOr<std::unique_ptr<Transmitter>> OpenSender(Sender& /*sender*/) {
    return PlanSender().status();
  }
};

// What a driver lives in.
struct DriverContext {
  EventLoop& loop;  // The worker's.
  PollerSet& pollers;
};

}  // namespace nicd
