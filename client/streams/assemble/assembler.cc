#include "client/streams/assemble/assembler.h"

#include <cstring>

namespace nicd::streams {
namespace {

using Outcome = Window::Outcome;

constexpr size_t kLongestStreak = 32;
// For a source whose ring was empty. The others' packets pile up meanwhile.
constexpr int64_t kDrainedPatience = 100 * kMillisecond;

// One packet that nothing confirms may lie at most half a window ahead.
uint64_t ReachOf(const Layout& layout) {
  return std::clamp<uint64_t>(uint64_t{layout.window} * layout.numbers / 2, 1, Sequencer::kReach);
}

void CopyData(const nicd_event& event, uint8_t* to) {
  if (event.data != nullptr) [[likely]] {
    std::memcpy(to, event.data, event.header.length);
  } else {
    nicd_packet_copy(event.packet, event.frame_offset, to, event.header.length);
  }
}

}  // namespace

Assembler::Assembler(const Protocol& protocol, const Layout& layout, Clock clock)
    : decoder_(protocol),
      layout_(layout),
      reach_(ReachOf(layout)),
      clock_(clock),
      sequencer_(decoder_.protocol(), reach_, layout.numbers) {}

int Assembler::Supply(const nicd_chunk& memory) {
  const Lock lock(mutex_);
  return window_.Supply(memory) ? NICD_OK : NICD_E_RESOURCES;
}

int Assembler::AddSource() {
  const Lock lock(mutex_);
  return source_count_ == NICD_MAX_SOURCES ? NICD_E_LIMIT : static_cast<int>(source_count_++);
}

int Assembler::Add(uint32_t source, std::span<const nicd_entry> entries) {
  const int64_t now = clock_();
  {
    const Lock lock(mutex_);
    if (source >= source_count_ || window_.supplied() < layout_.window) return NICD_E_ARGUMENT;
    if (failure_ != NICD_OK) return std::exchange(failure_, NICD_OK);
    now_ = std::max(now_, now);
    if (!entries.empty()) started_at_ = std::min(started_at_, now);
    sources_[source].is_drained = entries.empty();
    if (!Unstall(sources_[source])) return 0;
  }
  for (const nicd_entry& entry : entries.first(std::min(entries.size(), kLongestStreak)))
    Decoder::Prefetch(entry);
  size_t taken = 0;
  Chunk* written = nullptr;
  while (taken < entries.size()) {
    const size_t more = AddStreak(source, entries.subspan(taken), written);
    if (more == 0) break;
    taken += more;
  }
  if (written != nullptr) {
    const Lock lock(mutex_);
    --written->writers;
  }
  return static_cast<int>(taken);
}

// Takes one packet, and those that plainly follow it in its chunk. It decodes, then reserves under
// the lock, then copies. `written` is the chunk of which this thread still counts as a writer.
size_t Assembler::AddStreak(uint32_t source, std::span<const nicd_entry> entries, Chunk*& written) {
  nicd_event first;
  first.packet = entries.data();
  first.line = source;
  const Decoded decoded = (entries[0].flags & NICD_NOTICE) != 0
                              ? Decoded::kIgnored
                              : decoder_.Decode(first.packet, first);
  const size_t links = nicd_packet_links(first.packet);
  Piece pieces[kLongestStreak];
  size_t count = 0;
  if (decoded == Decoded::kOk && first.kind == NICD_KIND_DATA &&
      (first.header.flags & NICD_HEADER_TIME) == 0) {
    count = WithParser<ParseSpead, ParseSls, ParseGvsp, ParseRtp>(
        decoder_.protocol().parser, [&]<nicd_parser kParser>() {
          return FindStreak<kParser>(first, entries.subspan(links), pieces);
        });
  }

  Window::Spot spot;
  {
    const Lock lock(mutex_);
    if (written != nullptr) --std::exchange(written, nullptr)->writers;
    if (sources_[source].stalled.size() != 0) return 0;
    count = Offer(first, decoded, {pieces, count});
    spot = reserved_;
  }
  written = spot.chunk;
  const size_t taken = links + count;
  for (size_t i = 0; i <= count; ++i) {
    if (kLongestStreak + i < entries.size()) Decoder::Prefetch(entries[kLongestStreak + i]);
    if (i != 0) {
      std::memcpy(pieces[i - 1].to, pieces[i - 1].from, pieces[i - 1].length);
    } else if (written != nullptr) {
      CopyData(first, spot.to);
    }
  }
  return taken;
}

// Later packets of the first's queue, each a little further on. Offsets have to be contiguous.
template <nicd_parser kParser>
size_t Assembler::FindStreak(const nicd_event& first, std::span<const nicd_entry> entries,
                             std::span<Piece> pieces) const {
  const nicd_header& head = first.header;
  const uint64_t reach = decoder_.protocol().step == 1 ? reach_ : 0;
  const uint32_t room = head.whole_bytes != 0 ? head.whole_bytes : layout_.slot_bytes;
  uint64_t number = head.number, end = uint64_t{head.part} + head.length;
  size_t count = 0;
  for (const size_t most = std::min(entries.size(), pieces.size()); count < most; ++count) {
    nicd_header header;
    const uint8_t* const payload = decoder_.DecodePlain<kParser>(entries[count], header);
    if (payload == nullptr || header.session != head.session || header.flags != 0 ||
        entries[count].queue != first.packet->queue)
      break;
    const bool follows =
        layout_.by_offset ? header.number == number && header.part == end &&
                                header.whole_bytes == head.whole_bytes && header.length != 0 &&
                                (end += header.length) <= room
                          : header.number >= number && header.number - number <= reach &&
                                header.part < layout_.parts && header.length <= layout_.slot_bytes;
    if (!follows) break;
    number = header.number;
    pieces[count] = {payload + header.offset, nullptr, number - head.number, header.part,
                     header.length};
  }
  return count;
}

// Returns how many of the pieces were reserved too.
size_t Assembler::Offer(const nicd_event& first, Decoded decoded, std::span<Piece> pieces) {
  reserved_ = {};
  if ((first.packet->flags & NICD_NOTICE) != 0) {
    tally_.CountNotice(*first.packet);
    sequencer_.NoteGap(first.line, *first.packet);
    sources_[first.line].ended = (first.packet->flags & NICD_END) != 0;
    return 0;
  }
  if (!tally_.CountPacket(decoded, first) || !Fits(first)) return 0;
  if (const int status = sequencer_.Offer(first, *this); status < 0) failure_ = status;
  Lane* const lane = sequencer_.SteadyLane(first);
  if (pieces.empty() || reserved_.chunk == nullptr || lane == nullptr ||
      sources_[first.line].stalled.size() != 0)
    return 0;
  const size_t count = window_.ReserveMore(reserved_, reserved_place_, first.header, pieces);
  if (count == 0) return 0;
  const Piece& last = pieces[count - 1];
  tally_.packets += count;
  lane->Advance(count, {reserved_place_.run, reserved_place_.position + last.steps, last.part},
                first.header.number + last.steps, 1,
                first.packet[nicd_packet_links(first.packet) + count - 1].nanoseconds);
  return count;
}

// Whether the packet has data for a slot.
inline bool Assembler::Fits(const nicd_event& event) {
  const nicd_header& header = event.header;
  if (event.kind != NICD_KIND_DATA) return false;
  if (layout_.by_offset && header.length == 0) {
    ++tally_.ignored;
    return false;
  }
  const uint64_t end = uint64_t{layout_.by_offset ? header.part : 0} + header.length;
  if (std::max<uint64_t>(end, header.whole_bytes) <= layout_.slot_bytes) return true;
  ++tally_.malformed;
  return false;
}

inline void Assembler::Accept(const nicd_event& event, Place place, bool is_copy) {
  CopyQueue& stalled = sources_[event.line].stalled;
  if (!is_copy) reserved_place_ = place;
  if (stalled.size() == 0 &&
      (is_copy ? PlaceAtOnce(event, place) : Reserve(event, place, reserved_) <= Outcome::kDropped))
      [[likely]] {
    return;
  }
  if (Copy::Pointer copy = Copy::Of(event, place)) {
    if (stalled.size() == 0) sources_[event.line].stalled_at = now_;
    stalled.Push(std::move(copy));
  } else {
    failure_ = NICD_E_RESOURCES;
  }
}

inline Outcome Assembler::Reserve(const nicd_event& event, Place place, Window::Spot& spot) {
  Outcome outcome = window_.Reserve(event, place, now_, spot);
  if (outcome == Outcome::kMustMove && MayMoveTo(place, event.line)) {
    window_.MoveTo(place);
    sequencer_.LeaveRunsBefore(place.run);
    outcome = window_.Reserve(event, place, now_, spot);
  }
  if (outcome == Outcome::kPlaced) {
    sources_[event.line].placed_at = now_;
    sources_[event.line].is_silent = false;
  }
  return outcome;
}

// Copies under the lock. Returns false if the packet has to wait.
bool Assembler::PlaceAtOnce(const nicd_event& event, Place place) {
  Window::Spot spot = {};
  const Outcome outcome = Reserve(event, place, spot);
  if (outcome == Outcome::kPlaced) {
    CopyData(event, spot.to);
    --spot.chunk->writers;
  }
  return outcome <= Outcome::kDropped;
}

// A source that is ahead waits for the others, until they have stood still for too long.
bool Assembler::MayMoveTo(Place place, uint32_t source) {
  const Place base = window_.BaseFor(place);
  const Source& own = sources_[source];
  const int64_t since = own.stalled.size() != 0 ? own.stalled_at : now_;
  bool may_move = true;
  for (uint32_t index = 0; index < source_count_; ++index) {
    Source& other = sources_[index];
    const auto has_passed = [&](const Lane* lane) {
      return lane->source == index && lane->latest >= base;
    };
    if (index == source) continue;
    if (const Copy* waiting = other.stalled.front()) {
      may_move &= waiting->place >= base;
    } else if (!other.ended && !other.is_silent && !flushing_ &&
               std::ranges::none_of(sequencer_.lanes(), has_passed)) {
      const int64_t still = std::max(since, other.placed_at);
      other.is_silent = now_ >= After(still, layout_.timeout) ||
                        (other.is_drained && now_ >= still + kDrainedPatience);
      may_move &= other.is_silent;
    }
  }
  return may_move;
}

bool Assembler::Unstall(Source& source) {
  while (const Copy* copy = source.stalled.front()) {
    if (!PlaceAtOnce(copy->event, copy->place)) return false;
    source.stalled.Pop();
  }
  return true;
}

void Assembler::Flush() {
  const Lock lock(mutex_);
  flushing_ = true;
}

void Assembler::Expire(bool may_expire) {
  const std::span sources(sources_, source_count_);
  if (!sources.empty() && std::ranges::all_of(sources, &Source::ended)) flushing_ = true;
  const int64_t long_ago = may_expire && layout_.timeout > 0 ? now_ - layout_.timeout : INT64_MIN;
  if (sequencer_.awaits_start() && (flushing_ || started_at_ <= long_ago))
    sequencer_.TrustStart(*this);
  // With room made, one source's packets may let another's go on.
  for (size_t before = SIZE_MAX, left = 0;; before = std::exchange(left, 0)) {
    for (Source& source : sources) left += Unstall(source) ? 0 : source.stalled.size();
    if (left == 0) break;
    if (left != before) continue;
    // Memory may be what they wait for, and the user may be waiting for a chunk before returning
    // one.
    if (!window_.has_closed() && !window_.has_free())
      window_.CloseIfIdleSince(flushing_ ? INT64_MAX : long_ago);
    return;
  }
  while (window_.CloseIfIdleSince(flushing_ ? INT64_MAX : long_ago)) {
  }
  flushing_ = false;
}

bool Assembler::Take(nicd_chunk& chunk, bool may_expire) {
  const int64_t now = clock_();
  Chunk* taken = nullptr;
  {
    const Lock lock(mutex_);
    now_ = std::max(now_, now);
    if (!window_.has_closed()) Expire(may_expire);
    taken = window_.Take();
  }
  if (taken == nullptr) return false;
  taken->Finish(layout_);
  chunk = taken->user;
  const Lock lock(mutex_);
  window_.Recycle(taken);
  return true;
}

Assembler::State Assembler::state() {
  const Lock lock(mutex_);
  State state = {.sources = source_count_, .deadline = kNever};
  for (uint32_t i = 0; i < source_count_; ++i) {
    state.ended |= uint64_t{sources_[i].ended} << i;
    state.stalled |= uint64_t{sources_[i].stalled.size() != 0} << i;
  }
  const bool is_pending = window_.has_open() || sequencer_.awaits_start();
  const bool all_ended = std::popcount(state.ended) == static_cast<int>(source_count_);
  state.has_more = window_.has_closed() || (is_pending && (flushing_ || all_ended));
  if (is_pending)
    state.deadline =
        After(window_.has_open() ? window_.idle_since() : started_at_, layout_.timeout);
  return state;
}

nicd_stream_counts Assembler::counts() {
  const Lock lock(mutex_);
  uint64_t strays = 0;
  for (uint32_t source = 0; source < source_count_; ++source) strays += sequencer_.StraysOf(source);
  return tally_.Counts(strays - (sequencer_.awaits_start() ? 1 : 0));
}

}  // namespace nicd::streams
