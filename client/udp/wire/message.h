// Fills a msghdr as the kernel's recvmsg does.
#pragma once

#include <sys/socket.h>

#include "client/udp/wire/datagram.h"

namespace nicd::udp {

// The socket options that shape a message.
struct Presentation {
  enum Control : uint32_t {
    kTimeval = 1 << 0,
    kTimespec = 1 << 1,
    kSoftwareStamp = 1 << 2,
    kHardwareStamp = 1 << 3,
    kDrops = 1 << 4,
    kIpv4Info = 1 << 5,
    kTtl = 1 << 6,
    kTos = 1 << 7,
    kIpv4Destination = 1 << 8,
    kIpv6Info = 1 << 9,
    kHopLimit = 1 << 10,
    kTrafficClass = 1 << 11,
    kIpv6Destination = 1 << 12,
  };

  static Presentation Of(int fd);
  static bool DependsOn(int level, int option);

  bool ipv6 = false;
  uint32_t controls = 0;
};

// Returns what recvmsg does.
size_t Present(const Envelope& envelope, const uint8_t* payload, Presentation presentation,
               int flags, msghdr& message);

// For a message from the kernel, whose control buffer has `room`: adds `ours` to the count of drops
// in it, and returns what the kernel's own was.
uint32_t AddDrops(msghdr& message, size_t room, uint32_t ours);

// 0 if the socket lacks it.
int OptionOf(int fd, int level, int option);

}  // namespace nicd::udp
