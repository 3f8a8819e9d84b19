// A reader's entries, a batch at a time.
#pragma once

#include <nicd/nicd.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "client/streams/clock.h"

namespace nicd::streams {

class Inlet {
 public:
  static constexpr size_t kBatch = 256;

  void Attach(nicd_reader* reader) { reader_ = reader; }
  nicd_reader* reader() const { return reader_; }

  // Releases the last batch, and stores the next in `entries`. Returns a status.
  int Refill(std::span<const nicd_entry>& entries) {
    if (count_ > 0) nicd_release_all(reader_);
    count_ = nicd_receive(reader_, entries_, kBatch);
    entries = {entries_, static_cast<size_t>(std::max(count_, 0))};
    return std::min(count_, 0);
  }

 private:
  nicd_reader* reader_ = nullptr;
  int count_ = 0;
  nicd_entry entries_[kBatch];
};

// Sleeps until a reader has entries, or until `deadline`. Returns a status.
inline int AwaitReaders(std::span<nicd_reader* const> readers, int64_t deadline) {
  pollfd watched[64];
  readers = readers.first(std::min(readers.size(), std::size(watched)));
  for (size_t i = 0; i < readers.size(); ++i) {
    if (const int armed = nicd_arm(readers[i]); armed != 0) return std::min(armed, 0);
    watched[i] = {.fd = nicd_fd(readers[i]), .events = POLLIN};
  }
  const timespec left = ToTimespec(std::max<int64_t>(deadline - Now(), 0));
  if (ppoll(watched, readers.size(), &left, nullptr) >= 0) return NICD_OK;
  return errno == EINTR ? NICD_E_INTERRUPTED : NICD_E_SYSTEM;
}

}  // namespace nicd::streams
