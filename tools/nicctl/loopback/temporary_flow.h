// The flow that the loopback test receives on, for as long as it runs.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "shm/fd.h"

namespace nicd::ctl {

class TemporaryFlow {
 public:
  static constexpr uint64_t kPoolBytes = 16 << 20;

  // Takes frames to `mac` from and to a UDP port that no socket and no other flow is using.
  static absl::StatusOr<std::unique_ptr<TemporaryFlow>> Add(const std::string& run_dir,
                                                            const std::string& interface,
                                                            const std::string& mac, bool dmabuf);
  TemporaryFlow(const TemporaryFlow&) = delete;
  TemporaryFlow& operator=(const TemporaryFlow&) = delete;
  ~TemporaryFlow() { Remove().IgnoreError(); }

  const std::string& name() const { return name_; }
  uint16_t port() const { return port_; }

  // For a caller that wants to hear of a failure.
  absl::Status Remove();

 private:
  explicit TemporaryFlow(std::string run_dir) : run_dir_(std::move(run_dir)) {}
  absl::Status ReservePort();

  const std::string run_dir_;
  shm::Fd reservation_;
  uint16_t port_ = 0;
  std::string name_;  // Empty while there is no flow.
};

}  // namespace nicd::ctl
