// The daemon's poller, queue and ring, and the client library. A task stands in for the card.
#include <deque>

#include "daemon/dataplane/queue_lane.h"
#include "tools/bench/common/stage.h"
#include "tools/bench/hop/listener.h"
#include "tools/bench/hop/workload.h"

namespace nicd::bench {
namespace {

// As in an mlx5 flow with the defaults.
constexpr uint64_t kPoolBytes = 64 << 20;
constexpr uint32_t kBlockBytes = 128 << 10;
constexpr uint32_t kStrideBytes = 256;
constexpr uint32_t kPostedBlocks = 64;
constexpr uint32_t kQuotaBlocks = 56;

class Sender final : public Role, Task {
 public:
  explicit Sender(const std::string& run_dir) : listener_(run_dir) {
    while (posted_.size() + 1 < kPostedBlocks) posted_.push_back(queue_.TakeBlock());
    Require(poller_->Add(*this));
  }

  // The first order, for no packets, lets the reader attach.
  Outcome Round(const Order& order) override {
    if (!lane_) Admit();
    order_ = order;
    sent_ = 0;
    pause_ = order.kind == Order::Kind::kTime ? 0 : LatencyPause(order);
    while (poller_->Turn() || sent_ < order.packets) {
    }
    poller_->Step(Now() + kMicrosecond * 20);  // Sends a last wake-up that was put off.
    return {};
  }

 private:
  bool Poll() override {
    if (sent_ == order_.packets) return false;
    return pause_ == 0 ? SendBurst() : SendStamp();
  }
  Nanos Arm() override { return 0; }

  bool SendBurst() {
    const uint32_t bytes = order_.bytes;
    const uint32_t pitch = (LengthOf(0, bytes) + kStrideBytes - 1) / kStrideBytes * kStrideBytes;
    if (used_ + pitch > kBlockBytes) NextBlock();
    const uint32_t count = std::min<uint64_t>(
        {Burst::kMaxDescriptors, (kBlockBytes - used_) / pitch, order_.packets - sent_});
    // A card would drop here. Waiting instead finds the highest rate without loss.
    if (!queue_.CanPublish(block_, count)) return false;

    shm::Descriptor* const burst = std::exchange(next_, next_ + count);
    const Pool& pool = queue_.pool();
    WriteBurst({pool.data(), pool.OffsetOf(block_) + used_, pitch, bytes, sent_, /*claims=*/true},
               burst, count);
    queue_.Publish({burst, count, count, uint64_t{count} * bytes, block_});
    used_ += count * pitch;
    sent_ += count;
    return true;
  }

  bool SendStamp() {
    if (used_ + kStrideBytes > kBlockBytes) NextBlock();
    if (Ticks() < next_stamp_ || !queue_.CanPublish(block_, 1)) return false;
    const shm::Descriptor& stamp = *next_++ = {
        .offset = queue_.pool().OffsetOf(block_) + used_, .nanoseconds = Ticks(), .length = 64};
    queue_.Publish({&stamp, 1, 1, 64, block_});
    used_ += kStrideBytes;
    next_stamp_ = stamp.nanoseconds + pause_;
    ++sent_;
    return true;
  }

  void NextBlock() {
    queue_.pool().Drop(block_);
    posted_.push_back(queue_.TakeBlock());
    block_ = posted_.front();
    posted_.pop_front();
    next_ = queue_.pool().OpenTable(block_).data();
    shm::ClaimFirst(next_, kBlockBytes / kStrideBytes);
    used_ = 0;
    // The payloads that WriteBurst cannot see coming, as it does in the bare ring's one piece.
    const uint8_t* const payloads = queue_.pool().data() + queue_.pool().OffsetOf(block_);
    for (uint32_t i = 0; order_.bytes != 0 && i < kPrefetchDistance; ++i)
      shm::PrefetchForWriting(payloads + i * kStrideBytes);
  }

  void Admit() {
    lane_ = Must(QueueLane::Create(queue_, kQuotaBlocks, 0));
    listener_.Admit([this](int socket) { return lane_->Offer(socket, 0); },
                    [this](int socket) {
                      Require(lane_->memory()->Adopt());
                      lane_->Start(socket);
                    });
  }

  Listener listener_;
  std::unique_ptr<Poller> poller_ = Must(Poller::Create(0, TwoCores()[0]));
  Queue queue_{*poller_,
               Must(Pool::Create({kPoolBytes, kBlockBytes, kBlockBytes / kStrideBytes}, {})),
               {kPostedBlocks, shm::Clock::kNone}};
  std::unique_ptr<QueueLane> lane_;
  BlockId block_ = queue_.TakeBlock();
  shm::Descriptor* next_ = queue_.pool().OpenTable(block_).data();
  std::deque<BlockId> posted_;  // Behind block_, as on a card.
  uint32_t used_ = 0;
  Order order_;
  uint64_t sent_ = 0;
  uint64_t pause_ = 0;
  uint64_t next_stamp_ = 0;
};

class Receiver final : public Role {
 public:
  explicit Receiver(std::string run_dir) : run_dir_(std::move(run_dir)) {}

  Outcome Round(const Order& order) override {
    if (!reader_) reader_ = AttachOrThrow(run_dir_, "hop");
    if (order.kind != Order::Kind::kTime) return Latency(order);
    Tally tally(order);
    while (!tally.done()) {
      const int count =
          nicd_receive_spin(reader_.get(), entries_.data(), entries_.size(), NICD_FOREVER);
      Require(count > 0, "nicd_receive_spin failed");
      tally.Take(
          count, [&](uint32_t i) { return entries_[i].length; },
          [&](uint32_t i) { return entries_[i].data; });
      nicd_release_all(reader_.get());
    }
    return tally.Finish();
  }

 private:
  Outcome Latency(const Order& order) {
    const auto receive =
        order.kind == Order::Kind::kLatency ? nicd_receive_spin : nicd_receive_wait;
    Series ticks;
    ticks.reserve(order.packets);
    while (ticks.size() < order.packets) {
      const int count = receive(reader_.get(), entries_.data(), entries_.size(), NICD_FOREVER);
      const uint64_t now = Ticks();
      for (int i = 0; i < count; ++i)
        ticks.push_back(static_cast<double>(now - entries_[i].nanoseconds));
      nicd_release_all(reader_.get());
    }
    return SummariseLatency(ticks);
  }

  std::string run_dir_;
  ClientReader reader_;
  std::array<nicd_entry, 256> entries_;
};

}  // namespace

Pair Ours(const std::string& scratch) {
  return {[=] { return std::make_unique<Sender>(scratch); },
          [=] { return std::make_unique<Receiver>(scratch); }};
}

}  // namespace nicd::bench
