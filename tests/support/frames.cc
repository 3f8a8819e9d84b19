#include "tests/support/frames.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace nicd::test {
namespace {

constexpr uint64_t kStep = 0x9e3779b97f4a7c15;
constexpr uint8_t kIpv6Fragment = 44;

uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 31)) * kStep;
  x = (x ^ (x >> 29)) * kStep;
  return x ^ (x >> 32);
}

uint64_t FirstWord(uint64_t number, uint64_t seed, size_t length) {
  return Mix(Mix(Mix(seed + 1) + number) + length);
}

void Append(Frame& frame, Bytes bytes) {
  for (const uint8_t byte : bytes) frame.push_back(byte);
}

void Append16(Frame& frame, std::initializer_list<int> values) {
  for (const int value : values) {
    frame.push_back(static_cast<uint8_t>(value >> 8));
    frame.push_back(static_cast<uint8_t>(value));
  }
}

void Put16(uint8_t* at, size_t value) {
  at[0] = static_cast<uint8_t>(value >> 8);
  at[1] = static_cast<uint8_t>(value);
}

Frame Address(const std::string& text, bool ipv6, int host) {
  const std::string chosen =
      text.empty() ? (ipv6 ? "2001:db8::" : "192.0.2.") + std::to_string(host) : text;
  Frame address(ipv6 ? 16 : 4);
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, chosen.c_str(), address.data()) != 1) {
    throw std::invalid_argument("not an address of the frame's family: " + chosen);
  }
  return address;
}

Mac MacFor(const Frame& ip) {
  if (ip.size() == 16 && ip[0] == 0xff) return {0x33, 0x33, ip[12], ip[13], ip[14], ip[15]};
  if (ip.size() == 4 && ip[0] >> 4 == 0xe) {
    return {1, 0, 0x5e, static_cast<uint8_t>(ip[1] & 0x7f), ip[2], ip[3]};
  }
  return {2, 0, 0, 0, 0, 2};
}

}  // namespace

FrameBuilder::FrameBuilder(const Headers& headers)
    : ipv6_((headers.src + headers.dst).find(':') != std::string::npos),
      protocol_(headers.protocol) {
  const Frame src = Address(headers.src, ipv6_, 1);
  const Frame dst = Address(headers.dst, ipv6_, 2);
  Append(header_, headers.dst_mac.value_or(MacFor(dst)));
  Append(header_, headers.src_mac);
  for (size_t i = 0; i < headers.vlans.size(); ++i) {
    Append16(header_, {i + 1 < headers.vlans.size() ? 0x88a8 : 0x8100, headers.vlans[i]});
  }
  Append16(header_, {headers.ethertype != 0 ? headers.ethertype : ipv6_ ? 0x86dd : 0x0800});
  if (headers.ethertype != 0) return;

  ip_ = header_.size();
  const bool whole = headers.fragment == Fragment::kNone;
  const bool first = headers.fragment == Fragment::kFirst;
  if (ipv6_) {
    Append16(header_, {0x6000, 0, 0, (whole ? protocol_ : kIpv6Fragment) << 8 | 64});
  } else {
    Append16(header_, {0x4500, 0, 1, whole ? 0 : first ? 0x2000 : 185, 64 << 8 | protocol_, 0});
  }
  Append(header_, src);
  Append(header_, dst);
  if (ipv6_ && !whole) Append16(header_, {protocol_ << 8, first ? 1 : 185 << 3, 0, 1});

  if (!(whole || first) || (protocol_ != kUdp && protocol_ != kTcp)) return;
  l4_ = header_.size();
  Append16(header_, {headers.src_port, headers.dst_port, 0, 0});
  if (protocol_ == kTcp) Append16(header_, {0, 0, 0x5010, 0xffff, 0, 0});
}

Frame FrameBuilder::With(Bytes payload) const {
  Frame frame(header_.size() + payload.size());
  std::ranges::copy(payload, std::ranges::copy(header_, frame.begin()).out);
  Finish(frame);
  return frame;
}

Frame FrameBuilder::Numbered(uint64_t number, size_t frame_bytes, uint64_t seed) const {
  if (frame_bytes < header_.size()) throw std::invalid_argument("no room for the headers");
  Frame frame(frame_bytes);
  std::ranges::copy(header_, frame.begin());
  FillNumbered(std::span(frame).subspan(header_.size()), number, seed);
  Finish(frame);
  return frame;
}

void FrameBuilder::Finish(Frame& frame) const {
  if (ip_ == 0) return;
  uint8_t* const ip = frame.data() + ip_;
  if (frame.size() - ip_ > 0xffff) throw std::invalid_argument("too long for IP");
  if (ipv6_) {
    Put16(ip + 4, frame.size() - ip_ - 40);
  } else {
    Put16(ip + 2, frame.size() - ip_);
    const uint16_t sum = InternetChecksum({ip, 20});
    std::memcpy(ip + 10, &sum, sizeof sum);
  }
  if (l4_ == 0) return;
  uint8_t* const l4 = frame.data() + l4_;
  const size_t length = frame.size() - l4_;
  if (protocol_ == kUdp) Put16(l4 + 4, length);
  const uint16_t pseudo = ~InternetChecksum(ipv6_ ? Bytes(ip + 8, 32) : Bytes(ip + 12, 8),
                                            htons(protocol_) + htons(length));
  uint16_t sum = InternetChecksum({l4, length}, pseudo);
  if (sum == 0 && protocol_ == kUdp) sum = 0xffff;
  std::memcpy(l4 + (protocol_ == kUdp ? 6 : 16), &sum, sizeof sum);
}

void FillNumbered(std::span<uint8_t> payload, uint64_t number, uint64_t seed) {
  if (payload.size() < kMinNumberedPayload) throw std::invalid_argument("no room for the number");
  std::memcpy(payload.data(), &number, 8);
  uint64_t word = FirstWord(number, seed, payload.size());
  size_t at = 8;
  for (; at + 8 <= payload.size(); at += 8, word += kStep) std::memcpy(&payload[at], &word, 8);
  std::memcpy(payload.data() + at, &word, payload.size() - at);
}

std::optional<uint64_t> CheckNumbered(Bytes payload, uint64_t seed) {
  if (payload.size() < kMinNumberedPayload) return std::nullopt;
  uint64_t number = 0;
  std::memcpy(&number, payload.data(), 8);
  uint64_t word = FirstWord(number, seed, payload.size());
  uint64_t wrong = 0;
  size_t at = 8;
  for (; at + 8 <= payload.size(); at += 8, word += kStep) {
    uint64_t found = 0;
    std::memcpy(&found, &payload[at], 8);
    wrong |= found ^ word;
  }
  if (wrong != 0 || std::memcmp(payload.data() + at, &word, payload.size() - at) != 0) {
    return std::nullopt;
  }
  return number;
}

size_t LengthOf(uint64_t number, size_t least, size_t most) {
  return least + Mix(number + 1) % (most - least + 1);
}

uint16_t InternetChecksum(Bytes bytes, uint64_t initial) {
  uint64_t sum = initial;
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], 8);
    sum += (word >> 32) + (word & 0xffffffff);
  }
  uint64_t tail = 0;
  if (at < bytes.size()) std::memcpy(&tail, &bytes[at], bytes.size() - at);
  sum += (tail >> 32) + (tail & 0xffffffff);
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

}  // namespace nicd::test
