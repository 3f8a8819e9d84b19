#include "daemon/flow/pattern.h"

#include <algorithm>
#include <bit>

namespace nicd {
namespace {

struct PortMask {
  uint16_t value;
  uint16_t mask;
};

// The fewest aligned powers of two that tile the range: 30 at most.
std::vector<PortMask> Tile(PortRange range) {
  std::vector<PortMask> tiles;
  for (uint32_t port = range.first, size = 0; port <= range.last; port += size) {
    size = std::min(1U << std::countr_zero(port | 0x10000), std::bit_floor(range.last - port + 1));
    tiles.push_back({static_cast<uint16_t>(port), static_cast<uint16_t>(~(size - 1))});
  }
  return tiles;
}

Pattern WithoutPorts(const Match& match) {
  Pattern pattern = {};
  auto& [value, mask] = pattern;
  if (match.dst)
    std::tie(value.dst_ip, mask.dst_ip) = std::pair(match.dst->bytes, match.dst->Mask());
  if (match.src)
    std::tie(value.src_ip, mask.src_ip) = std::pair(match.src->bytes, match.src->Mask());
  if (match.dst_mac) {
    value.dst_mac = *match.dst_mac;
    mask.dst_mac.fill(0xff);
  }
  if (match.src_mac) {
    value.src_mac = *match.src_mac;
    mask.src_mac.fill(0xff);
  }
  if (match.vlan) {
    value.vlan = *match.vlan;
    mask.vlan = 0x0fff;
    value.traits |= Key::kTagged;
  }
  if (match.protocol != Protocol::kAny) {
    value.protocol = static_cast<uint8_t>(match.protocol);
    mask.protocol = 0xff;
  }
  if (!match.dst_ports.any() || !match.src_ports.any()) value.traits |= Key::kHasPorts;
  mask.traits = value.traits;
  return pattern;
}

// A number is neither if it departs from both in a bit that they share. Otherwise it must follow
// each in some bit, and going round the other bits in a circle, it changes from one to the other.
template <typename Number>
std::vector<Pattern> WithNeither(Pattern pattern, Number Key::*field, Number one, Number other) {
  std::vector<Pattern> patterns;
  const auto add = [&](Number mask, Number value) {
    pattern.mask.*field = mask;
    pattern.value.*field = value;
    patterns.push_back(pattern);
  };
  const Number differing = one ^ other;
  Number previous = std::bit_floor(differing);
  for (Number bit = 1; bit != 0; bit <<= 1) {
    if ((differing & bit) == 0) {
      add(bit, ~one & bit);
    } else {
      add(previous | bit, (one & previous) | (other & bit));
      previous = bit;
    }
  }
  return patterns;
}

}  // namespace

Pattern WithEthertype(Pattern pattern, uint16_t ethertype) {
  pattern.value.ethertype = ethertype;
  pattern.mask.ethertype = 0xffff;
  return pattern;
}

std::vector<Pattern> WithoutIp(Pattern pattern) {
  return WithNeither(pattern, &Key::ethertype, kEthertypeIpv4, kEthertypeIpv6);
}

std::vector<Pattern> WithoutTcpAndUdp(Pattern pattern, uint8_t Key::*protocol) {
  return WithNeither(pattern, protocol, static_cast<uint8_t>(Protocol::kTcp),
                     static_cast<uint8_t>(Protocol::kUdp));
}

size_t CountPatterns(const Match& match) {
  const auto tiles = [](PortRange ports) {
    return ports.any() || ports.first == ports.last ? 1 : Tile(ports).size();
  };
  const size_t families = !match.ethertype && match.protocol != Protocol::kAny ? 2 : 1;
  return tiles(match.dst_ports) * tiles(match.src_ports) * families;
}

std::vector<Pattern> Expand(const Match& match) {
  std::vector<Pattern> patterns;
  Pattern pattern = WithoutPorts(match);
  for (const PortMask dst : Tile(match.dst_ports)) {
    for (const PortMask src : Tile(match.src_ports)) {
      pattern.value.dst_port = dst.value;
      pattern.mask.dst_port = dst.mask;
      pattern.value.src_port = src.value;
      pattern.mask.src_port = src.mask;
      if (match.ethertype) {
        patterns.push_back(WithEthertype(pattern, *match.ethertype));
      } else if (match.protocol != Protocol::kAny) {
        patterns.push_back(WithEthertype(pattern, kEthertypeIpv4));
        patterns.push_back(WithEthertype(pattern, kEthertypeIpv6));
      } else {
        patterns.push_back(pattern);
      }
    }
  }
  return patterns;
}

}  // namespace nicd
