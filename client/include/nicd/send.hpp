// C++20 over <nicd/send.h>, in this header alone. docs/guide/sending.md is the manual.
#pragma once

#include <nicd/send.h>

#include <algorithm>
#include <nicd/nicd.hpp>

namespace nicd {
inline namespace client {

// One thread at a time may use a sender. Failures throw Error.
class Sender {
 public:
  using Timeout = std::chrono::nanoseconds;
  static constexpr Timeout kForever{NICD_FOREVER};
  static constexpr uint32_t kChecksums = NICD_SEND_IP_CHECKSUM | NICD_SEND_L4_CHECKSUM;

  explicit Sender(const std::string& interface_name, nicd_send_options options = {}) {
    options.size = sizeof options;
    nicd_sender* sender = nullptr;
    nicd_error error;
    if (nicd_sender_open(interface_name.c_str(), &options, &sender, &error) != NICD_OK) {
      throw Error(error.code, error.message);
    }
    sender_.reset(sender);
  }

  // Empty while there is no room. Send buffers in the order of their allocation.
  std::span<uint8_t> Allocate(size_t bytes) {
    uint8_t* const data = nicd_sender_alloc(get(), bytes);
    return {data, data == nullptr ? 0 : bytes};
  }

  static nicd_link Link(std::span<const uint8_t> buffer, uint32_t flags = 0) {
    return {buffer.data(), static_cast<uint32_t>(std::min<size_t>(buffer.size(), UINT32_MAX)),
            flags};
  }

  // Does not wait. Returns how many links were taken, which are whole packets.
  [[nodiscard]] size_t TrySend(std::span<const nicd_link> links) {
    return links.empty() ? 0
                         : static_cast<size_t>(Check(nicd_send(get(), links.data(), links.size())));
  }

  // Sleeps while the queue is full. `timeout` bounds each wait for progress.
  void Send(std::span<const nicd_link> links, Timeout timeout = kForever) {
    while (!links.empty()) {
      const size_t taken = TrySend(links);
      if (taken == 0) AwaitProgress(timeout);
      links = links.subspan(taken);
    }
  }

  // Copies one frame into the sender's buffers, and sends it.
  void SendCopy(std::span<const uint8_t> frame, uint32_t flags = 0, Timeout timeout = kForever) {
    if (frame.empty()) throw Error(NICD_E_ARGUMENT, "a frame cannot be empty");
    std::span<uint8_t> buffer;
    for (bool waited = true; (buffer = Allocate(frame.size())).empty();) {
      if (!waited) throw Error(NICD_E_ARGUMENT, "the frame does not fit the sender's free buffers");
      waited = AwaitProgress(timeout);
    }
    std::ranges::copy(frame, buffer.begin());
    const nicd_link link = Link(buffer, flags);
    Send({&link, 1}, timeout);
  }

  // Until at most `pending` links are incomplete.
  void Wait(uint32_t pending, Timeout timeout = kForever) {
    Check(nicd_sender_wait(get(), pending, timeout.count()));
  }
  // Destruction abandons what has not left, so call this first.
  void Flush(Timeout timeout = kForever) { Check(nicd_sender_flush(get(), timeout.count())); }

  uint64_t completed() { return static_cast<uint64_t>(Check(nicd_sender_completed(get()))); }
  nicd_outcome outcome(uint64_t link) {
    return static_cast<nicd_outcome>(Check(nicd_sender_outcome(get(), link)));
  }
  nicd_sender_info info() {
    nicd_sender_info info = {};
    info.size = sizeof info;
    Check(nicd_sender_get_info(get(), &info));
    return info;
  }

  int fd() const { return nicd_sender_fd(get()); }
  bool Arm() { return Check(nicd_sender_arm(get())) == 1; }
  nicd_sender* get() const { return sender_.get(); }

 private:
  struct Close {
    void operator()(nicd_sender* sender) const { nicd_sender_close(sender); }
  };

  int64_t Check(int64_t result) const {
    if (result < 0) throw Error(static_cast<int>(result), nicd_sender_last_error(get()));
    return result;
  }

  // False if nothing was pending.
  bool AwaitProgress(Timeout timeout) {
    const nicd_sender_info now = info();
    const auto pending = static_cast<uint32_t>(now.taken - now.completed);
    if (pending != 0) Wait(pending / 2, timeout);
    return pending != 0;
  }

  std::unique_ptr<nicd_sender, Close> sender_;
};

// Writes headers at the start of `to`, and returns the place of the payload, which follows them.
inline std::span<uint8_t> BuildUdp(const nicd_udp_headers& headers, size_t payload_bytes,
                                   std::span<uint8_t> to) {
  const int length = nicd_build_udp(&headers, payload_bytes, to.data(), to.size());
  if (length < 0 || payload_bytes > to.size() - static_cast<size_t>(length)) {
    throw Error(NICD_E_ARGUMENT, "the headers are impossible, or the datagram does not fit");
  }
  return to.subspan(static_cast<size_t>(length), payload_bytes);
}

}  // namespace client
}  // namespace nicd
