// The daemon's control plane and one poller, with the caller's thread standing in for all theirs.
#pragma once

#include <memory>
#include <string>

#include "daemon/control/api.h"

namespace nicd::test {

// Its calls throw where they cannot return a status.
class Stepped {
 public:
  // Starts from the state in `state_dir`. `file` must outlive this, and is read again on a reload.
  Stepped(const std::string& state_dir, const Declared* file = nullptr,
          std::span<const uint32_t> cores = {});

  Api& api() const { return *api_; }
  EventLoop& loop() const { return *loop_; }
  PollerSet& pollers() { return pollers_; }
  Flow& FlowNamed(const std::string& name) const;

 private:
  Worker loop_;
  PollerSet pollers_;
  std::unique_ptr<Api> api_;
};

}  // namespace nicd::test
