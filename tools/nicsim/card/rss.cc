#include "tools/nicsim/card/rss.h"

#include <netinet/in.h>
#include <rdma/mlx5-abi.h>

#include "tools/nicsim/card/bytes.h"

namespace nicsim {

Toeplitz::Toeplitz(const Key& key) {
  for (size_t offset = 0; offset < table_.size(); ++offset) {
    const uint64_t window = uint64_t{Load32(&key[offset])} << 8 | key[offset + 4];
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) {
        if (byte & (0x80 >> bit)) table_[offset][byte] ^= window >> (8 - bit);
      }
    }
  }
}

uint32_t Toeplitz::Hash(FrameView bytes, size_t offset) const {
  uint32_t hash = 0;
  for (const uint8_t byte : bytes) hash ^= table_[offset++][byte];
  return hash;
}

std::shared_ptr<const Toeplitz> ToeplitzCache::Of(const Toeplitz::Key& key) {
  std::shared_ptr<const Toeplitz> toeplitz = tables_[key].lock();
  if (!toeplitz) tables_[key] = toeplitz = std::make_unique<const Toeplitz>(key);
  return toeplitz;
}

RssHash Destination::Hash(const Packet& packet) const {
  return tunnel_offloads && packet.fields.inner_present != 0 && inner_hash_fields != 0
             ? Hash(packet.Inner(), inner_hash_fields)
             : Hash(packet, hash_fields);
}

RssHash Destination::Hash(const Packet& packet, uint64_t chosen) const {
  const bool ipv6 = chosen & (MLX5_RX_HASH_SRC_IPV6 | MLX5_RX_HASH_DST_IPV6);
  if (chosen == 0 || !packet.Has(ipv6 ? Fields::kIpv6 : Fields::kIpv4)) return {};

  RssHash hash;
  size_t offset = 0;
  const auto add = [&](uint64_t field, const void* bytes, size_t size, uint8_t type) {
    if ((chosen & field) == 0) return;
    hash.value ^= toeplitz->Hash({static_cast<const uint8_t*>(bytes), size}, offset);
    hash.type |= type;
    offset += size;
  };
  const Fields& fields = packet.fields;
  add(MLX5_RX_HASH_SRC_IPV4, fields.src_ip + Fields::kIpv4At, 4, 1 << 2);
  add(MLX5_RX_HASH_DST_IPV4, fields.dst_ip + Fields::kIpv4At, 4, 1 << 2);
  add(MLX5_RX_HASH_SRC_IPV6, fields.src_ip, 16, 2 << 2);
  add(MLX5_RX_HASH_DST_IPV6, fields.dst_ip, 16, 2 << 2);
  if (!packet.Has(Fields::kPorts)) return hash;
  if (fields.protocol == IPPROTO_TCP) {
    add(MLX5_RX_HASH_SRC_PORT_TCP, &fields.src_port, 2, 1 << 6);
    add(MLX5_RX_HASH_DST_PORT_TCP, &fields.dst_port, 2, 1 << 6);
  } else {
    add(MLX5_RX_HASH_SRC_PORT_UDP, &fields.src_port, 2, 2 << 6);
    add(MLX5_RX_HASH_DST_PORT_UDP, &fields.dst_port, 2, 2 << 6);
  }
  return hash;
}

}  // namespace nicsim
