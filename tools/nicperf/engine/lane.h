// One reliable connection, with its buffers.
#pragma once

#include <memory>

#include "tools/nicperf/engine/resources.h"
#include "tools/nicperf/engine/test.h"

namespace nicperf {

struct Registered {
  static absl::StatusOr<Registered> Create(const Nic& nic, MemoryKind kind, uint32_t gpu,
                                           const LocalOptions& options, uint64_t bytes, int access);

  ibv_sge Segment(uint64_t offset, uint32_t length) const {
    return {address + offset, length, mr->lkey};
  }

  std::unique_ptr<Memory> memory;
  verbs::Mr mr;  // Null in a GPU buffer that only a proxy reads.
  uint64_t address = 0;
};

struct Lane {
  struct Setup {
    const Nic& nic;
    ibv_pd* pd;  // The NIC's, or a thread domain on it.
    const LocalOptions& options;
    const Test& test;
    uint32_t gpu;
    bool initiates;
    bool is_target;
  };
  static absl::StatusOr<std::unique_ptr<Lane>> Create(const Setup& setup);

  // With atomics, the peer gets `counter` in place of this lane's buffer.
  wire::Endpoint Describe(const Registered* counter) const;
  absl::Status Connect(const wire::Endpoint& remote);
  absl::Status PostReceives(uint32_t count);

  // With `--verify`. Each side's sources hold a pattern of its own, which the other's sinks must
  // get.
  absl::Status FillSources(uint64_t seed);
  absl::Status CheckSinks(uint64_t peer_seed, uint64_t messages) const;

  const Nic& nic;
  const Test& test;
  const Slots slots;
  Registered buffer;
  Registered staging;  // The proxy's blocks.
  uint64_t staging_blocks = 0;
  uint64_t staged = 0;
  verbs::Cq send_cq;
  verbs::Cq receive_cq;
  verbs::Qp qp;
  wire::Endpoint peer;

  uint64_t posted = 0;  // Messages.
  uint64_t completed = 0;
  uint64_t receives_posted = 0;
  uint64_t received = 0;
};

}  // namespace nicperf
