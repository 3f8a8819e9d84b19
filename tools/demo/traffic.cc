#include "tools/demo/traffic.h"

#include <algorithm>
#include <random>

namespace nicd::demo {
namespace {

constexpr size_t kIp = 14, kUdp = 34, kPayload = 42;

void Put16(std::span<uint8_t> frame, size_t at, size_t value) {
  frame[at] = static_cast<uint8_t>(value >> 8);
  frame[at + 1] = static_cast<uint8_t>(value);
}

uint32_t Get16(std::span<const uint8_t> frame, size_t at) { return frame[at] << 8 | frame[at + 1]; }

}  // namespace

std::vector<uint8_t> MakeFrame(uint32_t number, uint16_t port) {
  std::mt19937 random(number);
  const size_t longest = number % 16 == 0 ? 9018 : 1514;
  std::vector<uint8_t> frame = {
      2,    0, 0, 0, 0, 2, 2,    0, 0,  0,  0, 1, 0x08, 0x00,  // Ethernet.
      0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, 17, 0, 0,              // IPv4, not to be fragmented, UDP.
      192,  0, 2, 1,                                           // Addresses kept for examples.
      192,  0, 2, 2,
  };
  frame.resize(60 + random() % (longest - 60 + 1));
  std::generate(frame.begin() + kPayload, frame.end(), random);
  Put16(frame, kIp + 2, frame.size() - kIp);
  Put16(frame, kUdp, 50000);
  Put16(frame, kUdp + 2, port);
  Put16(frame, kUdp + 4, frame.size() - kUdp);
  Put16(frame, kPayload, number);
  uint32_t sum = 0;
  for (size_t at = kIp; at < kUdp; at += 2) sum += Get16(frame, at);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  Put16(frame, kIp + 10, ~sum);
  return frame;
}

Verifier::Verifier() {
  for (uint32_t number = 0; number < kFrames; ++number) frames_.push_back(MakeFrame(number));
}

Verifier::Verdict Verifier::Check(std::span<const uint8_t> frame) {
  const uint32_t number = frame.size() >= kPayload + 2 ? Get16(frame, kPayload) : kFrames;
  if (number >= kFrames || !std::ranges::equal(frame, frames_[number])) return Verdict::kWrongBytes;
  if (next_ && *next_ != number) return Verdict::kWrongOrder;
  next_ = (number + 1) % kFrames;
  return Verdict::kGood;
}

void Verifier::Skip(uint64_t lost) {
  if (next_) next_ = (*next_ + lost) % kFrames;
}

}  // namespace nicd::demo
