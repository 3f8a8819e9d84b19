// A record of any common link type, as the Ethernet frame that it was or would have been.
#pragma once

#include <string>

#include "capture/format.h"

namespace nicd::capture {

inline constexpr size_t kEthernetHeaderBytes = 14;

struct Frame {
  // Made up where the record has none. An address that cannot be known is zero.
  std::optional<std::array<uint8_t, kEthernetHeaderBytes>> header;
  std::span<const uint8_t> rest;  // Valid until the next read.
  uint32_t wire_bytes = 0;        // Without the FCS, and never less than `size`.
  uint64_t nanoseconds = 0;
  uint32_t link_type = 0;  // Unless it is convertible, the frame is empty.

  size_t size() const { return (header ? kEthernetHeaderBytes : 0) + rest.size(); }
  bool snapped() const { return size() < wire_bytes; }
  // As much of it as fits.
  void CopyTo(std::span<uint8_t> to) const;
};

bool IsConvertible(uint32_t link_type);
Frame ToEthernet(const Record& record);

// "link type IEEE802_11 (105); nicd reads ...".
std::string DescribeUnconvertible(uint32_t link_type);

}  // namespace nicd::capture
