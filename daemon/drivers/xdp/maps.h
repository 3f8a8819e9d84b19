// What the XDP program and the daemon share. This file is both C and C++.
#pragma once

#include <linux/types.h>

enum {
  kXdpMaxQueues = 256,
  kXdpMaxMasks = 512,
  kXdpMaxPatterns = 1 << 18,
  kXdpMaxVlanTags = 4,
  kXdpMaxExtensionHeaders = 8,
  kXdpKeyWords = 7,
  kXdpTagged = 1,
  kXdpHasPorts = 2,
  kXdpQueryBytes = 128,
  kXdpQueryRingBytes = 64 << 10,
};

// nicd::Key, whose layout filter.cc holds this to.
struct XdpKey {
  __u8 dst_ip[16];
  __u8 src_ip[16];
  __u8 dst_mac[6];
  __u8 src_mac[6];
  __u16 ethertype;
  __u16 vlan;
  __u16 dst_port;
  __u16 src_port;
  __u8 protocol;
  __u8 traits;
  __u16 is_query;  // Of IGMP or MLD. No mask covers it.
} __attribute__((aligned(8)));

// A mask keeps its slot while it has patterns, so that a change never hides another rule.
enum { kXdpSlotEnd = 0, kXdpSlotVacant = 1, kXdpSlotLive = 2 };
struct XdpMask {
  __u64 words[kXdpKeyWords];
  __u64 state;
};

struct XdpPattern {
  __u64 words[kXdpKeyWords];
  __u64 slot;
};

// The start of a query that a flow has taken.
struct XdpQuery {
  __u64 length;
  __u8 bytes[kXdpQueryBytes];
};
