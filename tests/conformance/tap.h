// A reader of one queue that copies out all it is given.
#pragma once

#include <ostream>
#include <stdexcept>
#include <vector>

#include "daemon/control/flow.h"
#include "tests/support/frames.h"

namespace nicd::test {

struct Packet {
  Frame bytes;
  std::vector<shm::Descriptor> links;

  const shm::Descriptor& last() const { return links.back(); }
};

struct Gap {
  shm::GapReason reason;
  uint64_t lost;
  size_t packets_before;

  bool operator==(const Gap&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Gap& gap) {
    return out << gap.lost << " lost for reason " << static_cast<int>(gap.reason) << " after "
               << gap.packets_before;
  }
};

class Tap {
 public:
  enum class Mode { kRead, kHold, kStopped };  // kHold reads, but releases nothing.

  Tap(Flow& flow, uint32_t queue, uint32_t ring_entries);
  ~Tap() { Detach(std::nullopt); }

  void Drain();

  // The bytes of the packets read since the last call.
  std::vector<Frame> Take();

  // What the pool holds now where these links point.
  Frame BytesOf(const std::vector<shm::Descriptor>& links) const;

  Mode mode = Mode::kRead;
  std::vector<Packet> packets;
  std::vector<Gap> gaps;
  std::optional<shm::EndReason> end;

 private:
  void Detach(std::optional<shm::EndReason> reason);

  Flow* flow_;
  Peer peer_;
  shm::Fd near_;
  shm::Fd far_;
  Attachment attachment_;
  shm::Mapping ring_memory_;
  shm::Mapping cursor_memory_;
  shm::Mapping pool_;
  shm::RingReader ring_;
  uint64_t position_ = 0;
};

// The value, or an exception with the status, which fails the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

}  // namespace nicd::test
