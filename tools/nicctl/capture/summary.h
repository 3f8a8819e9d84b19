// What a capture says of itself when it ends.
#pragma once

#include <array>
#include <nicd/nicd.hpp>
#include <string>

namespace nicd::ctl {

struct CaptureSummary {
  // For a gap or a RESET.
  void Count(Packet notice);

  std::string Text() const;
  std::string Json(const std::string& flow) const;

  uint64_t written = 0;
  uint64_t filtered = 0;
  uint64_t lost = 0;
  bool resumed = false;
  // By reason, and then restarts: packets if the reason has a count, and otherwise events.
  std::array<uint64_t, NICD_GAP_REASON_SLOTS + 1> losses = {};
};

}  // namespace nicd::ctl
