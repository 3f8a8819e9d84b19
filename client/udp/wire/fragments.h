// Puts IP fragments together. A rule without ports takes them, and the kernel then never sees them.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "client/preload/preload.h"
#include "client/udp/wire/address.h"

namespace nicd::udp {

class Fragments {
 public:
  static constexpr size_t kMostUnfinished = 256;
  static constexpr size_t kMostPieces = 1024;  // Of one datagram.
  static constexpr preload::Nanos kPatience = 30 * preload::kSecond;

  // For a frame of which nicd_packet_udp says NICD_E_FRAGMENT. Returns the datagram's frame, as if
  // it had never been cut, once this has completed it; that lasts until the next call.
  std::span<const uint8_t> Add(std::span<const uint8_t> frame);

 private:
  using Key = std::tuple<Address, Address, uint32_t>;
  struct Unfinished {
    preload::Nanos began = preload::Now();
    std::vector<uint8_t> headers;  // Of the first piece.
    std::map<size_t, std::vector<uint8_t>> pieces;
    size_t bytes = 0;
    size_t total = 0;  // Once the last piece has come.
  };
  struct Piece;

  static bool Insert(const Piece& piece, Unfinished& unfinished);

  std::map<Key, Unfinished> unfinished_;
  std::vector<uint8_t> whole_;
};

}  // namespace nicd::udp
