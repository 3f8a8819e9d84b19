#include "tools/nicctl/loopback/pattern.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace nicd::ctl {
namespace {

constexpr size_t kIp = 14;  // The header's offset.
constexpr size_t kUdpHeaderBytes = 8;

absl::Status ReadMac(const std::string& text, uint8_t* mac) {
  if (std::sscanf(text.c_str(), "%2hhx:%2hhx:%2hhx:%2hhx:%2hhx:%2hhx", mac, mac + 1, mac + 2,
                  mac + 3, mac + 4, mac + 5) == 6) {
    return absl::OkStatus();
  }
  return Refused("both interfaces need a MAC address; see nicctl list-interfaces");
}

bool FindAddress(const PortAddresses& port, int family, uint8_t* address) {
  return std::ranges::any_of(
      port.ips, [&](const std::string& ip) { return inet_pton(family, ip.c_str(), address) == 1; });
}

// Within 169.254.1.0 to 169.254.254.255 (RFC 3927).
void DeriveAddress(const uint8_t* mac, uint8_t* address) {
  const uint8_t derived[16] = {169, 254, static_cast<uint8_t>(1 + mac[4] % 254), mac[5]};
  std::ranges::copy(derived, address);
}

uint32_t SumWords(std::span<const uint8_t> bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  return sum;
}

// The word that makes a sum a multiple of 0xffff. It is never 0xffff itself.
uint16_t Complement(uint32_t sum) { return (0xffff - sum % 0xffff) % 0xffff; }

void PutWord(uint8_t* at, uint16_t word) {
  at[0] = word >> 8;
  at[1] = word & 0xff;
}

}  // namespace

absl::StatusOr<nicd_udp_headers> HeadersBetween(const PortAddresses& from,
                                                const PortAddresses& to) {
  nicd_udp_headers headers = {.ip_version = 4};
  NICD_RETURN_IF_ERROR(ReadMac(from.mac, headers.source_mac));
  NICD_RETURN_IF_ERROR(ReadMac(to.mac, headers.destination_mac));
  const auto both_have = [&](int family) {
    return FindAddress(from, family, headers.source) &&
           FindAddress(to, family, headers.destination);
  };
  if (both_have(AF_INET)) return headers;
  if (both_have(AF_INET6)) {
    headers.ip_version = 6;
    return headers;
  }
  if (!FindAddress(from, AF_INET, headers.source))
    DeriveAddress(headers.source_mac, headers.source);
  if (!FindAddress(to, AF_INET, headers.destination)) {
    DeriveAddress(headers.destination_mac, headers.destination);
  }
  return headers;
}

std::string AddressText(const nicd_udp_headers& headers, const uint8_t* address) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(headers.ip_version == 6 ? AF_INET6 : AF_INET, address, text, sizeof text);
}

TestPattern::TestPattern(const nicd_udp_headers& headers, uint32_t size, uint64_t seed)
    : ipv6_(headers.ip_version == 6), udp_(kIp + (ipv6_ ? 40 : 20)), seed_(seed), blank_(size) {
  nicd_build_udp(&headers, size - udp_ - kUdpHeaderBytes, blank_.data(), size);
}

TestPattern::Frame TestPattern::ToSend(uint64_t number) const {
  Frame frame = blank_;
  const std::span<uint8_t> payload = std::span(frame).subspan(udp_ + kUdpHeaderBytes);
  uint64_t state = seed_ + number;
  for (size_t i = 0; i < payload.size(); ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator.
    payload[i] = i < 4 ? number >> (8 * i) : state >> 56;
  }
  return frame;
}

TestPattern::Frame TestPattern::Expected(uint64_t number) const {
  Frame frame = ToSend(number);
  const std::span<const uint8_t> ip = std::span(frame).subspan(kIp, udp_ - kIp);
  const std::span<const uint8_t> udp = std::span(frame).subspan(udp_);
  if (!ipv6_) PutWord(&frame[kIp + 10], Complement(SumWords(ip)));
  const uint16_t checksum =
      Complement(SumWords(ip.last(ipv6_ ? 32 : 8)) + IPPROTO_UDP + udp.size() + SumWords(udp));
  PutWord(&frame[udp_ + 6], checksum == 0 ? 0xffff : checksum);  // 0 would mean "none".
  return frame;
}

std::optional<std::string> TestPattern::Difference(uint64_t number,
                                                   std::span<const uint8_t> received) const {
  const Frame expected = Expected(number);
  const auto [wanted, got] = std::ranges::mismatch(expected, received);
  std::string text;
  if (received.size() != expected.size()) {
    text = absl::StrFormat("has %d bytes, not %d", received.size(), expected.size());
  }
  if (wanted != expected.end() && got != received.end()) {
    const size_t offset = wanted - expected.begin();
    absl::StrAppendFormat(&text, "%sdiffers at byte %d (%s): expected 0x%02x, received 0x%02x",
                          text.empty() ? "" : ", and ", offset, FieldAt(offset), *wanted, *got);
  }
  if (text.empty()) return std::nullopt;
  return absl::StrCat("frame ", number, " ", text);
}

const char* TestPattern::FieldAt(size_t offset) const {
  if (offset < kIp) return "Ethernet header";
  if (!ipv6_ && (offset == kIp + 10 || offset == kIp + 11)) return "IP checksum";
  if (offset < udp_) return "IP header";
  if (offset < udp_ + 6) return "UDP header";
  return offset < udp_ + kUdpHeaderBytes ? "UDP checksum" : "payload";
}

}  // namespace nicd::ctl
