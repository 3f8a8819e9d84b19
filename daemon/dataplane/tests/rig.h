// A queue with a driver and readers that a test steps.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <deque>

#include "daemon/dataplane/poller_set.h"
#include "daemon/dataplane/queue_lane.h"
#include "shm/ring_reader.h"

namespace nicd {

using shm::Descriptor;
using shm::GapReason;
using shm::Mapping;

inline constexpr uint32_t kSlotsPerBlock = 512;

// A driver whose packets are their own sequence numbers, eight bytes to a link.
class Source final : public Task {
 public:
  explicit Source(Queue& queue)
      : queue_(queue), block_(queue.TakeBlock()), table_(queue.pool().OpenTable(block_)) {}

  void Send(uint32_t packets, uint32_t links = 1) {
    while (packets > 0) {
      const std::span out =
          table_.subspan(slot_, std::min(kSlotsPerBlock - slot_, Burst::kMaxDescriptors));
      Burst burst = {.descriptors = out.data(), .block = block_};
      for (; packets > 0 && slot_ + links <= kSlotsPerBlock && burst.count + links <= out.size();
           --packets) {
        for (uint32_t link = 1; link <= links; ++link) {
          const uint64_t offset = queue_.pool().OffsetOf(block_) + 8 * uint64_t{slot_++};
          std::memcpy(queue_.pool().data() + offset, &sent_, 8);
          out[burst.count++] = {
              .offset = offset, .length = 8, .flags = uint16_t(link < links ? shm::kMore : 0)};
        }
        ++sent_;
        ++burst.packets;
      }
      if (burst.count > 0) queue_.Publish(burst);
      if (slot_ + links > kSlotsPerBlock) {
        queue_.pool().Drop(block_);
        block_ = queue_.TakeBlock();
        table_ = queue_.pool().OpenTable(block_);
        slot_ = 0;
      }
    }
  }

  // Loses sequence numbers before the queue.
  void Omit(uint64_t packets) { sent_ += packets; }
  void Lose(GapReason reason, uint64_t packets) {
    Omit(packets);
    queue_.ReportLoss(reason, packets);
  }

  // From any thread.
  void Order(uint64_t packets) { eventfd_write(orders_.get(), packets); }

  bool Poll() override {
    eventfd_t packets = 0;
    if (eventfd_read(orders_.get(), &packets) != 0) return false;
    Send(packets);
    return true;
  }
  int wake_fd() const override { return orders_.get(); }
  Nanos Arm() override { return kNever; }
  uint64_t sent() const { return sent_; }

