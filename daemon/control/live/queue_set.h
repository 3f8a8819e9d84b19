// A flow's queues and their pools. Making and freeing them is slow.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <vector>

#include "daemon/control/wanted.h"
#include "daemon/drivers/driver.h"
#include "daemon/util/headroom.h"

namespace nicd {

// What a driver would make of a flow, before any of it is made.
struct Blueprint {
  static absl::StatusOr<FlowOptions> OptionsOf(const WantedFlow& flow);

  // On the driver's worker.
  static absl::StatusOr<Blueprint> Draw(Driver& driver, FlowOptions options);

  uint64_t Blocks() const;       // Of each queue.
  uint64_t SpareBlocks() const;  // Those beyond the driver's share.
  uint64_t HostBytes() const;    // Of each queue's pool.

  Pool::Geometry PoolGeometry() const;

  // For how many readers the default quota is sized. It fails if `spec` asks for too many.
  absl::StatusOr<uint32_t> Readers(const v1::FlowSpec& spec) const;

  void AddTo(Demand& demand) const;

  FlowOptions options;
  QueuePlan plan;
};

struct QueueSet {
  struct Source {
    size_t huge_pools = 0;  // How many may take huge pages.
    const std::atomic<bool>* cancelled = nullptr;
    shm::Fd dmabuf;
    uint64_t dmabuf_offset = 0;
  };

  // The caller has found the headroom for the blueprint's demand.
  static absl::StatusOr<std::shared_ptr<QueueSet>> Create(Blueprint blueprint, Source source);

  Blueprint blueprint;
  shm::Fd dmabuf;  // Keeps the memory alive for as long as the card may write there.
  std::vector<std::unique_ptr<Queue>> queues;
  std::set<uint32_t> numa_nodes;
  std::vector<std::string> notes;
};

}  // namespace nicd
