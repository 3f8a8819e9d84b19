// A reader that copies whole frames out of host or GPU memory.
#pragma once

#include <nicd/gpu.h>

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace nicd::ctl {

class Inbox {
 public:
  using Frame = std::vector<uint8_t>;

  Inbox() = default;
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox();

  // Before Attach, for a flow that takes a dma-buf.
  absl::Status UseGpu(uint32_t device, uint64_t bytes);

  absl::Status Attach(const std::string& run_dir, const std::string& flow);

  // Empty if none came in time. Counted loss, or the flow's end, is an error.
  absl::StatusOr<std::vector<Frame>> Receive(std::chrono::nanoseconds timeout);

 private:
  absl::Status Append(const nicd_entry& link, Frame& frame) const;

  nicd_gpu_buffer gpu_ = {.size = sizeof gpu_, .dmabuf_fd = -1};
  nicd_reader* reader_ = nullptr;
};

}  // namespace nicd::ctl
