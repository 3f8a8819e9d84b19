// A flow's packets, one at a time, with the descriptor that a program may wait on.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "client/preload/preload.h"
#include "shm/fd.h"

namespace nicd::pcap {

// nicd:FLOW[@QUEUE][=SUBSCRIPTIONS]
struct Device {
  static bool IsOurs(const char* name);
  static std::optional<Device> Parse(const std::string& name);

  std::string flow;
  std::optional<uint32_t> queue;
  std::string subscriptions;
};

class Stream {
 public:
  enum class State { kOpen, kInputEnded, kFailed };
  struct Losses {
    uint64_t packets;
    uint64_t uncounted;  // Events.
  };

  // Returns a nicd_status.
  int Open(const Device& device);
  bool lacks_subscriptions() const { return on_demand_ && device_.subscriptions.empty(); }
  const std::string& flow() const { return device_.flow; }

  State state() const { return state_; }
  const std::string& error() const { return error_; }

  // Null if none is waiting. A packet lasts until the next call of this or Settle.
  const nicd_entry* Next() {
    if (next_ == end_ || (next_->flags & (NICD_NOTICE | NICD_MORE)) != 0) [[unlikely]]
      return NextSlowly();
    return Advance();
  }
  // As Next, but only for a packet that needs nothing special, and after which no Settle is due.
  const nicd_entry* NextIfPlain() {
    constexpr uint16_t kTelling = NICD_NOTICE | NICD_MORE | NICD_TRUNCATED | NICD_TIME_VALID;
    return end_ - next_ > 1 && (next_->flags & kTelling) == NICD_TIME_VALID ? Advance() : nullptr;
  }
  bool is_last() const { return next_ == end_; }
  // For packets with no time of their own.
  preload::Nanos host_time() {
    return host_time_ != 0 ? host_time_ : host_time_ = preload::Now(CLOCK_REALTIME);
  }

  // After Next has found nothing: until it may find something, Wake, or a signal.
  void Sleep(preload::Nanos timeout);
  // From any thread or signal handler.
  void Wake() const;
  // Undoes that.
  void Lower();

  // From then on, Settle must end each read: it leaves the descriptor readable if packets wait.
  int Descriptor();
  bool is_watched() const { return watched_; }
  void Settle(bool end_is_news);

  // The pools are not mapped in a child.
  void DropBatchAfterFork() {
    next_ = end_;
    busy_ = false;
  }

  // From any thread or signal handler.
  Losses CountLosses();

 private:
  class Turn;

  const nicd_entry* Advance() {
    if (end_ - next_ > std::ptrdiff_t{preload::kPrefetchedAhead})
      preload::Prefetch(next_[preload::kPrefetchedAhead]);
    return next_++;
  }
  const nicd_entry* NextSlowly();
  bool Refill();
  void Note(const nicd_entry& notice);
  bool Arm();
  void Raise();
  void Fail(const std::string& why);

  const nicd_entry* next_ = nullptr;
  const nicd_entry* end_ = nullptr;
  preload::Nanos host_time_ = 0;
  State state_ = State::kOpen;
  bool on_demand_ = false;
  bool watched_ = false;
  bool raised_ = false;  // Whether `event_` stands for waiting packets.
  Device device_;
  std::string error_;
  preload::Reader reader_;
  std::atomic<bool> busy_ = false;  // With a call on the reader.
  shm::Fd event_;
  shm::Fd epoll_;
  std::atomic<uint64_t> lost_ = 0;
  std::atomic<uint64_t> lost_before_reset_ = 0;
  std::atomic<uint64_t> last_count_ = 0;  // The next must be no lower.
  std::atomic<uint64_t> uncounted_ = 0;
  preload::Nanos next_complaint_ = 0;
  std::array<nicd_entry, 256> entries_;
};

}  // namespace nicd::pcap
