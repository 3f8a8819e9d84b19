// One sender as its poller sees it: takes its descriptors, checks them, and reports what became of
// them.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "daemon/dataplane/counters.h"
#include "daemon/dataplane/poller.h"
#include "shm/send_ring.h"

namespace nicd {

// A driver's send queue. It is called on the poller.
class SendPort {
 public:
  virtual ~SendPort() = default;
  // Takes as many of these whole, checked packets as it has room for. Returns their descriptors'
  // number.
  virtual uint32_t Post(std::span<const shm::SendDescriptor> descriptors) = 0;
  // How many more descriptors have left, in order.
  virtual uint32_t Reap() = 0;
};

class Sender final : public Task, public Deferred, public Publisher {
 public:
  static constexpr uint32_t kBatch = 256;

  struct Setup {
    Poller& poller;
    const void* submit_ring;
    void* completion_ring;
    uint32_t entries;
    std::span<const uint8_t> buffers;
    uint32_t longest_frame;
    int socket;
    // An eventfd, to which the control thread passes the client's doorbells. The poller cannot
    // read the socket itself, since that can block.
    int doorbell = -1;
  };

  explicit Sender(const Setup& setup);

  Poller& poller() const { return poller_; }
  std::span<const uint8_t> buffers() const { return buffers_; }
  std::shared_ptr<const SenderPage> page() const { return page_; }

  // --- On the poller. With no port, or while paused, packets wait in the sender's ring.

  void Connect(SendPort& port);
  // Takes the port's last completions, and lets go of it.
  void Suspend();
  // Once that port can no longer read the buffers: what it had not completed is uncertain.
  void Abandon();
  void Pause(bool paused);

  bool Poll() override;
  int wake_fd() const override { return doorbell_event_; }
  Nanos Arm() override;
  void Woken() override;

  SenderCounters counters() const;

 private:
  Nanos RunDeferred(Nanos now) override;
  void PublishCounters() override { page_->Publish(counters()); }
  bool Stage();
  uint32_t CheckStaged();
  void Complete(uint32_t descriptors, shm::SendOutcome outcome);

  Poller& poller_;
  const shm::SubmitRing& submit_;
  shm::CompletionRing& completion_;
  const uint32_t entries_;
  const std::span<const uint8_t> buffers_;
  const uint32_t longest_frame_;
  const int socket_;
  const int doorbell_event_;
  const std::shared_ptr<SenderPage> page_ = std::make_shared<SenderPage>();

  SendPort* port_ = nullptr;
  bool paused_ = false;
  bool has_bad_head_ = false;
  bool armed_for_doorbell_ = false;
  bool skipping_ = false;  // In the rest of a chain that was refused.

  // completed_ <= posted_ <= posted_ + checked_ <= copied_ <= head_.
  uint64_t completed_ = 0;
  uint64_t posted_ = 0;
  uint64_t copied_ = 0;
  uint64_t head_ = 0;
  uint32_t checked_ = 0;

  uint64_t answered_ = 0;
  uint64_t doorbell_ = 0;
  Nanos next_wakeup_ = 0;
  SenderCounters counters_;
  // The private copy of [posted_, copied_): the sender can rewrite its ring at any time.
  std::array<shm::SendDescriptor, kBatch> staged_;
};

}  // namespace nicd
