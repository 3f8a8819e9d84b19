// IGMP (RFC 2236, RFC 3376) and MLD (RFC 2710, RFC 3810) on the wire, from a host's side.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/address.h"
#include "base/clock.h"

namespace nicd::igmp {

using Bytes = std::vector<uint8_t>;

// MLDv1 is IGMPv2 for IPv6, and MLDv2 is IGMPv3.
enum class Version { k1, k2, k3 };
const char* Name(Version version, bool ipv6);

struct Query {
  bool ipv6 = false;
  Version version = Version::k3;
  std::optional<Prefix> group;  // Nothing in a general query.
  Nanos max_response = 0;
  uint16_t vlan = 0;  // In the outer tag.
  Bytes tags;         // As they stand in the frame.
};

// The frame may be cut short after the query's fixed part.
std::optional<Query> ParseQuery(std::span<const uint8_t> frame);

// A pcap filter for what may be a query, under up to two tags.
std::string QueryFilter();

struct Record {
  enum class Type : uint8_t {
    kIsInclude = 1,
    kIsExclude = 2,
    kToInclude = 3,  // With no source, it leaves the group.
    kToExclude = 4,
    kAllow = 5,
  };

  Type type;
  Prefix group;
  std::vector<Prefix> sources;
};

struct Reporter {
  Mac mac;
  Bytes tags;
  std::optional<Prefix> address;  // For IPv6, a link-local one.
};

// Whole Ethernet frames, for records of one family.
std::vector<Bytes> BuildReports(std::span<const Record> records, Version version,
                                const Reporter& reporter);

}  // namespace nicd::igmp