 private:
  Queue& queue_;
  BlockId block_;
  std::span<Descriptor> table_;
  uint32_t slot_ = 0;
  uint64_t sent_ = 0;
  shm::Fd orders_{eventfd(0, EFD_NONBLOCK)};
};

inline uint16_t VersionUnderTest() { return testing::WithParamInterface<uint16_t>::GetParam(); }

// Checks that every sequence number is either delivered or inside a gap, that it is the packet's
// index, and that a packet's bytes are still its own when it is released.
class Client {
 public:
  Client(Queue& queue, uint32_t quota, uint32_t entries, uint64_t first = 0,
         uint16_t version = VersionUnderTest(), bool named = false, const Place* place = nullptr)
      : expected_(first) {
    std::array<int, 2> pair = {};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair.data()), 0);
    daemon_end_.Reset(pair[0]);
    socket_.Reset(pair[1]);
    lane_ = *QueueLane::Create(queue, quota, entries, version);
    EXPECT_TRUE(lane_->Offer(pair[0], 0));
    shm::QueueOffer lane;
    std::array<shm::Fd, shm::kMaxMessageFds> fds;
    EXPECT_GT(shm::ReceiveMessage(pair[1], &lane, sizeof lane, fds), 0);
    ring_memory_ = Mapping::Of(fds[0].get(), lane.ring_bytes, Mapping::Access::kRead);
    cursor_memory_ = Mapping::Of(fds[1].get(), lane.cursor_bytes, Mapping::Access::kReadWrite);
    pool_ = Mapping::Of(fds[2].get(), lane.regions[0].bytes, Mapping::Access::kRead);
    if (fds[3])
      tables_ = Mapping::Of(fds[3].get(), lane.table_bytes, Mapping::Access::kRead,
                            Mapping::Pages::kOnDemand, lane.table_offset);
    ring = shm::RingReader(ring_memory_.data(), cursor_memory_.data(), tables_.data());
    EXPECT_TRUE(shm::SealRegion(fds[1].get()));
    EXPECT_TRUE(lane_->memory()->Adopt().ok());
    lane_->Start(pair[0], 0, named, place);
  }

  void Read() {
    for (const uint64_t head = ring.Refresh(); next_ < head; ++next_) {
      const Descriptor& d = ring.RunAt(next_).front();
      EXPECT_TRUE(next_ + 1 < head || (d.flags & shm::kMore) == 0);
      numbers_.push_back(expected_);
      if (tables_ && (d.flags & shm::kEnd) == 0 && shm::PositionOf(ring.SlotAt(next_)) == next_) {
        EXPECT_EQ(shm::IndexOf(ring.SlotAt(next_)), expected_);
      }
      if ((d.flags & shm::kEnd) != 0) {
        end = static_cast<shm::EndReason>(d.rule);
      } else if ((d.flags & shm::kGap) != 0) {
        lost.at(d.rule) += d.offset;
        expected_ += d.offset;
        ++gaps;
        log.emplace_back(GapReason{d.rule}, expected_ - d.offset, d.offset);
      } else if ((d.flags & shm::kMore) == 0) {
        ++expected_;
        ++delivered;
      }
    }
  }

  void Release(size_t most = SIZE_MAX) {
    for (; most > 0 && !numbers_.empty(); --most, numbers_.pop_front()) {
      const Descriptor& d = ring[next_ - numbers_.size()];
      if ((d.flags & (shm::kGap | shm::kEnd)) != 0) continue;
      uint64_t number = 0;
      std::memcpy(&number, pool_.data() + d.offset, 8);
      ASSERT_EQ(number, numbers_.front());
    }
    ring.Release(next_ - numbers_.size());
  }

  void Drain() {
    Read();
    Release();
  }

  int TakeWakeUps(int timeout_ms = 0) {
    pollfd readable = {.fd = socket_.get(), .events = POLLIN};
    poll(&readable, 1, timeout_ms);
    int count = 0;
    for (char byte = 0; recv(socket_.get(), &byte, 1, MSG_DONTWAIT) == 1;) ++count;
    return count;
  }

  uint64_t accounted() const { return expected_; }
  uint64_t FirstUnreleased() const { return numbers_.empty() ? expected_ : numbers_.front(); }
  bool HasNews() { return ring.Refresh() != next_; }
  uint64_t Lost(GapReason reason) const { return lost[static_cast<size_t>(reason)]; }
  QueueLane& lane() { return *lane_; }

  shm::RingReader ring;
  uint64_t delivered = 0;
  uint64_t gaps = 0;
  std::array<uint64_t, shm::kGapReasons> lost = {};
  std::vector<std::tuple<GapReason, uint64_t, uint64_t>>
      log;  // Each gap, where it is, and its count.
  std::optional<shm::EndReason> end;

 private:
  Mapping pool_;
  Mapping tables_;
  uint64_t expected_;
  uint64_t next_ = 0;
  std::deque<uint64_t> numbers_;  // Of the descriptors read and not released.
  shm::Fd socket_;
  shm::Fd daemon_end_;
  Mapping ring_memory_;
  Mapping cursor_memory_;
  std::unique_ptr<QueueLane> lane_;
};

// By the protocol of its readers.
class DataPlane : public testing::TestWithParam<uint16_t> {
 protected:
  static constexpr uint32_t kBlocks = 33;

  void Idle(Nanos time = 50 * kMillisecond) { poller_->Step(now_ += time); }

  // Without those that the history keeps.
  uint32_t FreeBlocks() {
    queue_.Audit();
    return queue_.pool().free_blocks();
  }

  // Until the poller has nothing more for it.
  void CatchUp(Client& client) {
    for (int quiet = 0; quiet < 2; quiet = client.HasNews() ? 0 : quiet + 1) {
      client.Drain();
      Idle();
    }
  }

  Nanos now_ = kSecond;
  std::unique_ptr<Poller> poller_ = *Poller::Create(0, std::nullopt);
  Queue queue_{*poller_,
               *Pool::Create({uint64_t{kBlocks} * 4096, 4096, kSlotsPerBlock}, {}),
               {1, shm::Clock::kNone}};
  Source source_{queue_};
};

}  // namespace nicd
