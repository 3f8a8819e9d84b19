// A doorbell register of a UAR page within a process. It is plain memory there, so only the latest
// writes are seen.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tools/nicsim/card/hardware.h"

namespace nicsim {

struct DoorbellRegister {
  // Libraries alternate between a register's two halves, and may map its page in two ways.
  static constexpr size_t kPlaces = 4;
  using Values = std::array<uint64_t, kPlaces>;

  Values Read() const;

  std::array<const uint64_t*, kPlaces> places{};
  uint32_t queues = 0;
  bool rung = false;
};

// Checks, as far as can be seen, that one send queue's driver writes the register.
class DoorbellAudit {
 public:
  DoorbellAudit(Hardware& hardware, DoorbellRegister& doorbell, uint32_t queue);
  DoorbellAudit(const DoorbellAudit&) = delete;
  ~DoorbellAudit();

  void Watch();
  void Executed(uint64_t first_8_bytes) { last_wqe_ = first_8_bytes; }

  // A driver writes the record first, so the two can be compared only once it has stopped.
  void Conclude();

 private:
  Hardware& hardware_;
  DoorbellRegister& register_;
  const uint32_t queue_;
  const DoorbellRegister::Values inherited_;  // What earlier queues left in it.
  // A queue that was there first can, after a reset, write the inherited value over ours.
  const bool may_be_restored_;
  uint64_t last_wqe_ = 0;  // The first 8 bytes of the last WQE since a reset.
};

}  // namespace nicsim
