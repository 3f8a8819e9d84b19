#include "client/streams/sequence/sequencer.h"

#include "client/streams/clock.h"

namespace nicd::streams {
namespace {

constexpr uint64_t kFirstPosition = uint64_t{1} << 42;
constexpr uint64_t kLastPosition = uint64_t{1} << 62;
// Wider than kReach, so that a stream of which only a few packets get through is still followed.
constexpr uint64_t kWitnessReach = 1000;
constexpr size_t kMostSuspects = 16;       // For each lane.
constexpr uint64_t kSuspectLifetime = 32;  // In packets of its lane.

uint64_t Magnitude(int64_t steps) { return steps < 0 ? -steps : steps; }

bool IsNear(int64_t steps, uint64_t ahead, const nicd_header& one, const nicd_header& known) {
  const uint64_t messages = std::max(known.count, MessagesToTrust(one));
  return Magnitude(steps) <= (steps < 0 ? Sequencer::kReach : ahead) * messages;
}

bool HasTime(const nicd_header& header) { return (header.flags & NICD_HEADER_TIME) != 0; }
bool ShareClock(const nicd_header& one, const nicd_header& other) {
  return HasTime(one) && HasTime(other) && one.time_base == other.time_base;
}

}  // namespace

Sequencer::~Sequencer() {
  for (Lane* lane : active_) lib::Delete(lane);
}

int Sequencer::OfferSlowly(const nicd_event& event, Sink& sink) {
  Lane* const lane = LaneOf(event);
  if (lane == nullptr) return NICD_E_RESOURCES;
  const bool starts_again = StartsAgain(*lane, event, sink);
  std::optional<Match> match = starts_again ? std::nullopt : Locate(*lane, event, sink);
  // After a restart from a low number, the second packet may look like a mere repeat.
  const bool goes_on = match && (match->run != &lane->run || match->position >= lane->run.top() ||
                                 !lane->last_suspect_starts_again);
  if (const Copy* witness = goes_on ? nullptr : FindWitness(*lane, event)) {
    Jump(*lane, witness->event);
    ClearAllSuspects(sink);
    match = Locate(*lane, event, sink);
  } else if (!match && protocol_.has(NICD_KNOWN_START) && lane->run.id != 0 &&
             event.header.number == protocol_.first_number &&
             event.header.session != lane->run.header.session) {
    Jump(*lane, event);  // A new session and its first number are no accident together.
    match = Locate(*lane, event, sink);
  }
  lane->last_suspect = nullptr;
  lane->last_suspect_starts_again = starts_again && !match;
  if (match) {
    sink.Accept(event, Move(*lane, event, *match), /*is_copy=*/false);
    lane->latest_nanoseconds = event.packet->nanoseconds;
    ClearSuspects(*lane, sink);
    newest_run_ = 0;
    for (const Lane* each : active_) newest_run_ = std::max(newest_run_, each->run.id);
    return NICD_OK;
  }

  Copy::Pointer suspect = Copy::Of(event);
  if (!suspect) return NICD_E_RESOURCES;
  if (lane->suspects.size() == kMostSuspects) {
    lane->suspects.Pop();
    ++lane->strays;
  }
  lane->last_suspect = suspect.get();
  lane->suspects.Push(std::move(suspect));
  return NICD_OK;
}

Lane* Sequencer::LaneOf(const nicd_event& event) {
  Lane*& lane = lanes_[event.line][event.packet->queue % NICD_MAX_QUEUES];
  if (lane == nullptr && active_.Reserve(1) && (lane = lib::New<Lane>(event.line)) != nullptr)
    active_.Insert(active_.end(), {&lane, 1});
  return lane;
}

void Sequencer::NoteGap(uint32_t source, const nicd_entry& notice) {
  for (Lane* lane : active_) {
    if (lane->source != source || (notice.flags & NICD_END) != 0) continue;
    lane->run.dropped = std::min(lane->run.dropped + nicd_gap_lost(&notice), kFirstPosition);
    lane->run.dropped_uncounted |= nicd_gap_lost(&notice) == 0;
  }
}

// The packets' clock, or else nicd's count of its drops, says how often the number has wrapped, if
// it agrees with the number itself.
int64_t Sequencer::Steps(const Run& run, const nicd_header& header) const {
  const int64_t steps = protocol_.StepsBetween(run.header.number, header);
  const auto period = static_cast<double>(protocol_.Period(header));
  const bool has_clock = run.time_per_step != 0 && ShareClock(run.header, header);
  if (period == 0 ||
      (!has_clock && (run.dropped == 0 || protocol_.has(NICD_HAS_PARTS | NICD_HAS_COUNT))))
    return steps;
  const auto elapsed = static_cast<int64_t>(header.time - run.header.time);
  const double estimate = has_clock ? static_cast<double>(elapsed) / run.time_per_step
                                    : static_cast<double>(run.dropped + 1);
  const double wraps = (estimate - static_cast<double>(steps)) / period;
  if (!(__builtin_fabs(estimate) < 1e12)) return steps;
  const auto whole_wraps = static_cast<int64_t>(wraps + (wraps < 0 ? -0.5 : 0.5));
  const double error = __builtin_fabs(wraps - static_cast<double>(whole_wraps)) * period;
  constexpr double kJitter = 0.003;  // Of the time between two packets.
  if (error > (has_clock ? 0.25 + kJitter * __builtin_fabs(estimate) : period / 8)) return steps;
  return steps + whole_wraps * static_cast<int64_t>(period);
}

std::optional<Sequencer::Match> Sequencer::Locate(const Lane& lane, const nicd_event& event,
                                                  Sink& sink) const {
  const nicd_header& header = event.header;
  const auto near = [&](const Run& run) -> std::optional<Match> {
    if (run.id == 0 || run.header.session != header.session) return std::nullopt;
    const int64_t steps = Steps(run, header);
    const uint64_t position = run.position + steps;
    if (position >= kLastPosition) return std::nullopt;
    const bool fits =
        IsNear(steps, reach_ahead_ + (protocol_.has(NICD_HAS_PARTS) ? 0 : run.dropped), header,
               run.header) ||
        (&run == &lane.run && steps < 0 && IsBehindInRun(lane, event, position, sink));
    return fits ? std::optional(Match{&run, position}) : std::nullopt;
  };
  // The other lanes may have met a restart first, or this one may have been down.
  for (const Lane* other : active_) {
    if (const auto newer = other->run.id > lane.run.id ? near(other->run) : std::nullopt)
      return newer;
  }
  if (const auto own = near(lane.run)) return own;
  for (const Lane* other : active_) {
    const auto found = lane.run.id == 0 ? near(other->before) : near(other->run);
    if (found &&
        (lane.run.id == 0 || (other->run.id == lane.run.id && found->position >= lane.run.top())))
      return found;
  }
  // It is a straggler, or else the restart was none. But a run that the sink has left stays over.
  const auto old =
      lane.run.packets <= kReach || lane.before.id > lane.run.id ? near(lane.before) : std::nullopt;
  return old && (lane.before.id >= oldest_run_ || old->position < lane.before.top()) ? old
                                                                                     : std::nullopt;
}

bool Sequencer::IsBehindInRun(const Lane& lane, const nicd_event& event, uint64_t position,
                              Sink& sink) const {
  // A feed of messages starts again only under a new session. But a run's lone packet may be wild.
  const bool never_goes_back = protocol_.has(NICD_HAS_SESSION) && protocol_.has(NICD_HAS_COUNT) &&
                               !protocol_.has(NICD_WRAPS);
  return (never_goes_back && lane.run.packets > 1) ||
         sink.IsMissing(lane.source, {lane.run.id, position, event.header.part});
}

// Cameras and detectors count each acquisition from 0 or 1, however short the last one was. Its
// first few numbers may be lost, or be another lane's.
bool Sequencer::StartsAgain(const Lane& lane, const nicd_event& event, Sink& sink) const {
  constexpr uint64_t kLowNumbers = 16;
  const nicd_header& header = event.header;
  if (header.number > kLowNumbers || lane.run.id == 0 || header.bits <= 8 ||
      protocol_.has(NICD_HAS_COUNT) || (event.packet->flags & NICD_TIME_VALID) == 0 ||
      static_cast<int64_t>(event.packet->nanoseconds - lane.latest_nanoseconds) < kSecond) {
    return false;
  }
  const Place place = {lane.run.id, lane.run.position + Steps(lane.run, header), header.part};
  return place <= lane.latest && (header.number <= 1 || !sink.IsMissing(lane.source, place));
}

// A suspect that lies close to this packet, and is not the same packet again.
const Copy* Sequencer::FindWitness(const Lane& lane, const nicd_event& event) const {
  const nicd_header& header = event.header;
  for (const Lane* other : active_) {
    for (const Copy* suspect = other->suspects.front(); suspect != nullptr;
         suspect = suspect->next) {
      // Once there is a stream, a suspect that it has passed by confirms nothing.
      if (runs_ != 0 && suspect != other->last_suspect) continue;
      const nicd_header& said = suspect->event.header;
      const int64_t steps = protocol_.StepsBetween(said.number, header);
      const bool is_same = steps == 0 && said.part == header.part && header.count != 0 &&
                           said.count != 0 && (runs_ != 0 || other == &lane);
      const uint64_t reach = other == &lane ? kWitnessReach : kReach;
      if (said.session == header.session && !is_same && IsNear(steps, reach, header, said))
        return suspect;
    }
  }
  return nullptr;
}

// Moves the lane to a confirmed packet: forward in its run, into another lane's, or into a new one.
void Sequencer::Jump(Lane& lane, const nicd_event& event) {
  const nicd_header& header = event.header;
  std::optional<Match> best;
  uint64_t shortest = UINT64_MAX;
  for (const Lane* other : active_) {
    const Run& run = other->run;
    if (run.id == 0 || run.id < lane.run.id || (other != &lane && run.id < oldest_run_) ||
        run.header.session != header.session)
      continue;
    const int64_t steps = Steps(run, header);
    const uint64_t position = run.position + steps;
    const uint64_t longest =
        run.dropped_uncounted ? kFirstPosition : protocol_.longest_gap + run.dropped;
    if (steps > static_cast<int64_t>(longest) || position >= kLastPosition ||
        (run.id == lane.run.id && position < lane.run.top()) || Magnitude(steps) >= shortest) {
      continue;
    }
    shortest = Magnitude(steps);
    best = {&run, position};
  }
  if (best) {
    Move(lane, event, *best);
  } else {
    Begin(lane, header);
  }
}

void Sequencer::Begin(Lane& lane, const nicd_header& header) {
  const uint64_t ordinal = (header.number - protocol_.has(NICD_SKIPS_ZERO)) / protocol_.step;
  lane.before = lane.run;
  lane.run = {.id = newest_run_ = ++runs_,
              .position = kFirstPosition / alignment_ * alignment_ + ordinal % alignment_,
              .header = header};
}

Place Sequencer::Move(Lane& lane, const nicd_event& event, Match match) {
  const nicd_header& header = event.header;
  const Run from = *match.run;
  Run& run = lane.run;
  if (match.run == &lane.before && (from.id > run.id || match.position >= from.top())) {
    std::swap(lane.before, run);
  } else if (from.id > run.id) {
    lane.before = run;
    run = {.id = from.id, .time_per_step = from.time_per_step};
  }
  ++run.packets;
  const Place place = {from.id, match.position, header.part};
  if (from.id != run.id) return place;  // A straggler from the run before.
  if (match.position >= run.position) {
    const auto elapsed = static_cast<int64_t>(header.time - from.header.time);
    if (match.position > from.position && ShareClock(from.header, header) && elapsed > 0) {
      run.time_per_step =
          static_cast<double>(elapsed) / static_cast<double>(match.position - from.position);
    }
    if (match.position > run.position) {
      run.dropped = 0;
      run.dropped_uncounted = false;
    }
    run.position = match.position;
    run.header = header;
  }
  return lane.latest = place;
}

// Hands on those that are now near the stream, and gives up those that have waited too long.
void Sequencer::ClearSuspects(Lane& lane, Sink& sink) {
  for (size_t left = lane.suspects.size(); left != 0; --left) {
    Copy::Pointer suspect = lane.suspects.Pop();
    if (const std::optional<Match> match = Locate(lane, suspect->event, sink)) {
      sink.Accept(suspect->event, Move(lane, suspect->event, *match), /*is_copy=*/true);
    } else if (++suspect->age > kSuspectLifetime) {
      ++lane.strays;
    } else {
      lane.suspects.Push(std::move(suspect));
      continue;
    }
    if (lane.last_suspect == suspect.get()) lane.last_suspect = nullptr;
  }
}

void Sequencer::ClearAllSuspects(Sink& sink) {
  for (Lane* lane : active_) ClearSuspects(*lane, sink);
}

void Sequencer::TrustStart(Sink& sink) {
  for (Lane* lane : active_) {
    if (runs_ == 0 && lane->last_suspect != nullptr) Begin(*lane, lane->last_suspect->event.header);
  }
  ClearAllSuspects(sink);
}

uint64_t Sequencer::StraysOf(uint32_t source) const {
  uint64_t strays = 0;
  for (const Lane* lane : active_) {
    if (lane->source == source) strays += lane->strays + lane->suspects.size();
  }
  return strays;
}

}  // namespace nicd::streams
