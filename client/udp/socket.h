// One of the program's UDP sockets, under however many descriptors.
#pragma once

#include <sys/socket.h>

#include "client/udp/inbox.h"
#include "client/udp/model/catalog.h"
#include "client/udp/wire/message.h"

namespace nicd::udp {

class Feed;

struct Socket {
  struct Supply {
    std::shared_ptr<Feed> feed;
    std::string subscription;

    bool operator==(const Supply&) const = default;
  };
  struct Served {
    std::vector<Supply> supplies;
    bool was_supplied = false;
  };
  // Who must give the next datagram, because the program has had a look at it.
  enum class Promise : uint8_t { kNobody, kNicd, kKernel };

  // Until then it is wholly the kernel's.
  bool is_taken() const { return inbox != nullptr; }
  uint32_t AllDrops(uint32_t ours) const {
    return ours + kernel_drops.load(std::memory_order_relaxed);
  }

  // --- Changed only under the process's exclusive lock.

  int number = 0;  // Its first descriptor, for messages.
  uint32_t descriptors = 0;
  bool is_shared = false;  // With another process.
  Binding binding;
  Presentation presentation;
  std::map<Want, Served> wants;
  std::vector<std::shared_ptr<Feed>> feeds;
  std::unique_ptr<Inbox> inbox;

  // --- Hints, for which a race does no harm.

  std::atomic<Promise> promise = Promise::kNobody;
  std::atomic<uint32_t> since_look = 0;  // Datagrams, since the last look at the kernel's socket.
  std::atomic<uint32_t> turn = 0;        // Among its feeds.
  std::atomic<uint32_t> kernel_drops = 0;
  std::atomic<preload::Nanos> last_time = 0;  // 0 if the last datagram was the kernel's.
};

// The buffers of one call that receives.
struct Request {
  bool full() const { return filled == messages.size(); }

  void Fill(Socket& socket, const Envelope& envelope, const uint8_t* payload) {
    mmsghdr& message = messages[filled++];
    message.msg_len = Present(envelope, payload, socket.presentation, flags, message.msg_hdr);
    socket.last_time.store(envelope.time, std::memory_order_relaxed);
  }

  std::span<mmsghdr> messages;
  int flags = 0;
  size_t filled = 0;
};

}  // namespace nicd::udp
