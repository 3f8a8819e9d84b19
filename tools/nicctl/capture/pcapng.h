// The blocks of a pcapng file, in the host's byte order. Codes are those of the IETF's
// draft-ietf-opsawg-pcapng.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nicd::ctl::pcapng {

inline constexpr uint32_t kSectionType = 0x0a0d0d0a;
inline constexpr uint32_t kStatisticsType = 5;
inline constexpr size_t kLongestComment = 200;

// What was lost since the last packet.
struct Loss {
  bool any() const { return packets != 0 || !unknown.empty(); }

  uint64_t packets = 0;
  std::string unknown;  // The causes of any loss of unknown size.
};

// Of one file.
struct Statistics {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  uint64_t written = 0;
  uint64_t dropped = 0;
  uint64_t filtered = 0;
  uint64_t unknown_losses = 0;
  std::string last_unknown;  // The causes of any that no packet follows.
};

// A section's header, and its one interface: Ethernet, with times in nanoseconds.
std::string Header(uint32_t snap_length, std::string_view flow, std::string_view filter);

// An enhanced packet block. WritePacket leaves `captured` bytes for the caller, and returns them.
size_t PacketBytes(size_t captured, const Loss* loss);
std::span<uint8_t> WritePacket(uint8_t* block, uint64_t nanoseconds, uint32_t captured,
                               uint32_t length, const Loss* loss);

// An interface statistics block.
inline constexpr size_t kMostTrailerBytes = 256 + kLongestComment;
std::string Trailer(const Statistics& statistics);

}  // namespace nicd::ctl::pcapng
