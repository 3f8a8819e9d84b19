#include "daemon/drivers/host/igmp.h"

#include <linux/if_ether.h>
#include <netinet/icmp6.h>
#include <netinet/igmp.h>

#include <algorithm>

#include "daemon/drivers/software/parse.h"
#include "daemon/util/checksum.h"

namespace nicd::igmp {
namespace {

using View = std::span<const uint8_t>;

constexpr uint8_t kIgmpV3Report = 0x22;
constexpr uint8_t kMldV2Report = 143;

// Fits the smallest MTU that IPv6 allows, with the IP header and its router alert.
constexpr size_t kMostReportBytes = 1280 - 48;

uint16_t Word(View bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

void Append(Bytes& to, View bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }
void AppendWord(Bytes& to, size_t word) {
  to.insert(to.end(), {static_cast<uint8_t>(word >> 8), static_cast<uint8_t>(word)});
}

// A code with its top bit set is a floating-point number, with three bits of exponent.
uint32_t Decode(uint32_t code, int mantissa_bits) {
  const uint32_t hidden = 1U << mantissa_bits;
  if (code < hidden << 3) return code;
  return (code % hidden | hidden) << ((code >> mantissa_bits & 7) + 3);
}

uint64_t PseudoHeaderSum(View addresses, size_t message_bytes) {
  return OnesSum(addresses) + htonl(message_bytes) + htonl(IPPROTO_ICMPV6);
}

void PutChecksum(std::span<uint8_t> covered, size_t at, uint64_t sum = 0) {
  const uint16_t checksum = ChecksumOf(sum + OnesSum(covered));
  std::memcpy(&covered[at], &checksum, sizeof checksum);
}

// Routers ignore an MLD report from the unspecified address, so a port with none takes the one that
// the kernel would give it. IGMP has 0.0.0.0 for this.
Prefix SourceOf(const Reporter& reporter, bool ipv6) {
  if (reporter.address) return *reporter.address;
  if (!ipv6) return {.length = 32};
  const Mac& mac = reporter.mac;
  return {.ipv6 = true,
          .length = 128,
          .bytes = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2],
                    0xff, 0xfe, mac[3], mac[4], mac[5]}};
}

// 224.0.0.N or ff02::N.
Prefix LocalGroup(bool ipv6, uint8_t number) {
  const Prefix first = ipv6 ? Prefix{true, 128, {0xff, 0x02}} : Prefix{false, 32, {224}};
  return first.Host(number);
}

// `message` has its checksum in bytes 2 and 3, which are still zero.
Bytes FrameOf(Bytes message, const Prefix& to, const Reporter& reporter) {
  Bytes ip;
  if (to.ipv6) {
    ip = {0x60, 0, 0, 0};
    AppendWord(ip, 8 + message.size());
    ip.insert(ip.end(), {IPPROTO_HOPOPTS, /*hop limit*/ 1});
  } else {
    ip = {0x46, 0xc0};
    AppendWord(ip, 24 + message.size());
    ip.insert(ip.end(), {0, 0, 0x40, 0, /*time to live*/ 1, IPPROTO_IGMP, 0, 0});
  }
  Append(ip, SourceOf(reporter, to.ipv6).address());
  Append(ip, to.address());
  PutChecksum(message, 2, to.ipv6 ? PseudoHeaderSum(View(ip).subspan(8), message.size()) : 0);
  // The router alert.
  Append(ip, to.ipv6 ? Bytes{IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0} : Bytes{0x94, 4, 0, 0});
  if (!to.ipv6) PutChecksum(ip, 10);

  Bytes frame;
  Append(frame, MacOfGroup(to));
  Append(frame, reporter.mac);
  Append(frame, reporter.tags);
  AppendWord(frame, to.ipv6 ? ETH_P_IPV6 : ETH_P_IP);
  Append(frame, ip);
  Append(frame, message);
  frame.resize(std::max<size_t>(frame.size(), ETH_ZLEN));
  return frame;
}

// Before version 3 a message has one group, and no sources.
std::optional<Bytes> OldReport(const Record& record, Version version, const Reporter& reporter) {
  const bool ipv6 = record.group.ipv6;
  const bool leaves = record.type == Record::Type::kToInclude && record.sources.empty();
  if (leaves && version == Version::k1) return std::nullopt;
  Bytes message(ipv6 ? 8 : 4);
  if (ipv6) {
    message[0] = leaves ? MLD_LISTENER_REDUCTION : MLD_LISTENER_REPORT;
  } else if (version == Version::k2) {
    message[0] = leaves ? IGMP_V2_LEAVE_GROUP : IGMP_V2_MEMBERSHIP_REPORT;
  } else {
    message[0] = IGMP_V1_MEMBERSHIP_REPORT;
  }
  Append(message, record.group.address());
  return FrameOf(std::move(message), leaves ? LocalGroup(ipv6, 2) : record.group, reporter);
}

std::vector<Bytes> NewReports(std::span<const Record> records, const Reporter& reporter) {
  const bool ipv6 = records.front().group.ipv6;
  const size_t address_bytes = ipv6 ? 16 : 4;
  std::vector<Bytes> frames;
  Bytes body;
  size_t count = 0;
  const auto finish = [&] {
    Bytes message = {ipv6 ? kMldV2Report : kIgmpV3Report, 0, 0, 0, 0, 0};
    AppendWord(message, std::exchange(count, 0));
    Append(message, std::exchange(body, {}));
    frames.push_back(FrameOf(std::move(message), LocalGroup(ipv6, 0x16), reporter));
  };
  const size_t room = kMostReportBytes - 8;
  for (const Record& record : records) {
    std::span<const Prefix> rest = record.sources;
    do {
      const size_t sources = std::min(rest.size(), (room - 4) / address_bytes - 1);
      if (body.size() + 4 + (1 + sources) * address_bytes > room) finish();
      body.insert(body.end(), {static_cast<uint8_t>(record.type), 0});
      AppendWord(body, sources);
      Append(body, record.group.address());
      for (const Prefix& source : rest.first(sources)) Append(body, source.address());
      ++count;
      rest = rest.subspan(sources);
    } while (!rest.empty());
  }
  finish();
  return frames;
}

}  // namespace

