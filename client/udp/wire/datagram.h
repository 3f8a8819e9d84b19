// The work of the kernel's IP and UDP input: from frames to whole, intact datagrams.
#pragma once

#include <nicd/nicd.h>

#include <vector>

#include "client/preload/preload.h"
#include "client/udp/wire/address.h"
#include "client/udp/wire/fragments.h"

namespace nicd::udp {

// All that a socket can learn of a datagram beside its payload.
struct Envelope {
  Endpoint source;
  Endpoint destination;
  preload::Nanos time = 0;
  in_addr local = {};  // IP_PKTINFO's address for answering.
  uint32_t ifindex = 0;
  uint32_t drops = 0;  // The socket's, by the time that it came.
  uint32_t length = 0;
  uint8_t hop_limit = 0;
  uint8_t traffic_class = 0;
  bool has_hardware_time = false;
};

struct Datagram {
  Envelope envelope;
  const uint8_t* payload = nullptr;
  const uint8_t* frame = nullptr;
  uint16_t vlan = 0;  // 0 if it has no tag.

  // For IsIntact.
  const uint8_t* ip = nullptr;
  const uint8_t* udp = nullptr;
  uint16_t flags = 0;
};

class Decoder {
 public:
  // False if this is no datagram, or only part of one. It lasts until the next call.
  bool Decode(const nicd_entry* first, Datagram& datagram);

 private:
  std::vector<uint8_t> gathered_;
  Fragments fragments_;
};

// A frame from this very host may still have only the sum that its sender left for a card to
// finish.
bool IsIntact(const Datagram& datagram, bool may_be_unfinished);

}  // namespace nicd::udp
