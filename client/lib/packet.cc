// Reading a packet whose bytes may lie in several links.
#include <nicd/nicd.h>

#include <algorithm>
#include <cstring>

#include "client/lib/headers.h"

namespace {

using nicd::lib::IsVlanTag;
using nicd::lib::Load16;

constexpr uint32_t kEtherTypeOffset = 12;
constexpr uint16_t kEtherIpv4 = 0x0800;
constexpr uint16_t kEtherIpv6 = 0x86dd;
constexpr uint32_t kIpv4Bytes = 20;
constexpr uint32_t kIpv6Bytes = 40;
constexpr uint32_t kUdpBytes = 8;

enum Protocol : uint8_t {
  kHopByHop = 0,
  kUdp = 17,
  kRouting = 43,
  kFragment = 44,
  kAuthentication = 51,
  kDestinationOptions = 60,
};

// Walks the headers. Each step returns a status, and leaves `at_` on the next header.
class UdpFinder {
 public:
  explicit UdpFinder(const nicd_entry* first)
      : first_(first), in_place_(first->memory == NICD_MEMORY_HOST ? first->length : 0) {}

  int Find(nicd_udp* udp) {
    uint16_t type = 0;
    for (at_ = kEtherTypeOffset;; at_ += 4) {
      if (!Peek(2)) return failure_;
      type = Load16(header_);
      if (!IsVlanTag(type)) break;
    }
    if (type != kEtherIpv4 && type != kEtherIpv6) return NICD_E_NOT_UDP;
    at_ += 2;
    const uint32_t ip_offset = at_;
    if (const int status = type == kEtherIpv4 ? SkipIpv4() : SkipIpv6(); status != NICD_OK)
      return status;

    if (at_ + kUdpBytes > ip_end_) return NICD_E_MALFORMED;
    if (!Peek(kUdpBytes)) return failure_;
    const uint32_t declared = Load16(header_ + 4);
    if (declared < kUdpBytes || at_ + declared > ip_end_) return NICD_E_MALFORMED;
    udp->offset = at_ + kUdpBytes;
    udp->ip_offset = ip_offset;
    udp->source_port = Load16(header_);
    udp->destination_port = Load16(header_ + 2);
    udp->ip_version = type == kEtherIpv4 ? 4 : 6;
    udp->length = std::min<size_t>(declared, nicd_packet_length(first_) - at_) - kUdpBytes;
    if (udp->length != 0) Locate(udp);
    return udp->length == declared - kUdpBytes ? NICD_OK : NICD_E_TRUNCATED;
  }

 private:
  // Points header_ at `bytes` bytes from at_, gathering them if they are not all in the first link.
  bool Peek(uint32_t bytes) {
    if (at_ + bytes <= in_place_) [[likely]] {
      header_ = first_->data + at_;
      return true;
    }
    header_ = gathered_;
    const int copied = nicd_packet_copy(first_, at_, gathered_, bytes);
    failure_ = copied < 0 ? copied : NICD_E_TRUNCATED;
    return copied == static_cast<int>(bytes);
  }

  int SkipIpv4() {
    if (!Peek(kIpv4Bytes)) return failure_;
    const uint32_t header_bytes = (header_[0] & 0xf) * 4;
    if (header_[0] >> 4 != 4 || header_bytes < kIpv4Bytes) return NICD_E_MALFORMED;
    if (header_[9] != kUdp) return NICD_E_NOT_UDP;
    constexpr uint16_t kMoreFragmentsOrOffset = 0x3fff;
    if ((Load16(header_ + 6) & kMoreFragmentsOrOffset) != 0) return NICD_E_FRAGMENT;
    ip_end_ = at_ + Load16(header_ + 2);
    at_ += header_bytes;
    return NICD_OK;
  }

  int SkipIpv6() {
    if (!Peek(kIpv6Bytes)) return failure_;
    if (header_[0] >> 4 != 6) return NICD_E_MALFORMED;
    at_ += kIpv6Bytes;
    ip_end_ = at_ + Load16(header_ + 4);
    for (uint8_t next = header_[6]; next != kUdp; next = header_[0]) {
      if (next != kHopByHop && next != kRouting && next != kFragment && next != kAuthentication &&
          next != kDestinationOptions) {
        return NICD_E_NOT_UDP;
      }
      if (at_ + 8 > ip_end_) return NICD_E_MALFORMED;
      if (!Peek(8)) return failure_;
      if (next == kFragment) {
        // With neither, this is an atomic fragment (RFC 6946): a whole datagram.
        constexpr uint16_t kOffsetOrMoreFragments = 0xfff9;
        if ((Load16(header_ + 2) & kOffsetOrMoreFragments) != 0) return NICD_E_FRAGMENT;
        at_ += 8;
      } else {
        at_ += next == kAuthentication ? (header_[1] + 2) * 4 : (header_[1] + 1) * 8;
      }
    }
    return NICD_OK;
  }

  void Locate(nicd_udp* udp) const {
    const nicd_entry* link = first_;
    uint32_t offset = udp->offset;
    while (offset >= link->length) offset -= link++->length;
    // Through an integer, since a device region's base may be null.
    udp->data = reinterpret_cast<const uint8_t*>(reinterpret_cast<uintptr_t>(link->data) + offset);
    udp->contiguous = std::min(udp->length, link->length - offset);
    udp->memory = link->memory;
  }

  const nicd_entry* first_;
  uint32_t in_place_;
  uint32_t at_ = 0;
  uint32_t ip_end_ = 0;
  int failure_ = NICD_OK;
  const uint8_t* header_ = nullptr;
  uint8_t gathered_[kIpv6Bytes];
};

}  // namespace

int nicd_packet_copy(const nicd_entry* first, size_t offset, void* to, size_t capacity) {
  if (first == nullptr || (to == nullptr && capacity != 0)) return NICD_E_ARGUMENT;
  size_t copied = 0;
  for (const nicd_entry* link = first; copied < capacity; ++link) {
    if (offset >= link->length) {
      offset -= link->length;
    } else {
      if (link->memory != NICD_MEMORY_HOST) return NICD_E_DEVICE_MEMORY;
      const size_t bytes = std::min(link->length - offset, capacity - copied);
      memcpy(static_cast<uint8_t*>(to) + copied, link->data + offset, bytes);
      copied += bytes;
      offset = 0;
    }
    if ((link->flags & NICD_MORE) == 0) break;
  }
  return static_cast<int>(copied);
}

int nicd_packet_udp(const nicd_entry* first, nicd_udp* udp) {
  if (first == nullptr || udp == nullptr) return NICD_E_ARGUMENT;
  *udp = {};
  return (first->flags & NICD_NOTICE) != 0 ? NICD_E_NOT_UDP : UdpFinder(first).Find(udp);
}