const char* Name(Version version, bool ipv6) {
  if (ipv6) return version == Version::k3 ? "MLDv2" : "MLDv1";
  return std::array{"IGMPv1", "IGMPv2", "IGMPv3"}[static_cast<size_t>(version)];
}

std::optional<Query> ParseQuery(View frame) {
  software::Parsed parsed;
  software::Parse(frame.data(), frame.size(), parsed);
  const bool ipv6 = parsed.key.ethertype == kEthertypeIpv6;
  const size_t old_bytes = ipv6 ? 24 : 8;
  const size_t at = parsed.payload_offset;
  if (at == 0 || parsed.key.protocol != (ipv6 ? int{IPPROTO_ICMPV6} : int{IPPROTO_IGMP}) ||
      at + old_bytes > frame.size() ||
      frame[at] != (ipv6 ? MLD_LISTENER_QUERY : IGMP_MEMBERSHIP_QUERY)) {
    return std::nullopt;
  }
  const View ip = frame.subspan(parsed.ip_offset);
  const size_t end = parsed.ip_offset + (ipv6 ? 40 + Word(ip, 4) : Word(ip, 2));
  if (end != at + old_bytes && end < at + old_bytes + 4) return std::nullopt;
  const View message = frame.first(std::min(end, frame.size())).subspan(at);
  const uint64_t pseudo_header = ipv6 ? PseudoHeaderSum(ip.subspan(8, 32), end - at) : 0;
  if (end <= frame.size() && ChecksumOf(pseudo_header + OnesSum(message)) != 0) return std::nullopt;

  Query query = {.ipv6 = ipv6,
                 .version = end == at + old_bytes ? Version::k2 : Version::k3,
                 .vlan = parsed.key.vlan,
                 .tags = {&frame[12], &frame[parsed.ip_offset - 2]}};
  const Prefix group = Prefix::Of(ipv6 ? message.subspan(8, 16) : message.subspan(4, 4));
  if (group.bytes != IpBytes{}) query.group = group;
  uint32_t code = ipv6 ? Word(message, 4) : message[1];
  if (query.version == Version::k3) code = Decode(code, ipv6 ? 12 : 4);
  if (query.version == Version::k2 && !ipv6 && code == 0) {
    query = {.version = Version::k1, .vlan = query.vlan, .tags = std::move(query.tags)};
    code = 100;
  }
  query.max_response = code * (ipv6 ? kMillisecond : 100 * kMillisecond);
  return query;
}

std::string QueryFilter() {
  constexpr char kQuery[] =
      "(igmp and igmp[0] == 0x11) or (ip6 and ip6[6] == 58 and ip6[40] == 130) or "
      "(ip6 and ip6[6] == 0 and ip6[40] == 58 and ip6[48 + ip6[41] * 8] == 130)";
  return absl::StrCat(kQuery, " or (vlan and (", kQuery, " or (vlan and (", kQuery, "))))");
}

std::vector<Bytes> BuildReports(std::span<const Record> records, Version version,
                                const Reporter& reporter) {
  if (version == Version::k3 && !records.empty()) return NewReports(records, reporter);
  std::vector<Bytes> frames;
  for (const Record& record : records) {
    if (std::optional<Bytes> frame = OldReport(record, version, reporter))
      frames.push_back(*std::move(frame));
  }
  return frames;
}

}  // namespace nicd::igmp
