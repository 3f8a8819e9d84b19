#include "tools/nicctl/loopback/inbox.h"

#include <span>

#include "base/status.h"

namespace nicd::ctl {
namespace {

// A gap without a count is only an event: if it cost a frame, the comparison will show that.
absl::Status CheckNotice(const nicd_entry& notice) {
  if ((notice.flags & NICD_END) != 0) {
    return absl::AbortedError(
        absl::StrCat("the test was cut short: ", nicd_end_reason_name(notice.reason)));
  }
  if (nicd_gap_lost(&notice) == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("frames were lost on receipt (",
                                          nicd_gap_reason_name(notice.reason),
                                          "): ", nicd_gap_lost(&notice)));
}

}  // namespace

// The card must stop writing before the memory goes.
Inbox::~Inbox() {
  nicd_detach(reader_);
  nicd_gpu_free(&gpu_);
}

absl::Status Inbox::UseGpu(uint32_t device, uint64_t bytes) {
  nicd_error error;
  if (nicd_gpu_alloc(NICD_GPU_ANY, device, bytes, 0, &gpu_, &error) == NICD_OK) {
    return absl::OkStatus();
  }
  return Refused("cannot use GPU ", device, ": ", error.message);
}

absl::Status Inbox::Attach(const std::string& run_dir, const std::string& flow) {
  const nicd_options options = {
      .size = sizeof options, .flags = NICD_NO_RECONNECT, .run_dir = run_dir.c_str()};
  // With no base, an entry's `data` is its offset in the buffer.
  const nicd_dmabuf dmabuf = {sizeof dmabuf, gpu_.dmabuf_fd, gpu_.dmabuf_offset, gpu_.bytes};
  nicd_error error;
  const int status = dmabuf.fd < 0
                         ? nicd_attach(flow.c_str(), &options, &reader_, &error)
                         : nicd_attach_dmabuf(flow.c_str(), &options, &dmabuf, &reader_, &error);
  return status == NICD_OK ? absl::OkStatus() : absl::UnavailableError(error.message);
}

absl::StatusOr<std::vector<Inbox::Frame>> Inbox::Receive(std::chrono::nanoseconds timeout) {
  nicd_entry entries[2 * NICD_MAX_LINKS];
  std::vector<Frame> frames;
  const int count = nicd_receive_wait(reader_, entries, std::size(entries), timeout.count());
  if (count == NICD_E_INTERRUPTED) return frames;
  if (count < 0) return absl::UnavailableError(nicd_last_error(reader_));
  Frame frame;
  for (const nicd_entry& entry : std::span(entries, count)) {
    if ((entry.flags & NICD_NOTICE) != 0) {
      NICD_RETURN_IF_ERROR(CheckNotice(entry));
      continue;
    }
    NICD_RETURN_IF_ERROR(Append(entry, frame));
    if ((entry.flags & NICD_MORE) == 0) frames.push_back(std::exchange(frame, {}));
  }
  nicd_release_all(reader_);
  return frames;
}

absl::Status Inbox::Append(const nicd_entry& link, Frame& frame) const {
  if (link.memory == NICD_MEMORY_HOST) {
    frame.insert(frame.end(), link.data, link.data + link.length);
    return absl::OkStatus();
  }
  const size_t at = frame.size();
  frame.resize(at + link.length);
  nicd_error error;
  const auto offset = reinterpret_cast<uintptr_t>(link.data);
  if (nicd_gpu_read(&gpu_, offset, frame.data() + at, link.length, &error) == NICD_OK) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(error.message);
}

}  // namespace nicd::ctl
