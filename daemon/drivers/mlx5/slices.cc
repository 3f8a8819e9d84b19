#include "daemon/drivers/mlx5/slices.h"

#include <infiniband/verbs.h>

#include <bit>

namespace nicd::mlx5 {
namespace {

// First served first. Mirrors take 0 to 7, by rank. The kernel refuses one pattern twice at a
// priority, so each kind of slice has several: for two rules that share a pattern, and for
// replacing an entry with no moment in between.
struct Priorities {
  uint16_t inner;
  uint16_t with_protocol;
  uint16_t with_family;
  uint16_t remainder;
};
constexpr Priorities kLegacy = {0, 0x1f00, 0x1f00, 0xe000};
constexpr Priorities kUsual = {0, 0x0f00, 0x3000, 0xc000};
constexpr Priorities kWithInner = {0x0300, 0x0c00, 0x3000, 0xc000};
static_assert(std::countr_zero(kLegacy.with_protocol) == kMirrorRanks);

constexpr auto kTcp = static_cast<uint8_t>(Protocol::kTcp);
constexpr auto kUdp = static_cast<uint8_t>(Protocol::kUdp);

uint64_t HashFields(bool ipv6, uint8_t protocol) {
  uint64_t fields = ipv6 ? IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6
                         : IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4;
  if (protocol == kTcp) fields |= IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP;
  if (protocol == kUdp) fields |= IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP;
  return fields;
}

uint8_t ExactProtocol(const Pattern& pattern, uint8_t Key::*protocol) {
  return pattern.mask.*protocol == 0xff ? pattern.value.*protocol : 0;
}

// TCP, UDP, and the rest, which without `exact` is the whole pattern again.
std::vector<Pattern> ByProtocol(Pattern pattern, uint8_t Key::*protocol, bool exact) {
  std::vector<Pattern> patterns =
      exact ? WithoutTcpAndUdp(pattern, protocol) : std::vector{pattern};
  pattern.mask.*protocol = 0xff;
  for (const uint8_t value : {kTcp, kUdp}) {
    pattern.value.*protocol = value;
    patterns.insert(patterns.begin(), pattern);
  }
  return patterns;
}

bool MayBeTunnel(const Pattern& pattern) {
  const auto& [value, mask] = pattern;
  return mask.protocol == 0 ||
         (value.protocol == kUdp && (kVxlanPort & mask.dst_port) == value.dst_port);
}

class Slicer {
 public:
  Slicer(const Match& match, const Slicing& slicing)
      : match_(match),
        slicing_(slicing),
        hashing_(slicing.hashing),
        priorities_(hashing_.legacy() ? kLegacy
                    : hashing_.inner  ? kWithInner
                                      : kUsual) {}

  std::vector<Slice> Cut() {
    for (const Pattern& pattern : Expand(match_)) {
      const uint16_t type = pattern.value.ethertype;
      if (type == kEthertypeIpv4 || type == kEthertypeIpv6) {
        AddFamily(pattern);
      } else if (pattern.mask.ethertype != 0) {
        slices_.push_back({pattern, priorities_.with_protocol});
      } else {
        AddEveryType(pattern);
      }
    }
    return std::move(slices_);
  }

 private:
  void AddEveryType(const Pattern& whole) {
    if (slicing_.hashes) {
      AddFamily(WithEthertype(whole, kEthertypeIpv4));
      AddFamily(WithEthertype(whole, kEthertypeIpv6));
    }
    for (const Pattern& rest : slicing_.exact_remainder ? WithoutIp(whole) : std::vector{whole})
      slices_.push_back({rest, priorities_.remainder});
  }

  void AddFamily(const Pattern& pattern) {
    if (hashing_.inner && MayBeTunnel(pattern)) AddInner(pattern);
    if (hashing_.legacy() || !hashing_.ports || pattern.mask.protocol != 0)
      return AddOuter(pattern);
    for (const Pattern& part : ByProtocol(pattern, &Key::protocol, slicing_.mirror)) AddOuter(part);
  }

  void AddInner(Pattern pattern) {
    pattern.mask.inner_ip_version = 0xff;
    for (const uint8_t version : {4, 6}) {
      pattern.value.inner_ip_version = version;
      for (const Pattern& part : hashing_.ports
                                     ? ByProtocol(pattern, &Key::inner_protocol, /*exact=*/true)
                                     : std::vector{pattern}) {
        const uint64_t fields = HashFields(version == 6, ExactProtocol(part, &Key::inner_protocol));
        slices_.push_back({part, priorities_.inner, fields | IBV_RX_HASH_INNER,
                           hashing_.kind == Hashing::Kind::kOneWay});
      }
    }
  }

  void AddOuter(const Pattern& pattern) {
    const uint8_t protocol = ExactProtocol(pattern, &Key::protocol);
    Slice slice = {
        pattern, protocol != 0 ? priorities_.with_protocol : priorities_.with_family,
        HashFields(pattern.value.ethertype == kEthertypeIpv6, hashing_.ports ? protocol : 0),
        hashing_.kind == Hashing::Kind::kOneWay};
    const std::optional<Prefix>& dst = match_.dst;
    if (!hashing_.GroupsGoOneWay(protocol) || (dst && !dst->HasMulticast()))
      return slices_.push_back(slice);
    // The first byte of the MAC address tells a group in three slices, where the IP address would
    // take up to nine. It is 01 or 33 for a group, ff for broadcast, and even for a host.
    if (match_.dst_mac || (dst && dst->IsMulticast())) {
      slice.one_way =
          !match_.dst_mac || (dst && dst->IsMulticast()) || ((*match_.dst_mac)[0] & 0x81) == 0x01;
      return slices_.push_back(slice);
    }
    for (const uint8_t value : {0x00, 0x01, 0x81}) {
      slice.pattern.value.dst_mac[0] = value;
      slice.pattern.mask.dst_mac[0] = value == 0 ? 0x01 : 0x81;
      slice.one_way = value == 0x01;
      slices_.push_back(slice);
    }
  }

  const Match& match_;
  const Slicing& slicing_;
  const Hashing hashing_;
  const Priorities priorities_;
  std::vector<Slice> slices_;
};

}  // namespace

std::vector<Slice> SlicesOf(const Match& match, const Slicing& slicing) {
  return Slicer(match, slicing).Cut();
}

}  // namespace nicd::mlx5
