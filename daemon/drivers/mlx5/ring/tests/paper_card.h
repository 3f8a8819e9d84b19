// A DirectRing over plain memory, where the test plays the card. Offsets and codes are literal
// here, so that a mistake in formats.h cannot cancel itself out.
#pragma once

#include <sys/eventfd.h>

#include <array>
#include <bit>
#include <vector>

#include "daemon/drivers/mlx5/ring/direct_ring.h"
#include "shm/ring_reader.h"

namespace nicd::mlx5 {

struct alignas(64) Bytes64 : std::array<uint8_t, 64> {
  Bytes64& Put(size_t at, size_t size, uint64_t value) {
    for (size_t i = 0; i < size; ++i) (*this)[at + i] = value >> 8 * (size - 1 - i);
    return *this;
  }
};

inline uint64_t BigEndian(const void* bytes, size_t size) {
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | static_cast<const uint8_t*>(bytes)[i];
  return value;
}

inline constexpr uint16_t kGoodUdp4 = 0x0728;

inline Bytes64 Received(uint32_t byte_count, uint16_t stride = 0, uint16_t status = kGoodUdp4) {
  return Bytes64{}.Put(28, 2, status).Put(44, 4, byte_count).Put(60, 2, stride).Put(63, 1, 0x20);
}

inline Bytes64 Failed(uint8_t syndrome, uint32_t byte_count = 0) {
  return Bytes64{}.Put(44, 4, byte_count).Put(55, 1, syndrome).Put(63, 1, 0xe0);
}

struct Mini {
  uint32_t byte_count;
  uint16_t stride = 0;
};

class PaperCard {
 public:
  static constexpr uint32_t kLkey = 0x00abcdef;

  PaperCard(const Layout& layout, uint32_t cq_entries, bool compressed = false,
            DirectRing::Decoder decoder = DirectRing::Decoder::kFastest,
            ibv_context* clock = nullptr)
      : wqe_bytes_(std::bit_ceil(16 * (layout.segments_per_wqe() + (layout.striding() ? 1 : 0)))),
        cq_(cq_entries, Bytes64{}.Put(63, 1, 0xf0)),
        wqes_(layout.wqes() * wqe_bytes_ / 64 + 1),
        poller_(*Poller::Create(0, std::nullopt)),
        queue_(*poller_,
               *Pool::Create({uint64_t{16} * layout.block_bytes(), layout.block_bytes(),
                              layout.descriptors_per_block()},
                             {}),
               {layout.posted_blocks, shm::Clock::kNone}),
        reader_(queue_.pool(),
                {descriptors_.data(),
                 &cursor_,
                 kEntries,
                 shm::Clock::kNone,
                 {queue_.pool().tables(), kEntries}},
                8, -1),
        tail_(descriptors_.data(), &cursor_, queue_.pool().tables()),
        ring_({queue_, layout, kLkey, clock, nullptr, alarm_.get(), tags_},
              {.buf = cq_.data(),
               .dbrec = cq_record_.data(),
               .cqe_cnt = cq_entries,
               .cqe_size = 64,
               .cq_uar = uar_.data(),
               .cqn = 0x123456},
              {.buf = wqes_.data(),
               .dbrec = wq_record_.data(),
               .wqe_cnt = layout.wqes(),
               .stride = wqe_bytes_},
              compressed, decoder) {
    queue_.Attach(reader_);
    ring_.Start();
  }

  void Write(const Bytes64& cqe, uint32_t slots = 1) {
    Slot(0) = cqe;
    Slot(0)[63] |= produced_ / cq_.size() % 2;
    produced_ += slots;
  }

  // Leaves alone the slots that hold no array, as the card does.
  void WriteBlock(const std::vector<Mini>& minis, const Bytes64& title = Received(0)) {
    for (size_t i = 0; i < minis.size(); ++i) {
      Slot(i < 8 ? 1 : i / 8 * 8)
          .Put(i % 8 * 8, 2, 0xc5c5)
          .Put(i % 8 * 8 + 2, 2, minis[i].stride)
          .Put(i % 8 * 8 + 4, 4, minis[i].byte_count);
    }
    Write(Bytes64(title).Put(44, 4, minis.size()).Put(63, 1, 0x2c), minis.size());
  }

  // Polls until there is no work, and returns what the reader has been given.
  std::vector<shm::Descriptor> Drain() {
    while (ring_.Poll()) continue;
    queue_.SettleDoubts(queue_.doubts(), 0);
    poller_->Step(now_ += kSecond);
    std::vector<shm::Descriptor> taken;
    for (; read_ < tail_.Refresh(); ++read_) taken.push_back(tail_.RunAt(read_).front());
    tail_.Release(read_);
    return taken;
  }

  void DetachReader() { queue_.Detach(reader_, std::nullopt); }

  DirectRing& ring() { return ring_; }
  Queue& queue() { return queue_; }
  uint32_t produced() const { return produced_; }
  uint32_t consumer_index() const { return BigEndian(&cq_record_[0], 4); }
  uint32_t arm_record() const { return BigEndian(&cq_record_[1], 4); }
  uint64_t arm_register() const { return BigEndian(&uar_[0x20], 8); }
  uint32_t posted() const { return BigEndian(&wq_record_[0], 4); }

  bool TakeAlarm() {
    eventfd_t count = 0;
    return eventfd_read(alarm_.get(), &count) == 0;
  }

  struct Segment {
    uint64_t length, lkey, address;
  };
  Segment SegmentOf(uint32_t wqe, uint32_t index) const {
    const auto* at = reinterpret_cast<const uint8_t*>(wqes_.data()) + wqe * wqe_bytes_ + index * 16;
    return {BigEndian(at, 4), BigEndian(at + 4, 4), BigEndian(at + 8, 8)};
  }
  // Where in the pool the card would write.
  uint64_t OffsetOf(uint32_t wqe, uint32_t index) {
    return SegmentOf(wqe, index).address - reinterpret_cast<uintptr_t>(queue_.pool().data());
  }

 private:
  static constexpr uint32_t kEntries = 2048;
  struct alignas(128) Line {
    std::array<uint8_t, 128> bytes;
  };

  Bytes64& Slot(uint32_t ahead) { return cq_[(produced_ + ahead) % cq_.size()]; }

  const uint32_t wqe_bytes_;
  std::vector<Bytes64> cq_;
  std::vector<Bytes64> wqes_;
  std::array<uint32_t, 2> cq_record_ = {};
  std::array<uint32_t, 2> wq_record_ = {};
  Bytes64 uar_ = {};
  uint32_t produced_ = 0;

  shm::Fd alarm_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::vector<Line> descriptors_ = std::vector<Line>(shm::RingBytes(kEntries) / sizeof(Line));
  shm::CursorPage cursor_ = {};
  std::unique_ptr<Poller> poller_;
  Queue queue_;
  Reader reader_;
  shm::RingReader tail_;
  uint64_t read_ = 0;
  Nanos now_ = 0;
  RuleTags tags_ = RuleTags::ForOwner(0);
  DirectRing ring_;
};

}  // namespace nicd::mlx5
