// A sender whose waits end on a stop signal, or when nothing has left for too long.
#pragma once

#include <nicd/send.h>

#include <chrono>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace nicd::ctl {

// Calls that wait fail with Cancelled or DeadlineExceeded.
class Outbox {
 public:
  static absl::StatusOr<Outbox> Open(const std::string& run_dir, const std::string& interface,
                                     std::chrono::seconds patience, bool reconnect = false);

  // Queues a copy of `frame`, waiting for room. `flags` are of nicd_link_flag.
  absl::Status Send(std::span<const uint8_t> frame, uint32_t flags = 0);

  // Waits until every frame has completed, whatever its outcome.
  absl::Status Drain() { return WaitUntilPending(0); }

  // Its counts of links are counts of frames.
  nicd_sender_info info() const;

  uint64_t sent() const;

 private:
  using Handle = std::unique_ptr<nicd_sender, decltype(&nicd_sender_close)>;

  Outbox(Handle sender, std::string interface, std::chrono::seconds patience)
      : sender_(std::move(sender)), interface_(std::move(interface)), patience_(patience) {}

  absl::Status WaitForRoom();
  absl::Status WaitUntilPending(uint64_t most);
  absl::Status LastError() const;

  Handle sender_;
  std::string interface_;
  std::chrono::seconds patience_;
};

}  // namespace nicd::ctl
