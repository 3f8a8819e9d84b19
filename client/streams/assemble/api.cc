// The assembler's C entry points, which also feed it from readers.
#include <atomic>
#include <climits>

#include "client/streams/abi.h"
#include "client/streams/assemble/assembler.h"
#include "client/streams/inlet.h"

using namespace nicd::streams;

static_assert(sizeof(nicd_chunk) == 80);

namespace {

// A source that waits for another thread or for free memory looks again this often.
constexpr int64_t kStallInterval = 100'000;

struct Feed {
  Inlet inlet;
  std::span<const nicd_entry> pending;
};

}  // namespace

struct nicd_assembler {
  nicd_assembler(const Protocol& protocol, const Layout& layout) : core(protocol, layout) {}
  ~nicd_assembler() {
    for (Feed* feed : feeds) Destroy(feed);
  }

  // One batch from each of these sources. Returns whether any packet was taken, or a status.
  int Read(uint64_t sources) {
    int progress = 0;
    for (; sources != 0; sources &= sources - 1) {
      const int source = std::countr_zero(sources);
      Feed* const feed = feeds[source];
      if (feed == nullptr) continue;
      if (feed->pending.empty()) {
        if (const int status = feed->inlet.Refill(feed->pending); status < 0) return status;
      }
      const int taken = core.Add(source, feed->pending);
      if (taken < 0) return taken;
      feed->pending = feed->pending.subspan(taken);
      progress |= taken != 0;
    }
    return progress;
  }

  int Await(uint64_t sources, int64_t deadline) {
    nicd_reader* readers[NICD_MAX_SOURCES];
    size_t count = 0;
    for (; sources != 0; sources &= sources - 1) {
      const Feed* const feed = feeds[std::countr_zero(sources)];
      if (feed != nullptr && !feed->pending.empty())
        deadline = std::min(deadline, Now() + kStallInterval);
      if (feed != nullptr && feed->pending.empty()) readers[count++] = feed->inlet.reader();
    }
    return AwaitReaders({readers, count}, deadline);
  }

  int Receive(uint64_t sources, nicd_chunk& chunk, int64_t deadline) {
    if (core.Take(chunk, /*may_expire=*/false)) return NICD_CHUNK;
    for (Assembler::State state = core.state();;) {
      const int progress = Read(sources & ~state.ended);
      if (progress < 0) return progress;
      if (core.Take(chunk, /*may_expire=*/progress == 0)) return NICD_CHUNK;
      state = core.state();
      const uint64_t live = sources & ~state.ended;
      const bool is_stalled = (sources & state.stalled) != 0 || state.has_more;
      if (live == 0 && !is_stalled) return NICD_NO_MORE_CHUNKS;
      const int64_t now = Now();
      if (now >= deadline) return NICD_NO_CHUNK;
      if (progress != 0) continue;
      const int64_t wake = std::max(is_stalled ? 0 : state.deadline, now + kStallInterval);
      if (const int status = Await(live, std::min(deadline, wake)); status < 0) return status;
    }
  }

  Assembler core;
  std::atomic<uint64_t> being_read = 0;  // A bit for each source.
  std::atomic<Feed*> feeds[NICD_MAX_SOURCES] = {};
};

int nicd_assembler_create(const nicd_protocol* given, const nicd_assembler_options* options,
                          nicd_assembler** assembler, nicd_error* error) {
  if (assembler != nullptr) *assembler = nullptr;
  Protocol protocol;
  Layout layout;
  if (const int status = protocol.Read(given, error); status != NICD_OK) return status;
  if (const int status = layout.Read(protocol, options, error); status != NICD_OK) return status;
  return Create(assembler, error, protocol, layout);
}

void nicd_assembler_destroy(nicd_assembler* assembler) { Destroy(assembler); }

int nicd_assembler_supply(nicd_assembler* assembler, const nicd_chunk* chunk) {
  if (assembler == nullptr || chunk == nullptr || chunk->data == nullptr ||
      chunk->present == nullptr)
    return NICD_E_ARGUMENT;
  return assembler->core.Supply(*chunk);
}

int nicd_assembler_attach(nicd_assembler* assembler, nicd_reader* reader) {
  if (assembler == nullptr) return NICD_E_ARGUMENT;
  if (reader == nullptr) return assembler->core.AddSource();
  for (const Feed* feed : assembler->feeds) {
    if (feed != nullptr && feed->inlet.reader() == reader) return NICD_E_ARGUMENT;
  }
  Feed* const feed = nicd::lib::New<Feed>();
  const int source = feed == nullptr ? NICD_E_RESOURCES : assembler->core.AddSource();
  if (source < 0) {
    Destroy(feed);
    return source;
  }
  feed->inlet.Attach(reader);
  assembler->feeds[source] = feed;
  return source;
}

int nicd_assembler_receive(nicd_assembler* assembler, uint32_t source, nicd_chunk* chunk,
                           int64_t timeout_ns) {
  if (assembler == nullptr || chunk == nullptr) return NICD_E_ARGUMENT;
  const uint32_t count = assembler->core.state().sources;
  if (source == NICD_ALL_SOURCES ? count == 0 : source >= count) return NICD_E_ARGUMENT;
  const uint64_t mine = source == NICD_ALL_SOURCES ? LowBits(count) : uint64_t{1} << source;
  const uint64_t others = assembler->being_read.fetch_or(mine);
  const int result = (others & mine) != 0
                         ? NICD_E_ARGUMENT
                         : assembler->Receive(mine, *chunk, After(Now(), timeout_ns));
  assembler->being_read &= ~(mine & ~others);
  return result;
}

int nicd_assembler_add(nicd_assembler* assembler, uint32_t source, const nicd_entry* entries,
                       size_t count) {
  if (assembler == nullptr || count > INT_MAX ||
      (count != 0 && (entries == nullptr || (entries[count - 1].flags & NICD_MORE) != 0))) {
    return NICD_E_ARGUMENT;
  }
  return assembler->core.Add(source, {entries, count});
}

int nicd_assembler_take(nicd_assembler* assembler, nicd_chunk* chunk) {
  if (assembler == nullptr || chunk == nullptr) return NICD_E_ARGUMENT;
  return assembler->core.Take(*chunk, /*may_expire=*/true) ? NICD_CHUNK : NICD_NO_CHUNK;
}

int nicd_assembler_flush(nicd_assembler* assembler) {
  if (assembler == nullptr) return NICD_E_ARGUMENT;
  assembler->core.Flush();
  return NICD_OK;
}

int nicd_assembler_get_counts(nicd_assembler* assembler, nicd_stream_counts* counts) {
  return assembler == nullptr ? NICD_E_ARGUMENT : WriteSized(assembler->core.counts(), counts);
}
