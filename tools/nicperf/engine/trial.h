// One test on one side, from making its connections to checking its bytes.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "tools/nicperf/engine/session.h"
#include "tools/nicperf/engine/worker.h"

namespace nicperf {

class Trial {
 public:
  Trial(const Session& session, const Test& test);

  absl::StatusOr<Result> Run(const Progress& progress);

 private:
  absl::Status MakeLanes();
  absl::Status Connect();
  absl::Status Meet() const;
  absl::Status Measure(const Progress& progress);
  absl::Status TakePeerTally();
  absl::Status SendTally(nicd::Nanos elapsed, uint32_t throttle);
  absl::Status Verify() const;
  size_t NicOf(size_t lane) const;
  uint64_t Seed(size_t lane, bool ours) const;

  const Session& session_;
  const Test& test_;
  const bool is_client_;
  const bool initiates_;
  const bool is_target_;

  // For atomics: one for each NIC, as NICs are not atomic with each other.
  std::vector<Registered> counters_;
  std::map<std::pair<uint32_t, size_t>, verbs::ThreadDomain> domains_;  // By thread and NIC.
  std::vector<std::unique_ptr<Lane>> lanes_;                            // Thread by thread.
  Signals signals_;
  std::deque<Worker> workers_;
  wire::Tally ours_;
  wire::Tally theirs_;
};

}  // namespace nicperf
