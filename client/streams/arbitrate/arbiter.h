// Merges lines into one stream: each message once and in order, with a notice for each gap.
#pragma once

#include <optional>

#include "client/streams/arbitrate/hold.h"
#include "client/streams/arbitrate/race.h"
#include "client/streams/clock.h"
#include "client/streams/sequence/ledger.h"
#include "client/streams/sequence/sequencer.h"

namespace nicd::streams {

class Arbiter final : Sequencer::Sink {
 public:
  Arbiter(const Protocol& protocol, const nicd_arbiter_options& options, uint32_t lines,
          Clock clock = Now);

  uint32_t line_count() const { return line_count_; }
  bool wants_entries(uint32_t line) const {
    return lines_[line]->pending.empty() && !lines_[line]->ended && !finished_;
  }

  // `may_have_more`: further entries may be waiting, so nothing is decided once these are used up.
  void Offer(uint32_t line, std::span<const nicd_entry> entries, bool may_have_more = false) {
    for (const nicd_entry& entry : entries.first(std::min(entries.size(), kPrefetchDistance)))
      Decoder::Prefetch(entry);
    lines_[line]->pending = entries;
    lines_[line]->may_have_more = may_have_more;
  }
  // For entries that were offered earlier, and are still pending.
  void ExpectMore(uint32_t line) { lines_[line]->may_have_more = !lines_[line]->pending.empty(); }
  void Finish() { finished_ = true; }

  // Returns the number of events, or a status.
  int Next(std::span<nicd_event> events);

  // Whether Next stopped for the sake of a line that may have more.
  bool is_interrupted() const { return interrupted_; }
  // When Next has to be called again, if no packet comes.
  int64_t deadline() const { return waiting_since_ ? After(*waiting_since_, timeout_) : kNever; }

  nicd_arbiter_counts counts() const;
  nicd_race_counts race(uint32_t line) const { return race_.line(line); }
  nicd_stream_counts stream(uint32_t line) {
    EndStreak(*lines_[line]);
    return lines_[line]->ledger.tally().Counts(sequencer_.StraysOf(line));
  }

 private:
  friend Sequencer;

  static constexpr size_t kPrefetchDistance = 8;

  // While a line's packets follow one another, this is all that is kept up for each. EndStreak
  // brings the rest up to date.
  struct Streak {
    Lane* lane = nullptr;  // Null: there is no streak.
    uint64_t number;       // These two are of the packet that is expected.
    uint64_t position;
    uint64_t session;
    uint64_t packets;
    uint64_t last_nanoseconds;
    uint32_t last_count;
    uint16_t queue;
  };

  struct Line {
    Line(uint32_t its_index, const Protocol& protocol, const Shape& shape)
        : index(its_index), ledger(protocol, shape) {}

    const uint32_t index;
    std::span<const nicd_entry> pending;
    bool may_have_more = false;
    bool ended = false;
    Streak streak;
    Place latest;
    Ledger ledger;
  };

  void Accept(const nicd_event& event, Place place, bool is_copy) override;
  bool IsMissing(uint32_t line, Place place) override;

  Line* Choose();
  template <nicd_parser kParser>
  Line* TakeStreaks(Line* line, const nicd_event* end);
  void BeginStreak(Line& line, const nicd_event& event);
  void EndStreak(Line& line);
  void Take(Line& line);
  bool IsDue(Place place) const;
  void Settle(const nicd_event& event, Place place, Place end);
  bool SettleUnusual(Place place, Place end);
  void CountLoser(const nicd_event& event, Place place, Place end);
  void Keep(const nicd_event& event, Place place);

  bool Release(bool lines_are_idle);
  bool MustGiveUp(bool lines_are_idle);
  bool HaveAllPassed() const;
  bool IsShort(Place from, const Copy& to) const;
  bool IsVouchedFor(const Copy& copy) const;
  void ReportRestart(const Copy& copy);
  void ReportGap(Place end, const Copy& copy);
  nicd_header HeaderOfNext(const Copy& copy) const;
  bool is_ending() const;
  int64_t now();

  const Decoder decoder_;
  const Protocol& protocol_ = decoder_.protocol();
  const int64_t timeout_;
  const uint64_t hold_bytes_;
  const bool lines_reorder_;
  const uint32_t line_count_;
  const Clock clock_;

  Place next_;           // Everything before it has been handed on, or reported.
  Place start_;          // Of the present run.
  Place last_reported_;  // The end of the latest gap, or else `start_`.
  uint64_t number_ = 0;  // These two are of the packet that was handed on last.
  uint64_t session_ = 0;
  bool session_has_ended_ = false;
  bool finished_ = false;
  std::optional<int64_t> waiting_since_;

  // For one call of Next.
  nicd_event* out_ = nullptr;
  std::optional<int64_t> now_;
  int failure_ = NICD_OK;
  bool interrupted_ = false;

  nicd_arbiter_counts counts_ = {};
  Shape shape_{protocol_};
  Hold hold_;
  CopyQueue handed_on_;  // The caller may use them until the next call.
  std::optional<Line> lines_[NICD_MAX_LINES];
  Sequencer sequencer_{protocol_};
  Holes reported_;
  SidePackets side_packets_;
  Race race_;
};

}  // namespace nicd::streams
