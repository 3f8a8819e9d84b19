// The loopback test's frames: what to send, what must arrive, and how two of them differ.
#pragma once

#include <nicd/send.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace nicd::ctl {

struct PortAddresses {
  std::string mac;
  std::vector<std::string> ips;
};

// IPv4 if both ports have it, or else IPv6 if both have that. Otherwise IPv4, and a port without
// it gets a link-local address made from its MAC. The UDP ports are left 0.
absl::StatusOr<nicd_udp_headers> HeadersBetween(const PortAddresses& from, const PortAddresses& to);

// As in "192.0.2.1". `address` is the source or the destination of `headers`.
std::string AddressText(const nicd_udp_headers& headers, const uint8_t* address);

class TestPattern {
 public:
  using Frame = std::vector<uint8_t>;

  // `size` is a whole frame's, from 64 bytes. `seed` tells this run's frames from another's.
  TestPattern(const nicd_udp_headers& headers, uint32_t size, uint64_t seed);

  // With its checksums 0, for the port to fill in.
  Frame ToSend(uint64_t number) const;

  // With checksums from code that shares nothing with the sending side's.
  Frame Expected(uint64_t number) const;

  // Where `received` first differs from that frame, in words.
  std::optional<std::string> Difference(uint64_t number, std::span<const uint8_t> received) const;

 private:
  const char* FieldAt(size_t offset) const;

  const bool ipv6_;
  const size_t udp_;  // The header's offset.
  const uint64_t seed_;
  Frame blank_;
};

}  // namespace nicd::ctl
