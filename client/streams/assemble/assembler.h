// Puts payloads in their slots. One lock guards the bookkeeping, and the copying is done outside
// it, so that several threads fill one chunk at once.
#pragma once

#include <pthread.h>

#include "client/streams/assemble/window.h"
#include "client/streams/clock.h"
#include "client/streams/sequence/sequencer.h"

namespace nicd::streams {

class Assembler final : Sequencer::Sink {
 public:
  Assembler(const Protocol& protocol, const Layout& layout, Clock clock = Now);

  // These return a status if they fail.
  int Supply(const nicd_chunk& memory);
  int AddSource();
  // Returns how many entries it took. One thread at a time may add for a source.
  int Add(uint32_t source, std::span<const nicd_entry> entries);

  // `may_expire`: the caller has no packets waiting that might be for an old chunk.
  bool Take(nicd_chunk& chunk, bool may_expire);
  void Flush();

  struct State {
    uint32_t sources;
    uint64_t ended;    // A bit for each source that will bring no more,
    uint64_t stalled;  // and for each that waits for a chunk or for another source.
    bool has_more;     // Chunks that are closed, or are to be at once.
    int64_t deadline;  // For the next Take.
  };
  State state();
  nicd_stream_counts counts();

 private:
  friend Sequencer;

  // Not std::mutex, which needs libstdc++.
  class Lock {
   public:
    explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
    Lock(const Lock&) = delete;
    ~Lock() { pthread_mutex_unlock(&mutex_); }

   private:
    pthread_mutex_t& mutex_;
  };

  struct Source {
    CopyQueue stalled;  // The few packets that were accepted, and then found no room.
    int64_t stalled_at = 0;
    int64_t placed_at = 0;
    bool is_drained = false;  // Its last batch was empty.
    bool is_silent = false;   // The others have given up waiting for it.
    bool ended = false;
  };

  void Accept(const nicd_event& event, Place place, bool is_copy) override;
  bool IsMissing(uint32_t, Place place) override { return window_.IsMissing(place); }

  template <nicd_parser kParser>
  size_t FindStreak(const nicd_event& first, std::span<const nicd_entry> entries,
                    std::span<Piece> pieces) const;
  size_t AddStreak(uint32_t source, std::span<const nicd_entry> entries, Chunk*& written);
  size_t Offer(const nicd_event& first, Decoded decoded, std::span<Piece> pieces);
  bool Fits(const nicd_event& event);
  Window::Outcome Reserve(const nicd_event& event, Place place, Window::Spot& spot);
  bool PlaceAtOnce(const nicd_event& event, Place place);
  bool MayMoveTo(Place place, uint32_t source);
  bool Unstall(Source& source);
  void Expire(bool may_expire);

  const Decoder decoder_;
  const Layout layout_;
  const uint64_t reach_;
  const Clock clock_;

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;  // Guards all below.
  int64_t now_ = 0;
  int64_t started_at_ = kNever;
  int failure_ = NICD_OK;
  bool flushing_ = false;
  Window::Spot reserved_ = {};  // By Accept, for the packet that is being offered,
  Place reserved_place_;        // which belongs here.
  uint32_t source_count_ = 0;
  Source sources_[NICD_MAX_SOURCES];
  Tally tally_{/*counts_messages=*/false};
  Window window_{decoder_.protocol(), layout_, tally_};
  Sequencer sequencer_;
};

}  // namespace nicd::streams
