// One thread of a test: it issues requests over its lanes in rotation, and serves their receives.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "base/clock.h"
#include "tools/nicperf/engine/lane.h"

namespace nicperf {

// Written by the coordinating thread, and read by every worker.
struct Signals {
  std::atomic<bool> go = false;
  std::atomic<bool> time_is_up = false;
  std::atomic<bool> abort = false;
  std::atomic<bool> peer_done = false;  // Its tally may then be read.
  std::atomic<uint32_t> credits = 0;    // Requests that each thread may have outstanding.
};

class alignas(128) Worker {
 public:
  Worker(const Test& test, std::vector<Lane*> lanes, uint32_t index, uint32_t proxy_block_bytes,
         const Signals& signals);

  // Returns once this thread's own requests have completed.
  absl::Status Initiate();
  // Returns once the peer is done and each lane has received what `expected` says of it.
  absl::Status Serve(const wire::Tally& expected);

  uint64_t completions() const { return completions_.load(std::memory_order_relaxed); }
  uint64_t retries = 0;
  std::vector<uint32_t> latencies;  // Nanoseconds, of the latest operations.

 private:
  bool MayStart() const;
  absl::Status Stream();
  absl::Status PostBatch(Lane& lane, uint32_t count);
  absl::Status PostStagedBlock(Lane& lane);
  absl::Status CompareAndSwap();
  absl::Status Post(Lane& lane, ibv_send_wr* first);
  absl::StatusOr<std::span<const ibv_wc>> Poll(ibv_cq* cq);
  absl::Status ServeReceives();
  void CountCompleted(Lane& lane, uint64_t messages);
  void RecordLatency(nicd::Nanos since);

  const Test& test_;
  const std::vector<Lane*> lanes_;
  const uint32_t index_;
  const uint32_t proxy_block_bytes_;
  const Signals& signals_;
  const uint64_t quota_;  // Messages to issue, unless time is up first.
  uint64_t started_ = 0;
  uint32_t outstanding_ = 0;   // Work requests.
  uint32_t staged_bytes_ = 0;  // Of the message that the proxy is in the middle of.
  uint64_t latency_count_ = 0;
  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> segments_;
  std::array<ibv_wc, 32> polled_;
  std::atomic<uint64_t> completions_ = 0;
};

}  // namespace nicperf
