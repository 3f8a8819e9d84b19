// The program's own libpcap.
#pragma once

#include <pcap/pcap.h>

#include "client/preload/preload.h"

namespace nicd::pcap {

// A plug-in, such as DPDK's, may have loaded it where RTLD_NEXT does not look.
inline void* FindInLibpcap(const char* name) {
  void* found = preload::FindNext(name);
  for (const int mode : {RTLD_LAZY | RTLD_NOLOAD, RTLD_LAZY}) {
    for (const char* soname : {"libpcap.so.0.8", "libpcap.so.1"}) {
      void* const library = found == nullptr ? dlopen(soname, mode) : nullptr;
      if (library != nullptr) found = dlsym(library, name);
    }
  }
  return found;
}

}  // namespace nicd::pcap

#define LIBPCAP(name) NICD_HIDDEN(decltype(&::name), name, ::nicd::pcap::FindInLibpcap)
