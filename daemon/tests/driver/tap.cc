#include "daemon/tests/driver/tap.h"

#include <sys/socket.h>

namespace nicd::test {
namespace {

using shm::Mapping;

void Require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

}  // namespace

Tap::Tap(Flow& flow, uint32_t queue, uint32_t ring_entries)
    : flow_(&flow),
      attachment_{peer_, {}, [this](const Farewell& farewell) { Detach(farewell.reason); }} {
  std::array<int, 2> pair = {};
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.data()) == 0, "socketpair");
  near_.Reset(pair[0]);
  far_.Reset(pair[1]);

  auto subscription = Must(
      QueueLane::Create(*flow.queues()[queue], Must(flow.QuotaBlocks(queue, 0)), ring_entries));
  shm::QueueOffer lane;
  std::array<shm::Fd, 4> fds;
  Require(subscription->Offer(far_.get(), queue) &&
              shm::ReceiveMessage(near_.get(), &lane, sizeof lane, fds) > 0,
          "passing the lane");
  ring_memory_ = Mapping::Of(fds[0].get(), lane.ring_bytes, Mapping::Access::kRead);
  cursor_memory_ = Mapping::Of(fds[1].get(), lane.cursor_bytes, Mapping::Access::kReadWrite);
  pool_ = Mapping::Of(fds[2].get(), lane.regions[0].bytes, Mapping::Access::kRead,
                      Mapping::Pages::kOnDemand);
  tables_ = Mapping::Of(fds[3].get(), lane.table_bytes, Mapping::Access::kRead,
                        Mapping::Pages::kOnDemand, lane.table_offset);
  // qemu-user ignores MAP_POPULATE, and the daemon refuses memory that has not been faulted in.
  for (const Mapping* memory : {&ring_memory_, &cursor_memory_}) {
    const volatile uint8_t* bytes = memory->data();
    for (size_t at = 0; at < memory->size(); at += 4096) static_cast<void>(bytes[at]);
  }
  Require(ring_memory_ && cursor_memory_ && pool_ && tables_ && shm::SealRegion(fds[1].get()) &&
              subscription->memory()->Adopt().ok(),
          "mapping");
  ring_ = {ring_memory_.data(), cursor_memory_.data(), tables_.data()};
  subscription->Start(far_.get(), near_.get());
  attachment_.lanes[queue] = std::move(subscription);
  flow.Attach(near_.get(), attachment_, Grant());
  flow.BeginReading(near_.get());
}

void Tap::Detach(std::optional<shm::EndReason> reason) {
  if (flow_ == nullptr) return;
  flow_->EndReading(near_.get());
  for (const auto& [queue, lane] : attachment_.lanes) lane->Stop(reason);
  attachment_.lanes.clear();
  std::exchange(flow_, nullptr)->Detach(near_.get());
}

Frame Tap::BytesOf(const std::vector<shm::Descriptor>& links) const {
  Frame bytes;
  for (const shm::Descriptor& link : links) {
    Require(link.region == 0 && link.offset + link.length <= pool_.size(),
            "a link leaves the pool");
    bytes.insert(bytes.end(), pool_.data() + link.offset, pool_.data() + link.offset + link.length);
  }
  return bytes;
}

void Tap::Drain() {
  if (mode == Mode::kStopped) return;
  std::vector<shm::Descriptor> links;
  for (const uint64_t head = ring_.Refresh(); position_ < head; ++position_) {
    const shm::Descriptor& next = ring_.RunAt(position_).front();
    Require(!end, "a descriptor follows the end");
    Require(links.empty() || (next.flags & (shm::kGap | shm::kEnd)) == 0, "a chain is cut");
    if ((next.flags & shm::kGap) != 0) {
      gaps.push_back({shm::GapReason{next.rule}, next.offset, packets.size()});
    } else if ((next.flags & shm::kEnd) != 0) {
      end = shm::EndReason{next.rule};
    } else {
      links.push_back(next);
      if ((next.flags & shm::kMore) == 0)
        packets.push_back({BytesOf(links), std::exchange(links, {})});
    }
  }
  Require(links.empty(), "the head stands inside a chain");
  if (mode == Mode::kRead) ring_.Release(position_);
}

std::vector<Frame> Tap::Take() {
  std::vector<Frame> frames;
  for (Packet& packet : std::exchange(packets, {})) frames.push_back(std::move(packet.bytes));
  return frames;
}

}  // namespace nicd::test
