// Runs an arbiter over flows until they end, or a signal or a limit stops it.
#pragma once

#include <functional>
#include <nicd/streams.hpp>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Failures of the library throw Error.
class Merger {
 public:
  struct Output {
    std::function<absl::Status(const nicd_event&)> write;
    std::function<absl::Status()> flush;
  };

  Merger(const GlobalOptions& global, const StreamOptions& options,
         const nicd_arbiter_options& arbiter_options);

  absl::Status Run(const Output& output);

  const nicd_protocol& protocol() const { return protocol_; }
  const Arbiter& arbiter() const { return arbiter_; }
  uint64_t written_packets() const { return written_; }

 private:
  bool Step(const Output& output, std::chrono::nanoseconds timeout);
  void Drain(const Output& output);
  bool is_wanted() const;

  const StreamOptions& options_;
  const nicd_protocol protocol_;
  std::vector<Reader> readers_;
  Arbiter arbiter_;
  uint64_t written_ = 0;
  absl::Status status_;
};

}  // namespace nicd::ctl
