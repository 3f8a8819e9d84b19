#include "client/udp/wire/fragments.h"

#include <optional>

#include "client/udp/wire/bytes.h"

namespace nicd::udp {
namespace {

constexpr size_t kIpv4Bytes = 20;
constexpr size_t kIpv6Bytes = 40;
constexpr size_t kLongestPayload = 65535;

}  // namespace

struct Fragments::Piece {
  // The library has walked these headers, so they are all there.
  static std::optional<Piece> Of(std::span<const uint8_t> frame) {
    size_t at = 14;
    while (Load16(&frame[at - 2]) != 0x0800 && Load16(&frame[at - 2]) != 0x86dd) at += 4;
    const uint8_t* const ip = &frame[at];
    Piece piece = {.ipv4 = ip[0] >> 4 == 4};
    piece.headers = frame.first(at + (piece.ipv4 ? kIpv4Bytes : kIpv6Bytes));
    size_t end = 0;
    if (piece.ipv4) {
      end = at + Load16(ip + 2);
      at += (ip[0] & 0xf) * 4;
      if (at > frame.size() || !IsIntactIpv4(ip)) return std::nullopt;
      piece.key = {Address::Of(ip + 12, true), Address::Of(ip + 16, true), Load16(ip + 4)};
      piece.offset = (Load16(ip + 6) & 0x1fff) * 8;
      piece.last = (Load16(ip + 6) & 0x2000) == 0;
    } else {
      at += kIpv6Bytes;
      end = at + Load16(ip + 4);
      for (uint8_t next = ip[6]; next != IPPROTO_FRAGMENT; at += 8 + 8 * frame[at + 1]) {
        if (next == IPPROTO_AH) return std::nullopt;
        next = frame[at];
      }
      const uint8_t* const header = &frame[at];
      if (header[0] != IPPROTO_UDP) return std::nullopt;
      piece.key = {Address::Of(ip + 8, false), Address::Of(ip + 24, false),
                   uint32_t{Load16(header + 4)} << 16 | Load16(header + 6)};
      piece.offset = Load16(header + 2) & 0xfff8;
      piece.last = (header[3] & 1) == 0;
      at += 8;
    }
    if (end <= at || end > frame.size()) return std::nullopt;
    piece.bytes = frame.subspan(at, end - at);
    return piece;
  }

  bool ipv4;
  Key key;
  size_t offset;
  bool last;
  std::span<const uint8_t> headers;
  std::span<const uint8_t> bytes;
};

// False if the piece contradicts the others. A repeated one is passed over, as in Linux.
bool Fragments::Insert(const Piece& piece, Unfinished& unfinished) {
  auto& pieces = unfinished.pieces;
  const size_t end = piece.offset + piece.bytes.size();
  const auto after = pieces.lower_bound(piece.offset);
  const auto end_of = [](auto at) { return at->first + at->second.size(); };
  if (after != pieces.end() && after->first == piece.offset && end_of(after) == end) return true;
  if ((after != pieces.end() && (after->first < end || piece.last)) ||
      (after != pieces.begin() && end_of(std::prev(after)) > piece.offset) ||
      end > (unfinished.total != 0 ? unfinished.total
                                   : kLongestPayload - (piece.ipv4 ? kIpv4Bytes : 0)) ||
      pieces.size() == kMostPieces) {
    return false;
  }
  pieces[piece.offset].assign(piece.bytes.begin(), piece.bytes.end());
  unfinished.bytes += piece.bytes.size();
  if (piece.last) unfinished.total = end;
  if (piece.offset == 0) unfinished.headers.assign(piece.headers.begin(), piece.headers.end());
  return true;
}

std::span<const uint8_t> Fragments::Add(std::span<const uint8_t> frame) {
  const std::optional<Piece> piece = Piece::Of(frame);
  if (!piece) return {};
  if (unfinished_.size() == kMostUnfinished && !unfinished_.contains(piece->key))
    unfinished_.erase(std::ranges::min_element(
        unfinished_, {}, [](const auto& entry) { return entry.second.began; }));
  Unfinished& unfinished = unfinished_[piece->key];
  if (preload::Now() > unfinished.began + kPatience) unfinished = {};
  const bool fits = Insert(*piece, unfinished);
  if (fits && unfinished.bytes != unfinished.total) return {};

  whole_.clear();
  if (fits) {
    whole_ = std::move(unfinished.headers);
    uint8_t* const ip = &whole_[whole_.size() - (piece->ipv4 ? kIpv4Bytes : kIpv6Bytes)];
    if (piece->ipv4) {
      ip[0] = 0x45;
      Store16(ip + 2, kIpv4Bytes + unfinished.total);
      Store16(ip + 6, 0);
    } else {
      Store16(ip + 4, unfinished.total);
      ip[6] = IPPROTO_UDP;
    }
    for (const auto& [offset, bytes] : unfinished.pieces)
      whole_.insert(whole_.end(), bytes.begin(), bytes.end());
  }
  unfinished_.erase(piece->key);
  return whole_;
}

}  // namespace nicd::udp
