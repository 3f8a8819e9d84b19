#include "tests/support/igmp.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <sstream>

namespace nicd::test {
namespace {

uint16_t Word(Bytes bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

void Append(Frame& frame, const std::string& address, bool ipv6) {
  frame.resize(frame.size() + (ipv6 ? 16 : 4));
  inet_pton(ipv6 ? AF_INET6 : AF_INET, address.c_str(), &frame.back() - (ipv6 ? 15 : 3));
}

std::string Text(Bytes bytes, size_t at, bool ipv6) {
  std::array<char, INET6_ADDRSTRLEN> text;
  return inet_ntop(ipv6 ? AF_INET6 : AF_INET, &bytes[at], text.data(), text.size());
}

uint16_t MldChecksum(Bytes addresses, Bytes message) {
  Frame covered(addresses.begin(), addresses.end());
  covered.insert(covered.end(), {uint8_t(message.size() >> 8), uint8_t(message.size()), 0, 58});
  covered.insert(covered.end(), message.begin(), message.end());
  return InternetChecksum(covered);
}

// Empty unless the packet has a hop limit of 1, a router alert and right checksums.
Bytes MessageOf(Bytes ip, bool ipv6) {
  if (ipv6) {
    if (ip.size() < 56 || ip[6] != 0 || ip[7] != 1 || ip[40] != 58 || ip[42] != 5) return {};
    const Bytes message = ip.subspan(48, Word(ip, 4) - 8);
    return MldChecksum(ip.subspan(8, 32), message) == 0 ? message : Bytes();
  }
  if (ip.size() < 32 || ip[0] != 0x46 || ip[8] != 1 || ip[9] != kIgmp || ip[20] != 0x94) return {};
  const Bytes message = ip.subspan(24, Word(ip, 2) - 24);
  return InternetChecksum(ip.first(24)) == 0 && InternetChecksum(message) == 0 ? message : Bytes();
}

}  // namespace

Frame Build(const Query& query) {
  const bool ipv6 = query.ipv6;
  const uint32_t ms = query.max_response_ms;
  Frame message = ipv6 ? Frame{130, 0, 0, 0, uint8_t(ms >> 8), uint8_t(ms), 0, 0}
                       : Frame{0x11, uint8_t(ms / 100), 0, 0};
  Append(message, query.group, ipv6);
  if (!query.old) message.insert(message.end(), {2, 125, 0, 0});
  const std::string source = ipv6 ? "fe80::1" : "198.51.100.1";
  const std::string to = !query.group.empty() ? query.group : ipv6 ? "ff02::1" : "224.0.0.1";
  Frame addresses;
  for (const std::string& address : {source, to}) Append(addresses, address, ipv6);
  const uint16_t checksum = ipv6 ? MldChecksum(addresses, message) : InternetChecksum(message);
  std::memcpy(&message[2], &checksum, sizeof checksum);
  if (ipv6) message.insert(message.begin(), {58, 0, 5, 2, 0, 0, 1, 0});

  Frame frame =
      FrameBuilder(
          {.vlans = query.vlans, .src = source, .dst = to, .protocol = ipv6 ? uint8_t{0} : kIgmp})
          .With(message);
  if (ipv6) frame[14 + 4 * query.vlans.size() + 7] = 1;  // The hop limit.
  return frame;
}

std::vector<std::string> ReadReports(std::span<const Frame> frames) {
  constexpr std::array kTypes = {"?",          "is-include", "is-exclude", "to-include",
                                 "to-exclude", "allow",      "block"};
  std::vector<std::string> lines;
  for (const Frame& frame : frames) {
    size_t at = 12;
    std::ostringstream tags;
    for (; Word(frame, at) == 0x8100 || Word(frame, at) == 0x88a8; at += 4)
      tags << " vlan " << std::hex << Word(frame, at) << ":" << std::dec
           << Word(frame, at + 2) % 4096;
    const bool ipv6 = Word(frame, at) == 0x86dd;
    const size_t size = ipv6 ? 16 : 4;
    const Bytes message = MessageOf(Bytes(frame).subspan(at + 2), ipv6);
    const uint8_t type = message.empty() ? 0 : message[0];
    const bool leave = type == (ipv6 ? 132 : 0x17);
    if (leave || type == (ipv6 ? 131 : 0x16))
      lines.push_back(Text(message, ipv6 ? 8 : 4, ipv6) + (leave ? " old-leave" : " old-report") +
                      tags.str());
    if (type != (ipv6 ? 143 : 0x22)) continue;
    at = 8;
    for (int record = 0; record < Word(message, 6); ++record) {
      std::string line = Text(message, at + 4, ipv6) + " " + kTypes.at(message[at]);
      const size_t end = at + 4 + size * (1 + Word(message, at + 2));
      for (at += 4 + size; at < end; at += size) line += " " + Text(message, at, ipv6);
      lines.push_back(line + tags.str());
    }
  }
  return lines;
}

}  // namespace nicd::test
