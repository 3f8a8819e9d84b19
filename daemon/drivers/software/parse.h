// Reads from a frame's headers what a card would: the key for matching, and the types.
#pragma once

#include <cstdint>

#include "daemon/flow/pattern.h"

namespace nicd::software {

inline constexpr uint32_t kMaxVlanTags = 4;
inline constexpr uint32_t kMaxExtensionHeaders = 8;

// Parsing stops at the first header that is cut short or malformed, and later fields stay 0.
struct Parsed {
  Key key;
  uint16_t flags;           // kIpv4, kIpv6, kTcp, kUdp and kFragment of shm::Flag.
  uint16_t ip_offset;       // 0 without a whole IP header.
  uint16_t payload_offset;  // After the IP headers, and maybe past the end. 0 in a fragment.
};

// If a capture has `snapped` the frame, a TCP or UDP header needs only its ports.
void Parse(const uint8_t* frame, uint32_t length, Parsed& parsed, bool snapped = false);

// The packet inside VXLAN on its usual port, or GRE. False unless that is IP. Offsets count from
// the start of the inner frame or packet.
bool ParseInner(const uint8_t* frame, uint32_t length, const Parsed& outer, Parsed& inner,
                bool snapped = false);

}  // namespace nicd::software
