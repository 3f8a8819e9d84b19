// The Python package's batch path for sending: one call copies and queues many packets.
#include <nicd/streams.h>

#include <algorithm>
#include <cstring>

#include "client/streams/clock.h"

// `bytes` holds `count` frames end to end, or else payloads that go behind `headers`. The caller
// has checked their lengths. Returns how many there was room and time for, or a status: that of
// `pacer`, which may be null, if none was due within `timeout_ns`.
extern "C" NICD_API int nicd_python_send(nicd_sender* sender, const nicd_udp_headers* headers,
                                         const uint8_t* bytes, const uint32_t* lengths,
                                         size_t count, uint32_t flags, nicd_pacer* pacer,
                                         int64_t timeout_ns) {
  using nicd::streams::Now;
  constexpr size_t kMostAtOnce = 1024;
  nicd_sender_info info = {.size = sizeof info};
  if (const int status = nicd_sender_get_info(sender, &info); status < 0) return status;
  count = std::min({count, kMostAtOnce, size_t{info.ring_entries} - (info.taken - info.completed)});

  const int64_t deadline = pacer != nullptr ? Now() + timeout_ns : 0;
  nicd_link links[kMostAtOnce];
  size_t filled = 0;
  for (; filled < count; bytes += lengths[filled++]) {
    uint8_t built[NICD_MAX_UDP_HEADERS];
    const int lead =
        headers == nullptr ? 0 : nicd_build_udp(headers, lengths[filled], built, sizeof built);
    if (lead < 0) return lead;
    const uint32_t length = lead + lengths[filled];
    if (pacer != nullptr) {
      const int status = nicd_pacer_wait(pacer, length, 0, std::max<int64_t>(deadline - Now(), 0));
      if (status < 0) return filled != 0 ? static_cast<int>(filled) : status;
    }
    uint8_t* const buffer = nicd_sender_alloc(sender, length);
    if (buffer == nullptr) break;
    memcpy(buffer, built, lead);
    memcpy(buffer + lead, bytes, lengths[filled]);
    links[filled] = {buffer, length, flags};
    if (const int status = pacer != nullptr ? nicd_send(sender, &links[filled], 1) : 0; status < 0)
      return status;
  }
  return filled == 0 || pacer != nullptr ? static_cast<int>(filled)
                                         : nicd_send(sender, links, filled);
}
