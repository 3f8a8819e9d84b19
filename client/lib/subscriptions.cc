#include "client/lib/subscriptions.h"

#include <endian.h>
#include <netinet/in.h>

#include <cstring>

#include "client/lib/headers.h"

namespace nicd::lib {
namespace {

using Number = unsigned __int128;

Number NumberOf(const uint8_t* address, size_t bytes = 16) {
  uint64_t halves[2] = {};
  memcpy(halves, address, bytes);
  return Number{be64toh(halves[0])} << 64 | be64toh(halves[1]);
}

struct Headers {
  Number dst = 0;
  Number src = 0;
  int port = -1;  // A fragment has none.
  uint8_t protocol = 0;
  uint8_t ip_version = 0;
};

Headers Parse(const uint8_t* frame, size_t length) {
  size_t at = 12;
  const auto type = [&] { return at + 2 <= length ? Load16(frame + at) : 0; };
  while (IsVlanTag(type())) at += 4;
  Headers headers;
  if (type() == 0x0800 && at + 22 <= length) {
    const uint8_t* const ip = frame + at + 2;
    headers = {NumberOf(ip + 16, 4), NumberOf(ip + 12, 4), -1, ip[9], 4};
    if ((Load16(ip + 6) & 0x3fff) != 0) return headers;
    at += 2 + (ip[0] & 0xf) * 4;
  } else if (type() == 0x86dd && at + 42 <= length) {
    const uint8_t* const ip = frame + at + 2;
    headers = {NumberOf(ip + 24), NumberOf(ip + 8), -1, ip[6], 6};
    for (at += 42; at + 8 <= length; at += 8 + 8 * frame[at + 1]) {
      const uint8_t kind = headers.protocol;
      if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_ROUTING && kind != IPPROTO_DSTOPTS &&
          kind != IPPROTO_FRAGMENT)
        break;
      headers.protocol = frame[at];
      if (kind == IPPROTO_FRAGMENT) return headers;
    }
  }
  if ((headers.protocol == IPPROTO_UDP || headers.protocol == IPPROTO_TCP) && at + 4 <= length)
    headers.port = Load16(frame + at + 2);
  return headers;
}

bool Contains(const shm::Selection::Addresses& range, Number address) {
  return NumberOf(range.first) <= address && address <= NumberOf(range.last);
}

bool Selects(const shm::Selection& selection, const Headers& headers) {
  const bool any_port = selection.first_port == 0 && selection.last_port == 0xffff;
  return (any_port ||
          (selection.first_port <= headers.port && headers.port <= selection.last_port)) &&
         (selection.ip_version == 0 || selection.ip_version == headers.ip_version) &&
         (selection.protocol == 0 || selection.protocol == headers.protocol) &&
         Contains(selection.dst, headers.dst) && Contains(selection.src, headers.src);
}

bool IsSingle(const shm::Selection& selection) {
  return NumberOf(selection.dst.first) == NumberOf(selection.dst.last);
}

Number DestinationOf(const Subscriptions::Subscription& subscription) {
  return NumberOf(subscription.selection.dst.first);
}

}  // namespace

Subscriptions::Subscription* Subscriptions::Find(const shm::Selection& selection) const {
  return std::ranges::find(all_, selection, &Subscription::selection);
}

void Subscriptions::Add(const shm::Selection& selection, const shm::Subscribe& request) {
  if (Find(selection) != all_.end()) return;
  const Subscription subscription = {selection, request, /*tentative=*/true};
  Subscription* at = all_.end();
  if (IsSingle(selection))
    at = std::ranges::lower_bound(all_.begin(), all_.begin() + singles_++,
                                  DestinationOf(subscription), {}, DestinationOf);
  all_.Insert(at, {&subscription, 1});
}

void Subscriptions::Remove(const shm::Selection& selection) {
  Subscription* const at = Find(selection);
  if (at == all_.end()) return;
  singles_ -= IsSingle(selection) ? 1 : 0;
  all_.Erase(at);
}

bool Subscriptions::Match(const nicd_entry* first) const {
  uint8_t gathered[256];
  const Headers headers =
      (first->flags & NICD_MORE) == 0
          ? Parse(first->data, first->length)
          : Parse(gathered, std::max(nicd_packet_copy(first, 0, gathered, sizeof gathered), 0));
  const Subscription* const begin = all_.begin();
  const Subscription* const ranges = begin + singles_;
  for (const Subscription* at =
           std::ranges::lower_bound(begin, ranges, headers.dst, {}, DestinationOf);
       at != ranges && DestinationOf(*at) == headers.dst; ++at) {
    if (Selects(at->selection, headers)) return true;
  }
  return std::any_of(ranges, begin + all_.size(),
                     [&](const Subscription& one) { return Selects(one.selection, headers); });
}

}  // namespace nicd::lib
