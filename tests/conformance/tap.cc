#include "tests/conformance/tap.h"

namespace nicd::test {

void Tap::Drain() {
  while (!stopped && !end) {
    const client::Batch batch = reader_.TryReceive();
    if (batch.empty()) return;
    for (const client::Packet packet : batch) {
      if (packet.is_gap()) {
        gaps.push_back({shm::GapReason{packet.reason()}, packet.lost(), packets.size()});
      } else if (packet.is_end()) {
        end = packet.reason();
      } else {
        Frame bytes(packet.size());
        packet.CopyTo(bytes);
        packets.push_back({std::move(bytes), {packet.links().begin(), packet.links().end()}});
      }
    }
    reader_.ReleaseAll();
  }
}

std::vector<Frame> Tap::Take() {
  std::vector<Frame> frames;
  for (Received& packet : std::exchange(packets, {})) frames.push_back(std::move(packet.bytes));
  return frames;
}

uint64_t Tap::OffsetInPool(const nicd_entry& link) const {
  return link.data - static_cast<const uint8_t*>(reader_.regions().at(0).base);
}

}  // namespace nicd::test
