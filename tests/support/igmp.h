// A snooping switch's side of IGMP and MLD. It shares no code with the daemon's.
#pragma once

#include "tests/support/frames.h"

namespace nicd::test {

struct Query {
  bool ipv6 = false;
  bool old = false;   // IGMPv2 or MLDv1.
  std::string group;  // Empty for a general query.
  std::vector<uint16_t> vlans;
  uint32_t max_response_ms = 100;
};

Frame Build(const Query& query);

// A line for each record of the frames that are sound reports, such as "239.1.2.3 is-exclude",
// "ff15::4 allow 2001:db8::1 vlan 8100:100", "239.1.2.3 old-report" or "239.1.2.3 old-leave".
std::vector<std::string> ReadReports(std::span<const Frame> frames);

}  // namespace nicd::test
