// Sends the frames that match a pattern to their queue's socket, and the rest to the kernel.
// The parser must build the same key as daemon/drivers/software/parse.cc.

// clang-format off
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <bpf/bpf_helpers.h>
// clang-format on

#include "daemon/drivers/xdp/maps.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, kXdpMaxMasks);
  __type(key, __u32);
  __type(value, struct XdpMask);
} masks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, kXdpMaxPatterns);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct XdpPattern);
  __type(value, __u8);
} patterns SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_XSKMAP);
  __uint(max_entries, kXdpMaxQueues);
  __type(key, __u32);
  __type(value, __u32);
} sockets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, kXdpQueryRingBytes);
} queries SEC(".maps");

enum { kIgmpQuery = 0x11, kMldQuery = 130 };

static __always_inline __u16 Word(const __u8* at) { return at[0] << 8 | at[1]; }

// The compiler would merge or rewrite these comparisons into forms that the verifier cannot follow.
static __always_inline int Fits(const __u8* at, __u32 bytes, const __u8* end) {
  const __u8* past = at + bytes;
  asm volatile("" : "+r"(past));
  return past <= end;
}

static __always_inline void ParseTransport(const __u8* at, const __u8* end, struct XdpKey* key) {
  if (!Fits(at, 8, end)) return;
  if (key->protocol == IPPROTO_IGMP) key->is_query = at[0] == kIgmpQuery;
  if (key->protocol == IPPROTO_ICMPV6) key->is_query = at[0] == kMldQuery;
  if (key->protocol != IPPROTO_UDP && (key->protocol != IPPROTO_TCP || !Fits(at, 20, end))) return;
  key->src_port = Word(at);
  key->dst_port = Word(at + 2);
  key->traits |= kXdpHasPorts;
}

static __always_inline void ParseIpv4(const __u8* ip, const __u8* end, struct XdpKey* key) {
  if (!Fits(ip, 20, end)) return;
  const __u32 header_bytes = (ip[0] & 0xf) * 4;
  if (ip[0] >> 4 != 4 || header_bytes < 20 || !Fits(ip, header_bytes, end)) return;
  __builtin_memcpy(key->src_ip, ip + 12, 4);
  __builtin_memcpy(key->dst_ip, ip + 16, 4);
  key->protocol = ip[9];
  if ((Word(ip + 6) & 0x3fff) == 0) ParseTransport(ip + header_bytes, end, key);
}

static __always_inline void ParseIpv6(const __u8* at, const __u8* end, struct XdpKey* key) {
  if (!Fits(at, 40, end) || at[0] >> 4 != 6) return;
  __builtin_memcpy(key->src_ip, at + 8, 16);
  __builtin_memcpy(key->dst_ip, at + 24, 16);
  key->protocol = at[6];
  at += 40;
#pragma unroll
  for (int headers = 0; headers < kXdpMaxExtensionHeaders; ++headers) {
    if (!Fits(at, 8, end)) return;
    const __u8 next = key->protocol;
    if (next == IPPROTO_FRAGMENT) {
      key->protocol = at[0];
      return;
    }
    if (next != IPPROTO_HOPOPTS && next != IPPROTO_ROUTING && next != IPPROTO_DSTOPTS) break;
    key->protocol = at[0];
    at += 8 + 8 * at[1];
  }
  ParseTransport(at, end, key);
}

static __always_inline void Parse(const __u8* at, const __u8* end, struct XdpKey* key) {
  if (!Fits(at, ETH_HLEN, end)) return;
  __builtin_memcpy(key->dst_mac, at, 6);
  __builtin_memcpy(key->src_mac, at + 6, 6);
  __u16 type = Word(at + 12);
  at += ETH_HLEN;
#pragma unroll
  for (int tags = 0; tags < kXdpMaxVlanTags; ++tags) {
    if (type != ETH_P_8021Q && type != ETH_P_8021AD && type != ETH_P_QINQ1) break;
    if (!Fits(at, 4, end)) break;
    if (tags == 0) {
      key->vlan = Word(at) & 0xfff;
      key->traits = kXdpTagged;
    }
    type = Word(at + 2);
    at += 4;
  }
  key->ethertype = type;
  if (type == ETH_P_IP) {
    ParseIpv4(at, end, key);
  } else if (type == ETH_P_IPV6) {
    ParseIpv6(at, end, key);
  }
}

// Global, so that the verifier walks the loop once and not for every path through the parser.
__attribute__((noinline)) int Matches(const struct XdpKey* key) {
  if (!key) return 0;
  const __u64* words = (const __u64*)key;
  for (__u32 slot = 0; slot < kXdpMaxMasks; ++slot) {
    const __u32 index = slot;
    const struct XdpMask* mask = bpf_map_lookup_elem(&masks, &index);
    if (!mask || mask->state == kXdpSlotEnd) break;
    if (mask->state == kXdpSlotVacant) continue;
    struct XdpPattern pattern;
    pattern.slot = slot;
#pragma unroll
    for (int i = 0; i < kXdpKeyWords; ++i) pattern.words[i] = words[i] & mask->words[i];
    if (bpf_map_lookup_elem(&patterns, &pattern)) return 1;
  }
  return 0;
}

// The daemon must answer a query that the kernel will not see. Global for the same reason.
__attribute__((noinline)) int CopyQuery(struct xdp_md* context) {
  struct XdpQuery* query = bpf_ringbuf_reserve(&queries, sizeof *query, 0);
  if (!query) return 0;
  const __u8* frame = (const __u8*)(long)context->data;
  const __u8* end = (const __u8*)(long)context->data_end;
  __u32 length = 0;
  for (; length < kXdpQueryBytes && Fits(frame, length + 1, end); ++length)
    query->bytes[length] = frame[length];
  query->length = length;
  bpf_ringbuf_submit(query, 0);
  return 0;
}

// The daemon adds BPF_F_XDP_HAS_FRAGS where the kernel knows it.
SEC("xdp")
int nicd_select(struct xdp_md* context) {
  struct XdpKey key = {};
  Parse((const __u8*)(long)context->data, (const __u8*)(long)context->data_end, &key);
  if (!Matches(&key)) return XDP_PASS;
  if (key.is_query) CopyQuery(context);
  return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
}
