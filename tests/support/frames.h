// Builds Ethernet frames with right lengths and checksums, and payloads that identify themselves.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace nicd::test {

using Frame = std::vector<uint8_t>;  // Without its FCS.
using Bytes = std::span<const uint8_t>;
using Mac = std::array<uint8_t, 6>;

inline constexpr uint8_t kIcmp = 1;
inline constexpr uint8_t kIgmp = 2;
inline constexpr uint8_t kTcp = 6;
inline constexpr uint8_t kUdp = 17;

enum class Fragment { kNone, kFirst, kLater };  // A later fragment has no TCP or UDP header.

// Addresses are IPv4 or IPv6 literals. Either may be left out, and then follows the other's family.
struct Headers {
  std::optional<Mac> dst_mac;  // Default: the group's for a multicast `dst`, or 02:00:00:00:00:02.
  Mac src_mac = {2, 0, 0, 0, 0, 1};
  std::vector<uint16_t> vlans;  // Outermost first. All but the last are 802.1ad tags.
  uint16_t ethertype = 0;       // If set, the payload follows directly and the rest is ignored.
  std::string src;              // Default: 192.0.2.1 or 2001:db8::1.
  std::string dst;              // Default: 192.0.2.2 or 2001:db8::2.
  uint8_t protocol = kUdp;      // Any but TCP and UDP has no header beyond IP's.
  uint16_t src_port = 40000;
  uint16_t dst_port = 12345;
  Fragment fragment = Fragment::kNone;
};

// Throws std::invalid_argument for an address or a length that cannot be.
class FrameBuilder {
 public:
  explicit FrameBuilder(const Headers& headers = {});

  size_t header_bytes() const { return header_.size(); }

  Frame With(Bytes payload) const;

  // A frame of `frame_bytes` in all, whose payload is that of FillNumbered.
  Frame Numbered(uint64_t number, size_t frame_bytes, uint64_t seed = 0) const;

 private:
  void Finish(Frame& frame) const;

  Frame header_;
  size_t ip_ = 0;  // Offsets; 0 where there is no such header.
  size_t l4_ = 0;
  bool ipv6_ = false;
  uint8_t protocol_ = 0;
};

inline constexpr size_t kMinNumberedPayload = 8;

// The number, then bytes that depend on it, the seed, the length and their position.
void FillNumbered(std::span<uint8_t> payload, uint64_t number, uint64_t seed = 0);

// The number of a payload that FillNumbered made, or nothing if any byte or the length differs.
std::optional<uint64_t> CheckNumbered(Bytes payload, uint64_t seed = 0);

// A length from `least` to `most` that looks random but depends on the arguments alone.
size_t LengthOf(uint64_t number, size_t least, size_t most);

// RFC 1071, in the byte order of `bytes`: copy it in with memcpy. 0 over data that includes it.
uint16_t InternetChecksum(Bytes bytes, uint64_t initial = 0);

}  // namespace nicd::test
