// The pcapng format (draft-ietf-opsawg-pcapng). libpcap will not do here: it refuses a file whose
// interfaces differ in link type or snap length, and does not say which frames end in an FCS.
#include <algorithm>
#include <vector>

#include "absl/numeric/int128.h"
#include "base/clock.h"
#include "capture/format.h"

namespace nicd::capture {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint32_t kSectionHeader = 0x0a0d0d0a;
constexpr uint32_t kInterfaceDescription = 1;
constexpr uint32_t kObsoletePacket = 2;
constexpr uint32_t kSimplePacket = 3;
constexpr uint32_t kEnhancedPacket = 6;
constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;

constexpr uint16_t kEpbFlags = 2;
constexpr uint16_t kIfTsresol = 9;
constexpr uint16_t kIfFcslen = 13;
constexpr uint16_t kIfTsoffset = 14;

constexpr uint32_t kMaxBlockBytes = 16 << 20;
constexpr size_t kMaxInterfaces = 65536;

size_t Padded(size_t bytes) { return (bytes + 3) & ~size_t{3}; }

class Pcapng final : public Format {
 public:
  explicit Pcapng(Input& input) : input_(input) {}

  absl::Status Start() {
    NICD_RETURN_IF_ERROR(ReadBlock());
    return type_ == kSectionHeader ? BeginSection() : absl::DataLossError("unknown file format");
  }

  absl::StatusOr<std::optional<Record>> Next() override {
    while (!input_.Peek().empty()) {
      NICD_RETURN_IF_ERROR(ReadBlock());
      if (type_ == kSectionHeader) NICD_RETURN_IF_ERROR(BeginSection());
      if (type_ == kInterfaceDescription) NICD_RETURN_IF_ERROR(AddInterface());
      if (type_ == kEnhancedPacket || type_ == kObsoletePacket) return Packet();
      if (type_ == kSimplePacket) return SimplePacket();
    }
    return std::optional<Record>();
  }

 private:
  struct Interface {
    uint32_t link_type = 0;
    uint32_t snap_length = 0;
    uint32_t fcs_bytes = 0;
    uint64_t ticks_per_second = 1'000'000;
    uint64_t offset_seconds = 0;
  };

  // 0 if it lies beyond the end.
  uint64_t Number(Bytes bytes, size_t at, size_t size) const {
    uint64_t number = 0;
    for (size_t i = 0; i < size && at + size <= bytes.size(); ++i)
      number = number << 8 | bytes[at + (big_endian_ ? i : size - 1 - i)];
    return number;
  }

  // Its value; empty if the block has no such option. Options begin at `at` in the body.
  Bytes Option(size_t at, uint16_t code) const {
    while (Number(body_, at, 2) != 0) {
      const size_t length = Number(body_, at + 2, 2);
      if (at + 4 + length > body_.size()) break;
      if (Number(body_, at, 2) == code) return body_.subspan(at + 4, length);
      at += 4 + Padded(length);
    }
    return {};
  }

  absl::Status ReadBlock() {
    constexpr size_t kShortest = 12;
    const auto read = [this](size_t from, size_t to) {
      if (block_.size() < to) block_.resize(to);
      if (input_.Read(std::span(block_).first(to).subspan(from)) == to - from)
        return absl::OkStatus();
      return absl::DataLossError("truncated dump file; it ends within a block");
    };
    NICD_RETURN_IF_ERROR(read(0, kShortest));
    type_ = Number(block_, 0, 4);
    if (type_ == kSectionHeader) big_endian_ = block_[8] == kByteOrderMagic >> 24;
    const size_t length = Number(block_, 4, 4);
    if (length < kShortest || length > kMaxBlockBytes || length % 4 != 0)
      return absl::DataLossError(absl::StrCat("a block has the impossible length ", length));
    NICD_RETURN_IF_ERROR(read(kShortest, length));
    body_ = std::span(block_).subspan(8, length - kShortest);
    if (Number(block_, length - 4, 4) == length) return absl::OkStatus();
    return absl::DataLossError("a block's two lengths differ");
  }

