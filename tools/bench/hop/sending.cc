// The other way: a lone packet from nicd_send to the moment that the poller would post it to a
// card.
#include <nicd/send.h>

#include "daemon/dataplane/client_memory.h"
#include "daemon/dataplane/send/sender.h"
#include "tools/bench/hop/listener.h"
#include "tools/bench/hop/workload.h"

namespace nicd::bench {
namespace {

constexpr shm::SendOffer kOffer = {.entries = shm::kDefaultSendEntries,
                                   .buffer_bytes = shm::kDefaultSendBufferBytes,
                                   .longest_frame = 1518};

class Client final : public Role {
 public:
  explicit Client(std::string run_dir) : run_dir_(std::move(run_dir)) {}
  ~Client() override { nicd_sender_close(sender_); }

  Outcome Round(const Order& order) override {
    if (sender_ == nullptr) {
      const nicd_send_options options = {.size = sizeof options, .run_dir = run_dir_.c_str()};
      nicd_error error = {};
      const int status = nicd_sender_open("hop", &options, &sender_, &error);
      Require(status == NICD_OK, error.message);
    }
    const uint64_t pause = LatencyPause(order);
    for (uint64_t sent = 0; sent < order.packets; ++sent) {
      uint8_t* const frame = nicd_sender_alloc(sender_, 64);
      Require(frame != nullptr, "the sender ran out of buffers");
      const nicd_link link = {frame, 64, 0};
      // The frame is written before the clock starts, all but its stamp.
      WritePayload(frame, 64, 0);
      std::atomic_thread_fence(std::memory_order_seq_cst);
      const uint64_t stamp = Ticks();
      std::memcpy(frame, &stamp, sizeof stamp);
      while (nicd_send(sender_, &link, 1) == 0) {
      }
      while (Ticks() < stamp + pause) {
      }
    }
    return {};
  }

 private:
  const std::string run_dir_;
  nicd_sender* sender_ = nullptr;
};

class Daemon final : public Role, SendPort {
 public:
  explicit Daemon(const std::string& run_dir) : listener_(run_dir) {}

  Outcome Round(const Order& order) override {
    if (!sender_) Admit();
    ticks_.clear();
    ticks_.reserve(order.packets);
    while (ticks_.size() < order.packets) poller_->Turn();
    return SummariseLatency(ticks_);
  }

 private:
  uint32_t Post(std::span<const shm::SendDescriptor> descriptors) override {
    const uint64_t now = Ticks();
    for (const shm::SendDescriptor& descriptor : descriptors)
      ticks_.push_back(
          static_cast<double>(now - ReadPayload(buffers_.mapping.data() + descriptor.offset)));
    posted_ += descriptors.size();
    return descriptors.size();
  }
  uint32_t Reap() override { return std::exchange(posted_, 0); }

  void Admit() {
    const size_t submit_bytes = shm::SubmitRingBytes(kOffer.entries);
    shm::Fd submit = shm::CreateRegion("submissions", submit_bytes);
    const std::array fds = {completions_.fd.get(), submit.get(), buffers_.fd.get()};
    listener_.Admit(
        [&](int socket) { return shm::SendMessage(socket, &kOffer, sizeof kOffer, fds); },
        [&](int socket) {
          submit_ = Must(MapClientWritten(std::move(submit), submit_bytes, "submit ring"));
          Require(completions_.Adopt("completion ring"));
          Require(buffers_.Adopt("buffers"));
          sender_.emplace(Sender::Setup{*poller_,
                                        submit_.data(),
                                        completions_.mapping.data(),
                                        kOffer.entries,
                                        {buffers_.mapping.data(), kOffer.buffer_bytes},
                                        kOffer.longest_frame,
                                        socket});
          Require(poller_->Add(*sender_));
          sender_->Connect(*this);
        });
  }

  Listener listener_;
  std::unique_ptr<Poller> poller_ = Must(Poller::Create(0, TwoCores()[1]));
  WritableRegion completions_ = Must(WritableRegion::Create(
      "completions", shm::CompletionRingBytes(kOffer.entries), WritableRegion::Writer::kDaemon));
  WritableRegion buffers_ =
      Must(WritableRegion::Create("buffers", kOffer.buffer_bytes, WritableRegion::Writer::kClient));
  shm::Mapping submit_;
  std::optional<Sender> sender_;
  uint32_t posted_ = 0;
  Series ticks_;
};

}  // namespace

Pair OursSending(const std::string& scratch) {
  return {[=] { return std::make_unique<Client>(scratch); },
          [=] { return std::make_unique<Daemon>(scratch); }};
}

}  // namespace nicd::bench
