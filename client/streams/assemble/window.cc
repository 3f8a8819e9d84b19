#include "client/streams/assemble/window.h"

#include "client/streams/abi.h"
#include "client/streams/clock.h"

namespace nicd::streams {

int Layout::Read(const Protocol& protocol, const nicd_assembler_options* given, nicd_error* error) {
  nicd_assembler_options options;
  if (!ReadSized(given, options)) return Refuse(error, kBadSize);
  by_offset = protocol.has(NICD_PART_IS_OFFSET);
  slot_bytes = options.slot_bytes;
  numbers = std::max(options.numbers, 1U);
  parts = protocol.has(NICD_HAS_PARTS) && !by_offset ? protocol.parts : 1;
  slots = numbers * parts;
  window = options.window != 0 ? options.window : 4;
  timeout = options.timeout_ns != 0 ? options.timeout_ns : kSecond;
  if (protocol.has(NICD_HAS_COUNT)) {
    return Refuse(error,
                  "this protocol numbers messages, not payloads, so a payload has no slot; "
                  "an arbiter with one line puts them in order");
  }
  if (parts == 0) return Refuse(error, "set the protocol's `parts`: the packets in each frame");
  if (slot_bytes == 0) return Refuse(error, "set `slot_bytes`: the longest payload, or heap");
  if (uint64_t{numbers} * parts > 1 << 24)
    return Refuse(error, "a chunk has at most 16,777,216 slots");
  if (window > 1024) return Refuse(error, "a window has at most 1,024 chunks");
  return NICD_OK;
}

void Chunk::Finish(const Layout& layout) {
  const uint64_t slot_bytes = layout.slot_bytes;
  if (user.lengths != nullptr) std::ranges::copy(lengths, user.lengths);
  if (layout.by_offset) {
    uint64_t at = 0;
    for (const Extents::Extent& extent : extents) {
      std::fill(user.data + at, user.data + extent.begin, 0);
      at = extent.end;
    }
    std::fill(user.data + at, user.data + layout.slots * slot_bytes, 0);
    return;
  }
  for (uint64_t slot = 0; slot < layout.slots; ++slot) {
    if (lengths[slot] != slot_bytes)
      std::fill_n(user.data + slot * slot_bytes + lengths[slot], slot_bytes - lengths[slot], 0);
  }
}

Window::~Window() {
  for (Chunk* list : {open_, closed_, free_, spare_}) {
    while (list != nullptr) lib::Delete(std::exchange(list, list->next));
  }
}

bool Window::Supply(const nicd_chunk& memory) {
  if (spare_ == nullptr) {
    Chunk* const fresh = lib::New<Chunk>();
    if (fresh == nullptr || !fresh->lengths.Allocate(layout_.slots)) {
      Destroy(fresh);
      return false;
    }
    Recycle(fresh);
    ++supplied_;
  }
  Chunk* const chunk = std::exchange(spare_, spare_->next);
  chunk->user = {memory.data, memory.present, memory.lengths, memory.user};
  chunk->next = std::exchange(free_, chunk);
  return true;
}

void Window::Recycle(Chunk* chunk) { chunk->next = std::exchange(spare_, chunk); }

Window::Outcome Window::Reserve(const nicd_event& event, Place place, int64_t now, Spot& spot) {
  if (current_ == nullptr || place.run != current_->first.run ||
      place.position - current_->first.position >= layout_.numbers ||
      SlotOf(place, current_->first) < current_->floor) [[unlikely]] {
    if (const Outcome outcome = Open(event, place); outcome != Outcome::kPlaced) return outcome;
  }
  current_->filled_at = now;
  return Fill(*current_, event, place, spot);
}

// Makes `current_` the packet's chunk.
Window::Outcome Window::Open(const nicd_event& event, Place place) {
  const Place first = ChunkStart(place);
  if (SlotStart(place) < std::max(base_, closed_up_to_)) {
    const bool is_repeat = place.run == start_.run && place >= start_ && !IsMissing(place);
    ++(is_repeat ? tally_.repeated : tally_.late);
    return Outcome::kDropped;
  }
  if (BaseFor(place) > base_) return Outcome::kMustMove;
  Chunk** link = &open_;
  while (*link != nullptr && (*link)->first < first) link = &(*link)->next;
  if (*link == nullptr || (*link)->first != first) {
    if (free_ == nullptr) return Outcome::kNoChunk;
    Chunk& chunk = *std::exchange(free_, free_->next);
    chunk.next = std::exchange(*link, &chunk);
    chunk.first = first;
    chunk.floor = closed_up_to_ > first ? SlotOf(closed_up_to_, first) : 0;
    chunk.present = chunk.writers = 0;
    chunk.user.number =
        protocol_.Advance(event.header, static_cast<int64_t>(first.position - place.position));
    chunk.user.session = event.header.session;
    chunk.user.begin = layout_.slots;
    std::fill_n(chunk.user.present, layout_.slots, 0);
    std::ranges::fill(chunk.lengths, 0);
    chunk.extents.Clear();
  }
  current_ = *link;
  return Outcome::kPlaced;
}

Window::Outcome Window::Fill(Chunk& chunk, const nicd_event& event, Place place, Spot& spot) {
  const nicd_header& header = event.header;
  const uint64_t slot = SlotOf(place, chunk.first);
  const uint64_t offset = slot * layout_.slot_bytes + (layout_.by_offset ? place.part : 0);
  Extents::Added added =
      chunk.user.present[slot] != 0 ? Extents::Added::kOverlap : Extents::Added::kNew;
  if (layout_.by_offset && added == Extents::Added::kNew) {
    const size_t most = 2 * layout_.slots + uint64_t{layout_.slots} * layout_.slot_bytes / 256;
    added = chunk.extents.Add({offset, offset + header.length}, most);
  }
  if (added != Extents::Added::kNew) [[unlikely]] {
    ++(added == Extents::Added::kOverlap ? tally_.repeated : tally_.malformed);
    return Outcome::kDropped;
  }
  spot = {&chunk, chunk.user.data + offset};
  ++chunk.writers;
  AddBytes(chunk, slot, header.length, header.whole_bytes);
  RaiseTop(chunk, slot);
  CloseFull();
  return Outcome::kPlaced;
}

size_t Window::ReserveMore(Spot spot, Place place, const nicd_header& header,
                           std::span<Piece> pieces) {
  if (spot.chunk != current_) return 0;  // It has been closed.
  Chunk& chunk = *spot.chunk;
  uint64_t highest = SlotOf(place, chunk.first);
  size_t count = 0;
  if (layout_.by_offset) {
    uint8_t* const begin = spot.to + header.length;
    uint8_t* end = begin;
    for (Piece& piece : pieces) piece.to = std::exchange(end, end + piece.length);
    const auto offset = static_cast<uint64_t>(begin - chunk.user.data);
    if (chunk.extents.Add({offset, offset + (end - begin)}, SIZE_MAX) != Extents::Added::kNew)
      return 0;
    AddBytes(chunk, highest, end - begin, header.whole_bytes);
    count = pieces.size();
  }
  for (; count < pieces.size(); ++count) {
    Piece& piece = pieces[count];
    const uint64_t slot =
        SlotOf({place.run, place.position + piece.steps, piece.part}, chunk.first);
    if (slot >= layout_.slots || slot < chunk.floor || chunk.user.present[slot] != 0) break;
    piece.to = chunk.user.data + slot * layout_.slot_bytes;
    AddBytes(chunk, slot, piece.length, 0);
    highest = std::max(highest, slot);
  }
  RaiseTop(chunk, highest);
  CloseFull();
  return count;
}

inline void Window::AddBytes(Chunk& chunk, uint64_t slot, uint32_t bytes, uint32_t whole_bytes) {
  chunk.user.begin = std::min<uint32_t>(chunk.user.begin, slot);
  chunk.user.end = std::max<uint32_t>(chunk.user.end, slot + 1);
  chunk.lengths[slot] += bytes;
  if (layout_.by_offset &&
      chunk.lengths[slot] < (whole_bytes != 0 ? whole_bytes : layout_.slot_bytes))
    return;
  chunk.present += std::exchange(chunk.user.present[slot], 1) == 0;
}

void Window::RaiseTop(Chunk& chunk, uint64_t slot) {
  const Place place = PlaceOf(slot, chunk.first);
  if (place <= top_) return;
  if (tally_.awaits_explaining())
    tally_.Explain(place.run == top_.run ? SlotOf(place, top_) - top_.part - 1 : 0);
  top_ = place;
}

// A full chunk waits while the window has room for an earlier one, even at the stream's start.
void Window::CloseFull() {
  while (open_ != nullptr && open_->present == layout_.slots - open_->floor &&
         open_->first <= std::max(base_, closed_up_to_)) {
    CloseOldest(/*stream_goes_on=*/true);
  }
}

Place Window::BaseFor(Place place) const {
  const Place first = ChunkStart(place);
  const uint64_t span = uint64_t{layout_.window - 1} * layout_.numbers;
  return {first.run, first.position - std::min(span, first.position)};
}

void Window::MoveTo(Place place) {
  const Place base = BaseFor(place);
  while (open_ != nullptr && open_->first < base)
    CloseOldest(place.run == base_.run || open_->next != nullptr);
  tally_.restarts += base_.run != 0 && base.run != base_.run;
  base_ = base;
}

bool Window::CloseIfIdleSince(int64_t time) {
  if (open_ == nullptr || open_->filled_at > time) return false;
  CloseOldest(/*stream_goes_on=*/open_->next != nullptr);
  return true;
}

// Slots before the stream's start, or after its latest packet, are not missing. But a number that
// has parts is covered whole.
void Window::CloseOldest(bool stream_goes_on) {
  Chunk& chunk = *std::exchange(open_, open_->next);
  if (current_ == &chunk) current_ = nullptr;
  nicd_chunk& user = chunk.user;
  const uint32_t parts = layout_.parts;
  if (closed_up_to_.run == chunk.first.run) {
    user.begin = chunk.floor;
    if (closed_up_to_ < chunk.first) {
      user.lost_before = (chunk.first.position - closed_up_to_.position) * parts;
      missing_.Insert({closed_up_to_, chunk.first});
    }
  } else {
    user.begin = user.begin / parts * parts;
    user.flags = closed_up_to_.run != 0 ? NICD_CHUNK_RESTART : 0;
    start_ = PlaceOf(user.begin, chunk.first);
  }
  user.end = stream_goes_on ? layout_.slots : (user.end + parts - 1) / parts * parts;
  user.missing = user.end - user.begin - chunk.present;
  user.index = closed_count_++;
  tally_.lost += user.lost_before + user.missing;
  closed_up_to_ = PlaceOf(user.end, chunk.first);
  if (user.missing != 0) RememberMissing(chunk);
  chunk.next = nullptr;
  *std::exchange(closed_end_, &chunk.next) = &chunk;
}

void Window::RememberMissing(const Chunk& chunk) {
  const uint8_t* const present = chunk.user.present;
  const uint8_t* const end = present + chunk.user.end;
  for (const uint8_t* at = present + chunk.user.begin; (at = std::find(at, end, 0)) != end;) {
    const Place begin = PlaceOf(at - present, chunk.first);
    at = std::find(at, end, 1);
    missing_.Insert({begin, PlaceOf(at - present, chunk.first)});
  }
}

bool Window::IsMissing(Place place) {
  place = SlotStart(place);
  if (place < closed_up_to_) return missing_.Find(place) != nullptr;
  for (const Chunk* chunk = open_; chunk != nullptr; chunk = chunk->next) {
    if (chunk->first == ChunkStart(place))
      return chunk->user.present[SlotOf(place, chunk->first)] == 0;
  }
  return closed_up_to_.run == place.run || (open_ != nullptr && place > open_->first);
}

Chunk* Window::Take() {
  if (closed_ == nullptr || closed_->writers != 0) return nullptr;
  Chunk* const chunk = std::exchange(closed_, closed_->next);
  if (closed_ == nullptr) closed_end_ = &closed_;
  return chunk;
}

}  // namespace nicd::streams