  absl::Status BeginSection() {
    interfaces_.clear();
    if (Number(body_, 0, 4) == kByteOrderMagic && Number(body_, 4, 2) == 1) return absl::OkStatus();
    return absl::DataLossError("a section is of an unknown version");
  }

  absl::Status AddInterface() {
    constexpr size_t kOptionsAt = 8;
    if (body_.size() < kOptionsAt) return absl::DataLossError("an interface's block is too short");
    if (interfaces_.size() == kMaxInterfaces)
      return absl::DataLossError(absl::StrCat("it has more than ", kMaxInterfaces, " interfaces"));
    Interface& interface = interfaces_.emplace_back();
    interface.link_type = Number(body_, 0, 2);
    interface.snap_length = Number(body_, 4, 4);
    interface.offset_seconds = Number(Option(kOptionsAt, kIfTsoffset), 0, 8);
    // The format counts it in bits, and some writers in bytes.
    const uint32_t fcs = Number(Option(kOptionsAt, kIfFcslen), 0, 1);
    interface.fcs_bytes = fcs < 8 ? fcs : fcs / 8;
    const Bytes resolution = Option(kOptionsAt, kIfTsresol);
    if (resolution.empty()) return absl::OkStatus();
    const bool binary = (resolution[0] & 0x80) != 0;
    const int exponent = resolution[0] & 0x7f;
    if (exponent > (binary ? 63 : 19)) return absl::DataLossError("a clock is impossibly fine");
    interface.ticks_per_second = 1;
    for (int i = 0; i < exponent; ++i) interface.ticks_per_second *= binary ? 2 : 10;
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Record>> Packet() {
    constexpr size_t kDataAt = 20;
    const size_t id = Number(body_, 0, type_ == kEnhancedPacket ? 4 : 2);
    const size_t captured = Number(body_, 12, 4);
    if (id >= interfaces_.size()) return absl::DataLossError("a packet is of no known interface");
    if (kDataAt + captured > body_.size())
      return absl::DataLossError("a packet is longer than its block");
    const Interface& interface = interfaces_[id];
    const absl::uint128 ticks = Number(body_, 4, 4) << 32 | Number(body_, 8, 4);
    nanoseconds_ = static_cast<uint64_t>(ticks * kSecond / interface.ticks_per_second) +
                   interface.offset_seconds * kSecond;
    const uint32_t fcs = Number(Option(kDataAt + Padded(captured), kEpbFlags), 0, 4) >> 5 & 0xf;
    return std::optional(
        Record{body_.subspan(kDataAt, captured), static_cast<uint32_t>(Number(body_, 16, 4)),
               fcs != 0 ? fcs : interface.fcs_bytes, interface.link_type, nanoseconds_});
  }

  // It has no time, and takes that of the packet before it.
  absl::StatusOr<std::optional<Record>> SimplePacket() const {
    if (interfaces_.empty() || body_.empty())
      return absl::DataLossError("a packet is of no known interface");
    const Interface& interface = interfaces_.front();
    const auto wire_bytes = static_cast<uint32_t>(Number(body_, 0, 4));
    const size_t captured =
        std::min<size_t>({wire_bytes, body_.size() - 4,
                          interface.snap_length != 0 ? interface.snap_length : SIZE_MAX});
    return std::optional(Record{body_.subspan(4, captured), wire_bytes, interface.fcs_bytes,
                                interface.link_type, nanoseconds_});
  }

  Input& input_;
  bool big_endian_ = false;
  std::vector<Interface> interfaces_;
  uint64_t nanoseconds_ = 0;

  std::vector<uint8_t> block_;
  uint32_t type_ = 0;
  Bytes body_;  // What lies between the block's two lengths.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Format>> OpenPcapng(Input& input) {
  auto format = std::make_unique<Pcapng>(input);
  NICD_RETURN_IF_ERROR(format->Start());
  return format;
}

}  // namespace nicd::capture
