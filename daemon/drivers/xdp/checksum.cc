#include "daemon/drivers/xdp/checksum.h"

#include <netinet/in.h>

#include <cstring>

#include "daemon/drivers/software/parse.h"
#include "daemon/util/checksum.h"
#include "shm/send_ring.h"

namespace nicd::xdp {
namespace {

void Fill(std::span<uint8_t> covered, size_t field, uint64_t sum, bool zero_means_none) {
  covered[field] = covered[field + 1] = 0;
  uint16_t checksum = ChecksumOf(sum + OnesSum(covered));
  if (checksum == 0 && zero_means_none) checksum = 0xffff;
  std::memcpy(&covered[field], &checksum, sizeof checksum);
}

}  // namespace

void FillChecksums(std::span<uint8_t> frame, uint16_t send_flags) {
  software::Parsed parsed = {};
  software::Parse(frame.data(), frame.size(), parsed);
  if (parsed.ip_offset == 0) return;
  const std::span<uint8_t> ip = frame.subspan(parsed.ip_offset);
  const bool ipv4 = (parsed.flags & shm::kIpv4) != 0;
  if (ipv4 && (send_flags & shm::kSendIpChecksum) != 0) {
    const size_t header = (ip[0] & size_t{0xf}) * 4;
    if (header >= 20 && header <= ip.size()) Fill(ip.first(header), 10, 0, false);
  }
  if ((parsed.flags & (shm::kTcp | shm::kUdp)) == 0 || (send_flags & shm::kSendL4Checksum) == 0)
    return;

  // The IP header's length, since the frame may be padded.
  const size_t end = ipv4 ? ip[2] << 8 | ip[3] : 40 + (ip[4] << 8 | ip[5]);
  const size_t start = parsed.payload_offset - parsed.ip_offset;
  const bool udp = (parsed.flags & shm::kUdp) != 0;
  if (end > ip.size() || start + (udp ? 8 : 20) > end) return;
  const uint64_t pseudo_header = OnesSum(ipv4 ? ip.subspan(12, 8) : ip.subspan(8, 32)) +
                                 htons(udp ? IPPROTO_UDP : IPPROTO_TCP) + htonl(end - start);
  Fill(ip.subspan(start, end - start), udp ? 6 : 16, pseudo_header, udp);
}

}  // namespace nicd::xdp
