// Gives each packet its Place, and keeps a number that is far from the stream from moving anything
// until a second packet confirms it.
#pragma once

#include <optional>
#include <span>

#include "client/lib/heap.h"
#include "client/streams/sequence/copy.h"
#include "client/streams/sequence/decoder.h"

namespace nicd::streams {

// The highest packet that a lane has had in one run of the stream.
struct Run {
  uint64_t top() const { return position + header.count; }

  uint64_t id = 0;  // As in Place; 0 for none.
  uint64_t position = 0;
  nicd_header header = {};
  double time_per_step = 0;
  uint64_t packets = 0;
  // What nicd has said that it dropped since. It explains a jump.
  uint64_t dropped = 0;
  bool dropped_uncounted = false;
};

// One queue of one line or source. Its packets are mostly in order, whatever the other lanes do.
struct Lane {
  explicit Lane(uint32_t its_source) : source(its_source) {}

  // Over `packets` packets in order, given the last one.
  void Advance(uint64_t packets, Place place, uint64_t number, uint32_t count,
               uint64_t nanoseconds) {
    run.packets += packets;
    run.position = place.position;
    run.header.number = number;
    run.header.count = count;
    latest = place;
    latest_nanoseconds = nanoseconds;
  }

  const uint32_t source;
  Run run;
  Place latest;  // Of its last packet, which need not be its highest.
  uint64_t latest_nanoseconds = 0;
  CopyQueue suspects;
  const Copy* last_suspect = nullptr;  // Unless the lane has had another packet since.
  bool last_suspect_starts_again = false;
  Run before;
  uint64_t strays = 0;
};

// What a packet says of the usual number of messages in one. Little, since it may be wild.
inline uint32_t MessagesToTrust(const nicd_header& header) {
  return std::clamp(header.count, 1U, 4U);
}

class Sequencer {
 public:
  // RFC 3550's MAX_MISORDER. A packet further than this from its lane's highest is a suspect.
  static constexpr uint64_t kReach = 100;

  class Sink {
   public:
    // `is_copy`: the packet was a suspect, and its bytes last only for this call.
    virtual void Accept(const nicd_event& event, Place place, bool is_copy) = 0;
    // A packet that fills a hole is late, however far behind it is.
    virtual bool IsMissing(uint32_t source, Place place) = 0;

   protected:
    ~Sink() = default;
  };

  // Positions are congruent to the first number of their run, modulo `alignment`.
  explicit Sequencer(const Protocol& protocol, uint64_t reach_ahead = kReach,
                     uint64_t alignment = 1)
      : protocol_(protocol), reach_ahead_(reach_ahead), alignment_(alignment) {}
  Sequencer(const Sequencer&) = delete;
  ~Sequencer();

  // Calls `sink` for this packet, now or later or never, and for the suspects that it clears. The
  // packet's source is its `line`. Returns a status.
  template <typename FinalSink>
  [[gnu::always_inline]] int Offer(const nicd_event& event, FinalSink& sink) {
    Lane* const lane = lanes_[event.line][event.packet->queue % NICD_MAX_QUEUES];
    if (lane == nullptr || !Continues(*lane, event.header)) [[unlikely]] {
      return OfferSlowly(event, sink);
    }
    const Run& run = lane->run;
    const uint64_t position = event.header.number == run.header.number ? run.position : run.top();
    const Place place = {run.id, position, event.header.part};
    lane->Advance(1, place, event.header.number, event.header.count, event.packet->nanoseconds);
    sink.Accept(event, place, /*is_copy=*/false);
    return NICD_OK;
  }

  void NoteGap(uint32_t source, const nicd_entry& notice);

  // The lane of a packet that has just been offered, if nothing about it is in doubt. Its next
  // packets may then be taken without Offer, as long as Lane::Advance is told of them.
  Lane* SteadyLane(const nicd_event& event) const {
    Lane* const lane = lanes_[event.line][event.packet->queue % NICD_MAX_QUEUES];
    const bool is_steady = lane != nullptr && lane->run.dropped == 0 &&
                           lane->run.id == newest_run_ && lane->suspects.size() == 0 &&
                           lane->run.header.number == event.header.number &&
                           lane->run.header.session == event.header.session &&
                           (event.header.flags & NICD_HEADER_TIME) == 0;
    return is_steady ? lane : nullptr;
  }

  // Whether there are only suspects so far, as is the case after the very first packet.
  bool awaits_start() const { return runs_ == 0 && active_.size() != 0; }
  // Starts the stream on the word of the latest of them.
  void TrustStart(Sink& sink);

  // The sink has no more use for earlier runs.
  void LeaveRunsBefore(uint64_t run) { oldest_run_ = run; }

  std::span<Lane* const> lanes() const { return {active_.begin(), active_.size()}; }
  uint64_t StraysOf(uint32_t source) const;  // With those that are still suspects.

 private:
  // The usual cases: the next number, or a further part of the same one.
  bool Continues(const Lane& lane, const nicd_header& header) const {
    const nicd_header& last = lane.run.header;
    return lane.run.dropped == 0 && !lane.run.dropped_uncounted &&
           (header.number == last.number + last.count * protocol_.step ||
            (header.number == last.number && header.part != 0)) &&
           header.session == last.session && lane.suspects.size() == 0 &&
           lane.run.id == newest_run_ && (header.flags & NICD_HEADER_TIME) == 0;
  }

  // A run, and a position in it.
  struct Match {
    const Run* run;
    uint64_t position;
  };

  int OfferSlowly(const nicd_event& event, Sink& sink);
  Lane* LaneOf(const nicd_event& event);
  int64_t Steps(const Run& run, const nicd_header& header) const;
  std::optional<Match> Locate(const Lane& lane, const nicd_event& event, Sink& sink) const;
  bool IsBehindInRun(const Lane& lane, const nicd_event& event, uint64_t position,
                     Sink& sink) const;
  bool StartsAgain(const Lane& lane, const nicd_event& event, Sink& sink) const;
  const Copy* FindWitness(const Lane& lane, const nicd_event& event) const;
  void Jump(Lane& lane, const nicd_event& event);
  void Begin(Lane& lane, const nicd_header& header);
  Place Move(Lane& lane, const nicd_event& event, Match match);
  void ClearSuspects(Lane& lane, Sink& sink);
  void ClearAllSuspects(Sink& sink);

  const Protocol& protocol_;
  const uint64_t reach_ahead_;
  const uint64_t alignment_;
  uint64_t runs_ = 0;
  uint64_t newest_run_ = UINT64_MAX;  // That any lane is in.
  uint64_t oldest_run_ = 0;
  lib::List<Lane*> active_;  // It owns them.
  Lane* lanes_[NICD_MAX_SOURCES][NICD_MAX_QUEUES] = {};
};

}  // namespace nicd::streams
