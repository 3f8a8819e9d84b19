#include "tools/nicctl/capture/pcapng.h"

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "version.h"

namespace nicd::ctl::pcapng {
namespace {

constexpr uint32_t kInterfaceType = 1;
constexpr uint32_t kPacketType = 6;
constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;

enum Code : uint16_t {
  kOptEnd = 0,
  kOptComment = 1,
  kShbUserAppl = 4,
  kIfName = 2,
  kIfTsResol = 9,
  kIfFilter = 11,
  kEpbDropCount = 4,
  kIsbStartTime = 2,
  kIsbEndTime = 3,
  kIsbIfRecv = 4,
  kIsbIfDrop = 5,
  kIsbFilterAccept = 6,
  kIsbUsrDeliv = 8,
};

using PacketHeader = std::array<uint32_t, 7>;

constexpr size_t Padded(size_t bytes) { return (bytes + 3) & ~size_t{3}; }

template <typename... Values>
std::string Bytes(Values... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

std::string Time(uint64_t nanoseconds) {
  return Bytes(static_cast<uint32_t>(nanoseconds >> 32), static_cast<uint32_t>(nanoseconds));
}

std::string Option(Code code, std::string_view value = {}) {
  value = value.substr(0, UINT16_MAX);
  std::string option = Bytes(code, static_cast<uint16_t>(value.size())).append(value);
  option.resize(Padded(option.size()));
  return option;
}

std::string Block(uint32_t type, const std::string& body) {
  const auto bytes = static_cast<uint32_t>(body.size() + 12);
  return Bytes(type, bytes) + body + Bytes(bytes);
}

std::string OptionsOf(const Loss& loss) {
  std::string options;
  if (loss.packets != 0) options = Option(kEpbDropCount, Bytes(loss.packets));
  if (!loss.unknown.empty()) {
    options += Option(kOptComment, "loss of unknown size before this packet: " +
                                       loss.unknown.substr(0, kLongestComment));
  }
  return options + Option(kOptEnd);
}

}  // namespace

std::string Header(uint32_t snap_length, std::string_view flow, std::string_view filter) {
  constexpr uint16_t kEthernet = 1;
  constexpr uint8_t kNanoseconds = 9;
  constexpr int64_t kUnknownLength = -1;
  const std::string section = Bytes(kByteOrderMagic, uint16_t{1}, uint16_t{0}, kUnknownLength) +
                              Option(kShbUserAppl, absl::StrCat("nicctl ", kVersion));
  std::string interface = Bytes(kEthernet, uint16_t{0}, snap_length) + Option(kIfName, flow) +
                          Option(kIfTsResol, Bytes(kNanoseconds));
  // The first byte says that the filter is text.
  if (!filter.empty()) interface += Option(kIfFilter, std::string(1, '\0').append(filter));
  return Block(kSectionType, section + Option(kOptEnd)) +
         Block(kInterfaceType, interface + Option(kOptEnd));
}

size_t PacketBytes(size_t captured, const Loss* loss) {
  return sizeof(PacketHeader) + Padded(captured) + (loss != nullptr ? OptionsOf(*loss).size() : 0) +
         sizeof(uint32_t);
}

std::span<uint8_t> WritePacket(uint8_t* block, uint64_t nanoseconds, uint32_t captured,
                               uint32_t length, const Loss* loss) {
  const auto bytes = static_cast<uint32_t>(PacketBytes(captured, loss));
  const PacketHeader header = {kPacketType,
                               bytes,
                               0,
                               static_cast<uint32_t>(nanoseconds >> 32),
                               static_cast<uint32_t>(nanoseconds),
                               captured,
                               length};
  std::memcpy(block, &header, sizeof header);
  uint8_t* const frame = block + sizeof header;
  std::memset(frame + captured, 0, Padded(captured) - captured);
  if (loss != nullptr) {
    const std::string options = OptionsOf(*loss);
    options.copy(reinterpret_cast<char*>(frame + Padded(captured)), options.size());
  }
  std::memcpy(block + bytes - sizeof bytes, &bytes, sizeof bytes);
  return {frame, captured};
}

std::string Trailer(const Statistics& s) {
  std::string body = Bytes(uint32_t{0}) + Time(s.end_ns);
  if (s.unknown_losses != 0) {
    std::string comment = absl::StrCat("losses of unknown size in this file: ", s.unknown_losses);
    if (!s.last_unknown.empty())
      comment += "; after the last packet: " + s.last_unknown.substr(0, kLongestComment);
    body += Option(kOptComment, comment);
  }
  body += Option(kIsbStartTime, Time(s.start_ns)) + Option(kIsbEndTime, Time(s.end_ns)) +
          Option(kIsbIfRecv, Bytes(s.written + s.dropped + s.filtered)) +
          Option(kIsbIfDrop, Bytes(s.dropped)) + Option(kIsbUsrDeliv, Bytes(s.written));
  if (s.filtered != 0) body += Option(kIsbFilterAccept, Bytes(s.written));
  return Block(kStatisticsType, body + Option(kOptEnd));
}

}  // namespace nicd::ctl::pcapng
