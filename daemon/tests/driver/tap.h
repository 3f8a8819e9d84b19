// A reader of one queue that copies out all it is given. It needs no socket, so a test can step it.
#pragma once

#include <vector>

#include "daemon/control/live/flow.h"
#include "shm/ring_reader.h"
#include "tests/support/checks.h"

namespace nicd::test {

struct Packet {
  Frame bytes;
  std::vector<shm::Descriptor> links;

  const shm::Descriptor& last() const { return links.back(); }
};

class Tap {
 public:
  enum class Mode { kRead, kHold, kStopped };  // kHold reads, but releases nothing.

  Tap(Flow& flow, uint32_t queue, uint32_t ring_entries);
  ~Tap() { Detach(std::nullopt); }

  void Drain();
  bool attached() const { return flow_ != nullptr; }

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
  shm::Mapping tables_;
  shm::RingReader ring_;
  uint64_t position_ = 0;
};

}  // namespace nicd::test
