// A reader of an on-demand flow says what it wants, at any time after it has attached:
//
//   client: Subscribe     daemon: Subscribed
//
// Several may be on their way, and are answered in order.
#pragma once

#include "shm/attach.h"

namespace nicd::shm {

inline constexpr uint32_t kMaxSubscriptionsPerReader = 4096;

struct Subscribe {
  MessageType type = MessageType::kSubscribe;  // Or kUnsubscribe.
  uint32_t serial = 0;                         // The answer repeats it.
  uint32_t more = 0;  // Not 0 if another follows at once, which a capture file then waits for.
  uint32_t reserved = 0;
  char text[152] = {};  // [SOURCE@]DESTINATION[:PORTS]
};
static_assert(sizeof(Subscribe) == sizeof(Request));

// What a text means. A reader has each at most once, and passes over the packets that none matches.
struct Selection {
  struct Addresses {
    uint8_t first[16] = {};  // IPv4 takes the first four bytes.
    uint8_t last[16] = {};

    auto operator<=>(const Addresses&) const = default;
  };

  Addresses dst;
  Addresses src;
  uint16_t first_port = 0;
  uint16_t last_port = 0xffff;
  uint8_t protocol = 0;  // Here and below, 0 is any.
  uint8_t ip_version = 0;
  uint8_t reserved[2] = {};

  auto operator<=>(const Selection&) const = default;
};
static_assert(sizeof(Selection) == 72);

struct Subscribed {
  MessageType type = MessageType::kSubscribed;
  uint32_t serial = 0;
  Refusal refusal = Refusal::kNone;
  uint32_t reserved = 0;
  Selection selection;
  char message[248] = {};
};
static_assert(sizeof(Subscribed) == 336);

}  // namespace nicd::shm
