// The loop that Python must not run once for each packet. Private to the Python package.
#include <nicd/nicd.h>

// Parses the packets that start at `entries[firsts[i]]`.
extern "C" NICD_API void nicd_python_find_udp(const nicd_entry* entries, const intptr_t* firsts,
                                              size_t count, nicd_udp* found, int32_t* statuses) {
  for (size_t i = 0; i < count; ++i) statuses[i] = nicd_packet_udp(entries + firsts[i], &found[i]);
}
