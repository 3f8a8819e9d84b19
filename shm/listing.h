// The flows that a user may read, over attach.sock:
//
//   client: Request of type kList     daemon: Listing
//
// The client repeats its request until a Listing is the last. Their bytes, joined, are a ListedFlow
// and then its ListedRules, for each flow.
#pragma once

#include "shm/attach.h"

namespace nicd::shm {

struct ListedFlow {
  enum Flag : uint32_t { kUp = 1, kOnDemand = 2, kMirror = 4, kDmaBuf = 8 };

  char name[kMaxNameBytes + 1] = {};
  char interface[kMaxNameBytes + 1] = {};
  char netdev[16] = {};
  uint64_t id = 0;
  uint32_t flags = 0;
  uint32_t queues = 0;
  uint32_t rules = 0;
  uint8_t mac[6] = {};
  uint8_t reserved[22] = {};
};
static_assert(sizeof(ListedFlow) == 192);

struct ListedRule {
  enum Field : uint32_t { kVlan = 1, kDstMac = 2, kSrcMac = 4, kQueue = 8, kJoins = 16 };

  uint32_t id = 0;
  uint32_t fields = 0;
  uint8_t dst[16] = {};
  uint8_t src[16] = {};
  uint8_t dst_bits = 0;
  uint8_t src_bits = 0;
  uint8_t protocol = 0;
  uint8_t queue = 0;
  uint16_t dst_ports[2] = {};
  uint16_t src_ports[2] = {};
  uint16_t ethertype = 0;
  uint16_t vlan = 0;
  uint8_t dst_mac[6] = {};
  uint8_t src_mac[6] = {};
  uint8_t reserved[12] = {};
};
static_assert(sizeof(ListedRule) == 80);

// It is sent only as far as it is filled.
struct Listing {
  MessageType type = MessageType::kListing;
  uint32_t last = 0;
  uint8_t bytes[32768];
};

}  // namespace nicd::shm
