// Receive-side scaling: which queue of a QP gets a packet.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "tools/nicsim/card/packet.h"

namespace nicsim {

class ReceiveQueue;

class Toeplitz {
 public:
  using Key = std::array<uint8_t, 40>;

  explicit Toeplitz(const Key& key);

  // The contribution of `bytes` at `offset` in the input. Contributions combine by XOR.
  uint32_t Hash(FrameView bytes, size_t offset) const;

 private:
  std::array<std::array<uint32_t, 256>, 36> table_{};
};

// The lookup table of a key is 36 KiB, and a program's thousands of QPs have one key.
class ToeplitzCache {
 public:
  std::shared_ptr<const Toeplitz> Of(const Toeplitz::Key& key);

 private:
  std::map<Toeplitz::Key, std::weak_ptr<const Toeplitz>> tables_;
};

struct RssHash {
  uint32_t value = 0;
  // As in the CQE: bits 3:2 are 1 for IPv4, 2 for IPv6; 7:6 1 for TCP, 2 for UDP.
  uint8_t type = 0;
};

// The receiving side of a QP.
struct Destination {
  RssHash Hash(const Packet& packet) const;
  ReceiveQueue* Select(RssHash hash) const { return table[hash.value & (table.size() - 1)]; }

  uint32_t qp_number = 0;
  std::span<ReceiveQueue* const> table;  // A power of two.
  uint64_t hash_fields = 0;              // Of enum mlx5_rx_hash_fields.
  uint64_t inner_hash_fields = 0;        // Likewise, for a tunnelled packet.
  bool tunnel_offloads = false;          // A CQE then describes the packet in the tunnel.
  std::shared_ptr<const Toeplitz> toeplitz;

 private:
  RssHash Hash(const Packet& packet, uint64_t chosen) const;
};

}  // namespace nicsim
