// The demo's frames: each is a function of its number alone, so a reader can check every byte.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nicd::demo {

inline constexpr uint16_t kPort = 12345;
inline constexpr uint32_t kFrames = 2000;  // In the capture, which repeats.

// UDP over IPv4, of 60 to 9018 bytes.
std::vector<uint8_t> MakeFrame(uint32_t number, uint16_t port = kPort);

// Follows the repeating stream from wherever a reader joined it.
class Verifier {
 public:
  enum class Verdict { kGood, kWrongBytes, kWrongOrder };

  Verifier();
  Verdict Check(std::span<const uint8_t> frame);
  // The daemon reported this many frames lost; the next one shows whether it told the truth.
  void Skip(uint64_t lost);

 private:
  std::vector<std::vector<uint8_t>> frames_;
  std::optional<uint32_t> next_;
};

}  // namespace nicd::demo
