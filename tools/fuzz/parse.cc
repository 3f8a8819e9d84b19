// The header parser stays within the frame, and what it reports is consistent.
// Sources: daemon/drivers/software/hash.cc daemon/drivers/software/parse.cc tools/fuzz/parse.cc
#include "daemon/drivers/software/parse.h"

#include "daemon/drivers/software/hash.h"
#include "shm/descriptor.h"
#include "tools/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nicd;
  software::Parsed parsed;
  software::Parse(data, size, parsed);
  const auto has = [&](int flags) { return (parsed.flags & flags) != 0; };
  const bool ports = has(shm::kTcp | shm::kUdp);
  Require(has(shm::kIpv4 | shm::kIpv6) == (parsed.ip_offset != 0));
  Require(ports == ((parsed.key.traits & Key::kHasPorts) != 0));
  if (parsed.ip_offset != 0) Require(parsed.ip_offset + (has(shm::kIpv4) ? 20U : 40U) <= size);
  if (ports) {
    Require(!has(shm::kFragment) && parsed.payload_offset >= parsed.ip_offset + 20);
    const size_t end = parsed.payload_offset + (has(shm::kTcp) ? 20 : 8);
    Require(end <= size);
    software::Parsed without_payload;
    software::Parse(data, end, without_payload);
    Require(without_payload.key == parsed.key);
  } else {
    Require(parsed.key.src_port == 0 && parsed.key.dst_port == 0);
  }

  Key reply = parsed.key;
  std::swap(reply.src_ip, reply.dst_ip);
  std::swap(reply.src_port, reply.dst_port);
  Require(software::SymmetricHash(reply, true) == software::SymmetricHash(parsed.key, true));

  software::Parse(data, size, parsed, /*snapped=*/true);
  software::Parsed inner;
  if (software::ParseInner(data, size, parsed, inner, /*snapped=*/true))
    Require((inner.flags & (shm::kIpv4 | shm::kIpv6)) != 0);
  return 0;
}
