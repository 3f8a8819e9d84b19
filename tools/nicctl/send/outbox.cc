#include "tools/nicctl/send/outbox.h"

#include <algorithm>

#include "base/status.h"
#include "tools/nicctl/stop.h"

namespace nicd::ctl {

absl::StatusOr<Outbox> Outbox::Open(const std::string& run_dir, const std::string& interface,
                                    std::chrono::seconds patience, bool reconnect) {
  const nicd_send_options options = {.size = sizeof options,
                                     .run_dir = run_dir.c_str(),
                                     .flags = reconnect ? uint32_t{NICD_SEND_RECONNECT} : 0};
  nicd_sender* sender = nullptr;
  nicd_error error;
  if (nicd_sender_open(interface.c_str(), &options, &sender, &error) != NICD_OK) {
    return absl::UnavailableError(error.message);
  }
  return Outbox(Handle(sender, nicd_sender_close), interface, patience);
}

absl::Status Outbox::Send(std::span<const uint8_t> frame, uint32_t flags) {
  uint8_t* buffer = nullptr;
  while ((buffer = nicd_sender_alloc(sender_.get(), frame.size())) == nullptr) {
    NICD_RETURN_IF_ERROR(WaitForRoom());
  }
  std::ranges::copy(frame, buffer);
  const nicd_link link = {buffer, static_cast<uint32_t>(frame.size()), flags};
  for (;;) {
    const int taken = nicd_send(sender_.get(), &link, 1);
    if (taken != 0) return taken > 0 ? absl::OkStatus() : LastError();
    NICD_RETURN_IF_ERROR(WaitForRoom());
  }
}

nicd_sender_info Outbox::info() const {
  nicd_sender_info info = {.size = sizeof info};
  nicd_sender_get_info(sender_.get(), &info);
  return info;
}

uint64_t Outbox::sent() const {
  const nicd_sender_info now = info();
  return now.completed - now.refused - now.uncertain;
}

// Half stays queued, so that the port is busy while this process wakes.
absl::Status Outbox::WaitForRoom() {
  const nicd_sender_info now = info();
  return WaitUntilPending((now.taken - now.completed) / 2);
}

absl::Status Outbox::WaitUntilPending(uint64_t most) {
  using Clock = std::chrono::steady_clock;
  uint64_t completed = info().completed;
  for (Clock::time_point progress = Clock::now();;) {
    const int status = nicd_sender_wait(sender_.get(), most, kStopLatency.count());
    if (status == NICD_OK) return absl::OkStatus();
    if (status != NICD_E_TIMEOUT && status != NICD_E_INTERRUPTED) return LastError();
    const uint64_t before = std::exchange(completed, info().completed);
    if (completed != before) {
      progress = Clock::now();
    } else if (StopRequested() && status == NICD_E_TIMEOUT) {
      return absl::CancelledError("interrupted");
    } else if (Clock::now() - progress >= patience_) {
      return absl::DeadlineExceededError(absl::StrCat("timed out: nothing has left ", interface_,
                                                      " for ", patience_.count(),
                                                      " s; is its link down, or nicd?"));
    }
  }
}

absl::Status Outbox::LastError() const {
  return absl::UnavailableError(nicd_sender_last_error(sender_.get()));
}

}  // namespace nicd::ctl
