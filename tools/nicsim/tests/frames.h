// Test frames, with checksums computed apart from the model's.
#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>

#include "tools/nicsim/simulator.h"

namespace nicsim {

struct FrameSpec {
  size_t size = 100;
  uint16_t dst_port = 7;
  uint16_t src_port = 9;
  uint8_t protocol = IPPROTO_UDP;
  std::string src = "10.0.0.1";  // IPv6 if it has a colon.
  std::string dst = "10.0.0.2";
  std::optional<uint16_t> vlan;
  bool fragment = false;
  bool hop_by_hop = false;
  uint32_t seed = 1;
};

Frame MakeFrame(const FrameSpec& spec = {});
std::vector<Frame> RandomFrames(size_t count, size_t max_size, uint32_t seed);

}  // namespace nicsim
