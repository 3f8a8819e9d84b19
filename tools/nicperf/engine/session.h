// The engine: one side of a connection, on which any number of tests can run.
#pragma once

#include <functional>
#include <vector>

#include "tools/nicperf/engine/channel.h"
#include "tools/nicperf/engine/resources.h"
#include "tools/nicperf/engine/test.h"

namespace nicperf {

struct Result {
  uint64_t operations() const;
  double per_second() const;  // Both directions together.

  Test test;
  std::vector<wire::Tally> tallies;  // Of the sides that initiated; the client's first.
};

// Called now and then during a test, with the operations that this side has completed.
using Progress = std::function<void(uint64_t operations, nicd::Nanos elapsed)>;

class Session {
 public:
  enum class Side { kClient, kServer };

  static absl::StatusOr<Session> Start(Side side, LocalOptions options, std::vector<Nic> nics,
                                       Channel channel);

  // For a client. After a failure, which the peer is told of, the session is over.
  absl::StatusOr<Result> Run(const Test& test, const Progress& progress);
  absl::Status Finish();

  // For a server: runs the client's tests until it finishes.
  absl::Status Serve(const std::function<void(const Result&)>& report, const Progress& progress);

  bool HasThreadDomains() const;
  const std::vector<Nic>& nics() const { return nics_; }

 private:
  Session(Side side, LocalOptions options, std::vector<Nic> nics, Channel channel)
      : side_(side),
        options_(std::move(options)),
        nics_(std::move(nics)),
        channel_(std::move(channel)) {}

  absl::Status Greet();
  absl::Status Tell(absl::Status status) const;

  Side side_;
  LocalOptions options_;
  std::vector<Nic> nics_;
  Channel channel_;
  uint32_t lanes_per_thread_ = 0;

  friend class Trial;
};

}  // namespace nicperf
