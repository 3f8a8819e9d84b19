#include "daemon/drivers/software/hash.h"

namespace nicd::software {
namespace {

// Made at the start, as the compiler would take seconds over them.
const auto ipv4_tables = ToeplitzTables<12>(OneWayKey(/*ipv6=*/false));
const auto ipv6_tables = ToeplitzTables<36>(OneWayKey(/*ipv6=*/true));

template <size_t kAddressBytes>
uint32_t HashWith(const auto& tables, const Key& key, bool with_ports) {
  uint32_t hash = 0;
#pragma GCC unroll 16
  for (size_t i = 0; i < kAddressBytes; ++i)
    hash ^= tables[i][key.src_ip[i]] ^ tables[kAddressBytes + i][key.dst_ip[i]];
  if (!with_ports) return hash;
  const auto* ports = &tables[2 * kAddressBytes];
  return hash ^ ports[0][key.src_port >> 8] ^ ports[1][key.src_port & 0xff] ^
         ports[2][key.dst_port >> 8] ^ ports[3][key.dst_port & 0xff];
}

}  // namespace

uint32_t OneWayHash(const Key& key, bool with_ports) {
  return key.ethertype == kEthertypeIpv6 ? HashWith<16>(ipv6_tables, key, with_ports)
                                         : HashWith<4>(ipv4_tables, key, with_ports);
}

}  // namespace nicd::software
