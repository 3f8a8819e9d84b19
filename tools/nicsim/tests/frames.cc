#include "tools/nicsim/tests/frames.h"

#include <arpa/inet.h>

#include <random>

namespace nicsim {
namespace {

void Put16(Frame& frame, size_t at, size_t value) {
  frame[at] = value >> 8;
  frame[at + 1] = value;
}

uint32_t Sum(const Frame& frame, size_t from, size_t to) {
  uint32_t sum = 0;
  for (size_t i = from; i < to; ++i) sum += (i - from) % 2 == 0 ? frame[i] << 8 : frame[i];
  return sum;
}

// Never 0, which UDP reserves.
uint16_t Checksum(uint32_t sum) { return 0xffff - sum % 0xffff; }

}  // namespace

Frame MakeFrame(const FrameSpec& spec) {
  Frame frame = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
  frame.resize(spec.size);
  const size_t l3 = spec.vlan ? 18 : 14;
  if (spec.vlan) {
    Put16(frame, 12, 0x8100);
    Put16(frame, 14, *spec.vlan);
  }

  size_t l4 = l3 + 20;
  uint32_t addresses = 0;
  if (spec.src.find(':') == std::string::npos) {
    Put16(frame, l3 - 2, 0x0800);
    frame[l3] = 0x45;
    Put16(frame, l3 + 2, spec.size - l3);
    Put16(frame, l3 + 6, spec.fragment ? 0x2000 : 0);
    Put16(frame, l3 + 8, 64 << 8 | spec.protocol);
    inet_pton(AF_INET, spec.src.c_str(), &frame[l3 + 12]);
    inet_pton(AF_INET, spec.dst.c_str(), &frame[l3 + 16]);
    Put16(frame, l3 + 10, Checksum(Sum(frame, l3, l4)));
    addresses = Sum(frame, l3 + 12, l4);
  } else {
    l4 = l3 + 40;
    Put16(frame, l3 - 2, 0x86dd);
    frame[l3] = 0x60;
    Put16(frame, l3 + 4, spec.size - l4);
    Put16(frame, l3 + 6, spec.protocol << 8 | 64);
    inet_pton(AF_INET6, spec.src.c_str(), &frame[l3 + 8]);
    inet_pton(AF_INET6, spec.dst.c_str(), &frame[l3 + 24]);
    addresses = Sum(frame, l3 + 8, l4);
    if (spec.fragment || spec.hop_by_hop) {
      frame[l3 + 6] = spec.fragment ? 44 : 0;
      frame[l4] = spec.protocol;
      frame[l4 + 3] = spec.fragment;
      l4 += 8;
    }
  }

  const bool udp = spec.protocol == IPPROTO_UDP;
  Put16(frame, l4, spec.src_port);
  Put16(frame, l4 + 2, spec.dst_port);
  Put16(frame, l4 + (udp ? 4 : 12), udp ? spec.size - l4 : 0x5002);
  std::minstd_rand random(spec.seed);
  for (size_t i = l4 + (udp ? 8 : 20); i < spec.size; ++i) frame[i] = random() >> 8;
  Put16(frame, l4 + (udp ? 6 : 16),
        Checksum(addresses + spec.protocol + (spec.size - l4) + Sum(frame, l4, spec.size)));
  return frame;
}

std::vector<Frame> RandomFrames(size_t count, size_t max_size, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Frame> frames;
  for (size_t i = 0; i < count; ++i) {
    const size_t size = 60 + random() % (max_size - 59);
    frames.push_back(MakeFrame({.size = size, .seed = static_cast<uint32_t>(random())}));
  }
  return frames;
}

}  // namespace nicsim
