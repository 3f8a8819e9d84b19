#include "client/streams/arbitrate/arbiter.h"

namespace nicd::streams {
namespace {

// A gap of so few packets is believed on the word of one packet.
constexpr uint64_t kShortGap = 16;

}  // namespace

Arbiter::Arbiter(const Protocol& protocol, const nicd_arbiter_options& options, uint32_t lines,
                 Clock clock)
    : decoder_(protocol),
      timeout_(options.timeout_ns != 0 ? options.timeout_ns : 50 * kMillisecond),
      hold_bytes_(options.hold_bytes != 0 ? options.hold_bytes : 64 << 20),
      lines_reorder_((options.flags & NICD_LINES_REORDER) != 0),
      line_count_(lines),
      clock_(clock) {
  for (uint32_t i = 0; i < lines; ++i) lines_[i].emplace(i, protocol_, shape_);
}

// Each step stores at most one event.
int Arbiter::Next(std::span<nicd_event> events) {
  handed_on_.Clear();
  out_ = events.data();
  now_.reset();
  interrupted_ = false;
  for (const nicd_event* const end = out_ + events.size(); out_ != end && failure_ == NICD_OK;) {
    if (waiting_since_ && Release(/*lines_are_idle=*/false)) [[unlikely]] {
      continue;
    }
    Line* line = Choose();
    if (line != nullptr && !waiting_since_) [[likely]] {
      line = WithParser<ParseMoldUdp64, ParseMdp3, ParseIexTp, ParseRtp>(
          protocol_.parser, [&]<nicd_parser kParser>() { return TakeStreaks<kParser>(line, end); });
    }
    if (line != nullptr) {
      Take(*line);
    } else if (interrupted_ || !waiting_since_ || !Release(/*lines_are_idle=*/true)) {
      break;
    }
  }
  if (out_ != events.data()) return static_cast<int>(out_ - events.data());
  if (failure_ != NICD_OK) return std::exchange(failure_, NICD_OK);
  if (!is_ending()) return 0;
  events[0] = {.kind = NICD_KIND_END};
  return 1;
}

// ---- Packets from the lines ----

// The line whose next packet came first. The lines' clocks may disagree, so once much is held,
// those that may yet fill the gap go first.
[[gnu::always_inline]] inline Arbiter::Line* Arbiter::Choose() {
  Line* best = nullptr;
  uint64_t earliest = UINT64_MAX;
  for (uint32_t i = 0; i < line_count_; ++i) {
    Line& line = *lines_[i];
    if (line.pending.empty()) [[unlikely]] {
      if (!line.may_have_more || line.ended || finished_) continue;
      interrupted_ = true;
      return nullptr;
    }
    const nicd_entry& entry = line.pending.front();
    uint64_t rank = (entry.flags & NICD_TIME_VALID) != 0 ? entry.nanoseconds & INT64_MAX : 0;
    if (hold_.bytes() > hold_bytes_ / 2 && line.latest > next_) [[unlikely]] {
      rank |= uint64_t{1} << 63;
    }
    if (best == nullptr || rank < earliest) {
      best = &line;
      earliest = rank;
    }
  }
  return best;
}

// The usual case: a packet follows its line's last, and is either the next or wholly a repeat.
// Returns the line of the first that is not so, or null if packets or room ran out.
template <nicd_parser kParser>
Arbiter::Line* Arbiter::TakeStreaks(Line* line, const nicd_event* end) {
  nicd_event* out = out_;
  uint64_t next = next_.position;
  for (; line != nullptr; line = out == end ? nullptr : Choose()) {
    Streak& streak = line->streak;
    const nicd_entry& packet = line->pending.front();
    if (line->pending.size() > kPrefetchDistance)
      Decoder::Prefetch(line->pending[kPrefetchDistance]);
    if (streak.lane == nullptr || packet.queue != streak.queue) break;
    nicd_header header;
    const uint8_t* const payload = decoder_.DecodePlain<kParser>(packet, header);
    if (payload == nullptr || header.number != streak.number || header.session != streak.session ||
        header.flags != 0)
      break;
    const Place place = {.position = streak.position};
    if (place.position == next) {
      next += header.count;
      race_.CountWin(line->index, packet, place);
      // Member by member, since GCC would clear a whole event with a slow string instruction.
      nicd_event& event = *out++;
      event.header = header;
      event.packet = &packet;
      event.data = payload + header.offset;
      event.lost = event.lost_in_nicd = event.skip = 0;
      event.frame_offset = Decoder::kPlainHeaders + header.offset;
      event.kind = NICD_KIND_DATA;
      event.line = line->index;
    } else if (place.position + header.count <= next && place.position >= last_reported_.position) {
      race_.CountLoss(line->index, packet, place);
    } else {
      break;
    }
    streak.number += header.count * protocol_.step;
    streak.position += header.count;
    ++streak.packets;
    streak.last_nanoseconds = packet.nanoseconds;
    streak.last_count = header.count;
    line->pending = line->pending.subspan(1);
  }
  counts_.packets += out - std::exchange(out_, out);
  counts_.messages += next - std::exchange(next_.position, next);
  return line;
}

void Arbiter::BeginStreak(Line& line, const nicd_event& event) {
  Lane* const lane = sequencer_.SteadyLane(event);
  if (lane == nullptr || waiting_since_ || protocol_.has(NICD_HAS_PARTS) ||
      lane->run.id != next_.run || !line.ledger.IsAt({next_.run, lane->run.top()})) {
    return;
  }
  line.streak = {.lane = lane,
                 .number = event.header.number + lane->run.header.count * protocol_.step,
                 .position = lane->run.top(),
                 .session = event.header.session,
                 .queue = event.packet->queue};
}

void Arbiter::EndStreak(Line& line) {
  Streak& streak = line.streak;
  if (streak.lane == nullptr || streak.packets == 0) return;
  line.latest = {streak.lane->run.id, streak.position - streak.last_count};
  streak.lane->Advance(streak.packets, line.latest,
                       streak.number - streak.last_count * protocol_.step, streak.last_count,
                       streak.last_nanoseconds);
  line.ledger.SkipTo({line.latest.run, streak.position});
  line.ledger.tally().packets += std::exchange(streak.packets, 0);
}

void Arbiter::Take(Line& line) {
  for (uint32_t i = 0; i < line_count_; ++i) EndStreak(*lines_[i]);
  line.streak.lane = nullptr;
  const nicd_entry* const packet = line.pending.data();
  if (line.pending.size() > kPrefetchDistance) Decoder::Prefetch(packet[kPrefetchDistance]);
  line.pending = line.pending.subspan(nicd_packet_links(packet));
  if ((packet->flags & NICD_NOTICE) != 0) [[unlikely]] {
    line.ledger.tally().CountNotice(*packet);
    sequencer_.NoteGap(line.index, *packet);
    line.ended = (packet->flags & NICD_END) != 0;
    return;
  }
  nicd_event& event = *out_;
  event.line = line.index;
  const Decoded decoded = decoder_.Decode(packet, event);
  if (!line.ledger.tally().CountPacket(decoded, event)) [[unlikely]] {
    if (decoded == Decoded::kOk && side_packets_.IsNew(event)) ++out_;
    return;
  }
  shape_.Learn(event);
  if (const int status = sequencer_.Offer(event, *this); status != NICD_OK) failure_ = status;
  BeginStreak(line, event);
  if (next_.run == 0 && !waiting_since_) [[unlikely]] {
    waiting_since_ = now();
  }
}

void Arbiter::Accept(const nicd_event& event, Place place, bool is_copy) {
  Line& line = *lines_[event.line];
  const Place end = shape_.End(place, event);
  line.ledger.Record(place, end, event);
  line.latest = place;
  // What is held may be due too, and then it came first.
  if (!is_copy && IsDue(place) && (hold_.empty() || place < hold_.first().place)) [[likely]] {
    Settle(event, place, end);
  } else {
    Keep(event, place);
  }
}

bool Arbiter::IsMissing(uint32_t line, Place place) {
  return lines_[line]->ledger.holes().Find(place) != nullptr;
}

// Where the number of parts is a guess, two numbers are seen out before it is trusted.
bool Arbiter::IsDue(Place place) const {
  return place <= next_ || (place.run == next_.run && next_.position >= start_.position + 2 &&
                            shape_.Distance(next_, place) == 0);
}

// Hands on a packet that is due, unless it has nothing new. `event` is *out_.
void Arbiter::Settle(const nicd_event& event, Place place, Place end) {
  if (event.kind != NICD_KIND_DATA || (event.header.flags & NICD_HEADER_SESSION_END) != 0)
      [[unlikely]] {
    if (SettleUnusual(place, end)) return;
  }
  if (end <= next_) return CountLoser(event, place, end);
  if (place < next_) [[unlikely]] {
    out_->skip =
        protocol_.has(NICD_HAS_PARTS) ? next_.part - place.part : next_.position - place.position;
  }
  next_ = end;
  number_ = event.header.number;
  session_ = event.header.session;
  ++counts_.packets;
  counts_.messages += protocol_.has(NICD_HAS_PARTS) ? 1 : event.header.count - event.skip;
  race_.CountWin(event.line, *event.packet, place);
  ++out_;
}

// Returns false for ordinary data.
bool Arbiter::SettleUnusual(Place place, Place end) {
  const bool ends_session = (out_->header.flags & NICD_HEADER_SESSION_END) != 0;
  const bool has_data = out_->kind == NICD_KIND_DATA && (!ends_session || out_->header.length != 0);
  if (has_data) return false;
  if (place.run != next_.run) return true;
  const bool is_new = end > next_;
  next_ = std::max(next_, end);
  if (ends_session && !std::exchange(session_has_ended_, true)) {
    out_++->kind = NICD_KIND_SESSION_END;
  } else if (out_->kind == NICD_KIND_TRAILER && (side_packets_.IsNew(*out_) || is_new)) {
    ++out_;
  }
  return true;
}

void Arbiter::CountLoser(const nicd_event& event, Place place, Place end) {
  race_.CountLoss(event.line, *event.packet, place);
  if (place < last_reported_) [[unlikely]] {
    counts_.late +=
        place.run == next_.run && place >= start_ ? reported_.Find(place, end) != nullptr : 1;
  }
}

// There are no streaks while anything waits.
void Arbiter::Keep(const nicd_event& event, Place place) {
  for (uint32_t i = 0; i < line_count_; ++i) lines_[i]->streak.lane = nullptr;
  if (!hold_.Push(event, place, now())) failure_ = NICD_E_RESOURCES;
  if (!waiting_since_) waiting_since_ = now();
}

// ---- Packets that are held ----

// Takes one step with the lowest of them. Returns false if it has to wait.
bool Arbiter::Release(bool lines_are_idle) {
  if (hold_.empty()) {
    if (!sequencer_.awaits_start()) {
      waiting_since_.reset();
    } else if (MustGiveUp(lines_are_idle)) {
      sequencer_.TrustStart(*this);
      return !hold_.empty();
    }
    return false;
  }
  const Copy& first = *hold_.first().copy;
  if (IsDue(first.place)) {
    Copy::Pointer copy = hold_.Pop();
    const nicd_event* const before = out_;
    *out_ = copy->event;
    Settle(*out_, copy->place, shape_.End(copy->place, copy->event));
    if (out_ != before) handed_on_.Push(std::move(copy));
  } else if (!MustGiveUp(lines_are_idle) && !HaveAllPassed()) {
    return false;
  } else if (!IsVouchedFor(first)) {
    ++lines_[first.event.line]->ledger.tally().strays;
    hold_.Pop();
  } else {
    // A number that has been begun is seen out, even if a restart follows.
    const Place whole = {next_.run, next_.position + 1};
    if (first.place.run == next_.run) {
      ReportGap(first.place, first);
    } else if (next_.part != 0) {
      ReportGap(whole, first);
    } else {
      ReportRestart(first);
    }
    return true;  // The same wait covers the next notice, if this packet needs another.
  }
  if (!hold_.empty()) waiting_since_ = hold_.first().since;
  return true;
}

// Time runs out only when no line that may have the missing packets has any waiting to be read.
bool Arbiter::MustGiveUp(bool lines_are_idle) {
  if (hold_.bytes() > hold_bytes_ || (lines_are_idle && is_ending())) return true;
  if (now() < deadline()) return false;
  return std::all_of(lines_, lines_ + line_count_, [&](const std::optional<Line>& line) {
    return line->latest > next_ || line->ended || finished_ ||
           (line->pending.empty() && !line->may_have_more);
  });
}

bool Arbiter::HaveAllPassed() const {
  if (lines_reorder_) return false;
  const Copy& first = *hold_.first().copy;
  const Place missing = first.place.run == next_.run ? next_ : Place{first.place.run};
  uint32_t heard = 0;
  bool is_confirmed = first.place.run != next_.run || IsShort(next_, first);
  for (const Lane* lane : sequencer_.lanes()) {
    if (lines_[lane->source]->ended) continue;
    if (lane->latest <= missing) return false;
    heard |= 1U << lane->source;
    is_confirmed |= lane->latest > first.place;
  }
  for (uint32_t i = 0; i < line_count_; ++i) {
    if ((heard >> i & 1) == 0 && !lines_[i]->ended) return false;
  }
  return is_confirmed && !shape_.IsWild(first.event);
}

bool Arbiter::IsShort(Place from, const Copy& to) const {
  return shape_.Distance(from, to.place) <= kShortGap * MessagesToTrust(to.event.header);
}

// A packet far ahead, or in another run, was wild if every lane has since gone on below it and no
// other packet came with it.
bool Arbiter::IsVouchedFor(const Copy& copy) const {
  if (shape_.IsWild(copy.event)) return false;
  const bool is_restart = copy.place.run != next_.run;
  const auto has_reached = [&](const Lane* lane) {
    return lane->latest >= (is_restart ? Place{copy.place.run} : copy.place);
  };
  const auto is_neighbour = [&](const Hold::Item& item) {
    return item.place.run == next_.run && item.place != copy.place &&
           IsShort(copy.place, *item.copy);
  };
  return next_.run == 0 || std::ranges::any_of(sequencer_.lanes(), has_reached) ||
         (!is_restart &&
          (IsShort(next_, copy) || std::ranges::any_of(hold_.among_lowest(), is_neighbour)));
}

// The stream's very first start is no event, and what came before it is no loss.
void Arbiter::ReportRestart(const Copy& copy) {
  const bool is_first = next_.run == 0;
  next_ = {copy.place.run, copy.place.position};
  if (!is_first && protocol_.has(NICD_KNOWN_START)) {
    const int64_t missed = protocol_.StepsBetween(protocol_.first_number, copy.event.header);
    if (missed > 0 && static_cast<uint64_t>(missed) <= protocol_.longest_gap)
      next_.position -= missed;
  }
  start_ = last_reported_ = next_;
  session_has_ended_ = false;
  sequencer_.LeaveRunsBefore(next_.run);
  if (is_first) return;
  ++counts_.restarts;
  *out_++ = {.header = HeaderOfNext(copy), .kind = NICD_KIND_RESTART};
}

void Arbiter::ReportGap(Place end, const Copy& copy) {
  if (const Place whole = {next_.run, next_.position + 1};
      whole <= end && shape_.Distance(next_, whole) == 0) {
    next_ = whole;
  }
  if (const uint64_t lost = shape_.Distance(next_, end); lost != 0) {
    nicd_event& gap = *out_++ = {.header = HeaderOfNext(copy), .lost = lost, .kind = NICD_KIND_GAP};
    for (uint32_t i = 0; i < line_count_; ++i) {
      if (const Hole* hole = lines_[i]->ledger.holes().Find(next_, end))
        gap.lost_in_nicd = std::max(gap.lost_in_nicd, std::min(hole->lost_in_nicd, lost));
    }
    ++counts_.gaps;
    counts_.lost += lost;
    counts_.lost_in_nicd += gap.lost_in_nicd;
    reported_.Insert({next_, end});
  }
  next_ = last_reported_ = end;
}

// A number that has been begun is the last packet's. Any other follows from the one that waits.
nicd_header Arbiter::HeaderOfNext(const Copy& copy) const {
  if (next_.part != 0)
    return {.number = number_, .session = session_, .part = static_cast<uint32_t>(next_.part)};
  const auto steps = static_cast<int64_t>(next_.position - copy.place.position);
  return {.number = protocol_.Advance(copy.event.header, steps),
          .session = copy.event.header.session};
}

bool Arbiter::is_ending() const {
  return std::all_of(lines_, lines_ + line_count_, [this](const std::optional<Line>& line) {
    return line->pending.empty() && (finished_ || line->ended);
  });
}

// A packet that is in order never reads the clock.
int64_t Arbiter::now() {
  if (!now_) now_ = clock_();
  return *now_;
}

nicd_arbiter_counts Arbiter::counts() const {
  nicd_arbiter_counts counts = counts_;
  counts.held_bytes = hold_.bytes();
  return counts;
}

}  // namespace nicd::streams
