// What a card's checksum offload does, in software.
#pragma once

#include <cstdint>
#include <span>

namespace nicd::xdp {

// Writes the checksums that `send_flags` asks for, whatever their fields held. A header that is
// absent or cut short is left alone, as is a fragment's TCP or UDP checksum.
void FillChecksums(std::span<uint8_t> frame, uint16_t send_flags);

}  // namespace nicd::xdp
