// Each line's wins, losses and lead.
#pragma once

#include <nicd/streams.h>

#include <algorithm>
#include <span>

#include "client/streams/sequence/place.h"

namespace nicd::streams {

class Race {
 public:
  [[gnu::always_inline]] void CountWin(uint32_t line, const nicd_entry& packet, Place place) {
    ++lines_[line].wins;
    Slot(place) = {Time(packet), Key(place), line};
  }

  [[gnu::always_inline]] void CountLoss(uint32_t line, const nicd_entry& packet, Place place) {
    ++lines_[line].losses;
    const Winner& winner = Slot(place);
    if (winner.key != Key(place) || winner.line == line || winner.time == 0 || Time(packet) == 0)
      return;
    nicd_race_counts& counts = lines_[winner.line];
    const uint64_t lead = Time(packet) - winner.time;
    ++counts.leads;
    counts.lead_ns = static_cast<int64_t>(counts.lead_ns + lead);
    counts.longest_lead_ns = std::max(counts.longest_lead_ns, static_cast<int64_t>(lead));
  }

  const nicd_race_counts& line(uint32_t index) const { return lines_[index]; }

 private:
  struct Winner {
    uint64_t time;
    uint32_t key;
    uint32_t line;
  };

  static uint64_t Time(const nicd_entry& packet) {
    return (packet.flags & NICD_TIME_VALID) != 0 ? packet.nanoseconds : 0;
  }
  static uint32_t Key(Place place) { return place.position + place.part * 0x9e3779b1; }
  Winner& Slot(Place place) { return winners_[Key(place) % std::size(winners_)]; }

  nicd_race_counts lines_[NICD_MAX_LINES] = {};
  Winner winners_[1 << 14] = {};
};

// Packets outside the sequence have no number, so their bytes tell whether two are the same.
class SidePackets {
 public:
  // False for another line's copy. A line that repeats a packet has sent a new one.
  bool IsNew(const nicd_event& event) {
    const uint64_t hash = Hash(event);
    const uint32_t line = 1U << event.line;
    for (size_t i = 0; i < std::size(seen_); ++i) {
      Seen& seen = seen_[(next_ + i) % std::size(seen_)];
      if (seen.hash != hash || (seen.lines & line) != 0) continue;
      seen.lines |= line;
      return false;
    }
    seen_[next_++ % std::size(seen_)] = {hash, line};
    return true;
  }

 private:
  struct Seen {
    uint64_t hash;
    uint32_t lines;
  };

  // FNV-1a, over the start of the payload and the frame's length after its headers.
  static uint64_t Hash(const nicd_event& event) {
    uint8_t bytes[256];
    nicd_udp udp;
    nicd_packet_udp(event.packet, &udp);
    const int count = nicd_packet_copy(event.packet, udp.offset, bytes,
                                       std::min<size_t>(udp.length, sizeof bytes));
    uint64_t hash = 0xcbf29ce484222325 + udp.length;
    for (const uint8_t byte : std::span(bytes, std::max(count, 0)))
      hash = (hash ^ byte) * 0x100000001b3;
    return hash;
  }

  Seen seen_[256] = {};
  size_t next_ = 0;
};

}  // namespace nicd::streams
