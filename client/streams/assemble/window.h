// The assembler's chunks: the open ones, the closed ones that wait for the user, and free memory.
// It decides where bytes go, and copies none. Its caller holds the assembler's lock.
#pragma once

#include <span>

#include "client/streams/assemble/extents.h"
#include "client/streams/sequence/holes.h"
#include "client/streams/sequence/tally.h"

namespace nicd::streams {

struct Layout {
  // Returns a status.
  int Read(const Protocol& protocol, const nicd_assembler_options* given, nicd_error* error);

  uint32_t slot_bytes;
  uint32_t numbers;
  uint32_t parts;  // Slots for each number.
  uint32_t slots;
  uint32_t window;
  bool by_offset;
  int64_t timeout;
};

struct Chunk {
  // Zeroes what never came. It takes time, and needs no lock once the chunk has been taken.
  void Finish(const Layout& layout);

  nicd_chunk user;
  Place first;       // Of slot 0.
  uint32_t floor;    // Slots below it were handed out before a pause.
  uint32_t present;  // Slots.
  uint32_t writers;  // Copies that are under way.
  int64_t filled_at;
  Chunk* next;
  lib::Array<uint32_t> lengths;
  Extents extents;
};

// A payload that follows another in its chunk.
struct Piece {
  const uint8_t* from;
  uint8_t* to;
  uint64_t steps;  // From the other's number.
  uint32_t part;
  uint32_t length;
};

class Window {
 public:
  enum class Outcome { kPlaced, kDropped, kMustMove, kNoChunk };
  struct Spot {
    Chunk* chunk;
    uint8_t* to;
  };

  Window(const Protocol& protocol, const Layout& layout, Tally& tally)
      : protocol_(protocol), layout_(layout), tally_(tally) {}
  Window(const Window&) = delete;
  ~Window();

  [[nodiscard]] bool Supply(const nicd_chunk& memory);
  size_t supplied() const { return supplied_; }

  // With kPlaced, the slot counts as filled, and the caller is one of the chunk's `writers`.
  // kMustMove: the packet lies beyond the window, and MoveTo has to come first.
  Outcome Reserve(const nicd_event& event, Place place, int64_t now, Spot& spot);
  // Right after Reserve, for the first few of these that fit the same chunk. It sets their `to`,
  // and returns their number.
  size_t ReserveMore(Spot spot, Place place, const nicd_header& header, std::span<Piece> pieces);
  void MoveTo(Place place);
  // The place that a lane has to have reached, for MoveTo to push out nothing that it may bring.
  Place BaseFor(Place place) const;
  bool IsMissing(Place place);

  // Closes the oldest open chunk, if nothing has come for it since `time`. Returns whether it did.
  bool CloseIfIdleSince(int64_t time);
  bool has_open() const { return open_ != nullptr; }
  int64_t idle_since() const { return open_->filled_at; }

  // The next closed chunk that nobody is writing to, if any. Give it back with Recycle.
  Chunk* Take();
  bool has_closed() const { return closed_ != nullptr; }
  bool has_free() const { return free_ != nullptr; }
  void Recycle(Chunk* chunk);

 private:
  uint64_t SlotOf(Place place, Place first) const {
    return (place.position - first.position) * layout_.parts + (layout_.by_offset ? 0 : place.part);
  }
  Place PlaceOf(uint64_t slot, Place first) const {
    return {first.run, first.position + slot / layout_.parts, slot % layout_.parts};
  }
  Place SlotStart(Place place) const {
    return {place.run, place.position, layout_.by_offset ? 0 : place.part};
  }
  Place ChunkStart(Place place) const {
    return {place.run, place.position / layout_.numbers * layout_.numbers};
  }

  Outcome Open(const nicd_event& event, Place place);
  Outcome Fill(Chunk& chunk, const nicd_event& event, Place place, Spot& spot);
  void RaiseTop(Chunk& chunk, uint64_t slot);
  void AddBytes(Chunk& chunk, uint64_t slot, uint32_t bytes, uint32_t whole_bytes);
  void CloseFull();
  void CloseOldest(bool stream_goes_on);
  void RememberMissing(const Chunk& chunk);

  const Protocol& protocol_;
  const Layout& layout_;
  Tally& tally_;

  // Lists, which own their chunks. The first two are oldest first.
  Chunk* open_ = nullptr;
  Chunk* closed_ = nullptr;
  Chunk** closed_end_ = &closed_;
  Chunk* free_ = nullptr;
  Chunk* spare_ = nullptr;  // Their memory is with the user.
  size_t supplied_ = 0;

  Chunk* current_ = nullptr;  // The open one that was filled last.
  Place start_;               // The first slot that was closed in this run, or is to be.
  Place closed_up_to_;        // In the present run, or its `run` is older.
  Place base_;                // Nothing before it is opened.
  Place top_;                 // The highest slot so far.
  uint64_t closed_count_ = 0;
  Holes missing_;
};

}  // namespace nicd::streams
