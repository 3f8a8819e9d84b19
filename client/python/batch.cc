// The loops that Python must not run once for each packet. Private to the Python package.
#include <nicd/streams.h>

// Parses the packets that start at `entries[firsts[i]]`.
extern "C" NICD_API void nicd_python_find_udp(const nicd_entry* entries, const intptr_t* firsts,
                                              size_t count, nicd_udp* found, int32_t* statuses) {
  for (size_t i = 0; i < count; ++i) statuses[i] = nicd_packet_udp(entries + firsts[i], &found[i]);
}

// Copies `lengths[i]` bytes from `offsets[i]` of each packet, end to end. Returns a status.
extern "C" NICD_API int nicd_python_gather(const nicd_entry* const* packets, const int64_t* offsets,
                                           const int64_t* lengths, size_t count, uint8_t* to) {
  for (size_t i = 0; i < count; to += lengths[i++]) {
    if (const int status = nicd_packet_copy(packets[i], offsets[i], to, lengths[i]); status < 0)
      return status;
  }
  return NICD_OK;
}

extern "C" NICD_API void nicd_python_get_times(const nicd_entry* const* packets, size_t count,
                                               uint64_t* times) {
  for (size_t i = 0; i < count; ++i)
    times[i] = (packets[i]->flags & NICD_TIME_VALID) != 0 ? packets[i]->nanoseconds : 0;
}
