// The arbiter's C entry points, which also feed it from readers.
#include <climits>

#include "client/streams/abi.h"
#include "client/streams/arbitrate/arbiter.h"
#include "client/streams/inlet.h"

using namespace nicd::streams;

static_assert(sizeof(nicd_header) == 56 && sizeof(nicd_event) == 104);

struct nicd_arbiter {
  nicd_arbiter(const Protocol& protocol, const nicd_arbiter_options& options, uint32_t lines)
      : core(protocol, options, lines) {}

  bool Reads(uint32_t line) const {
    return inlets[line].reader() != nullptr && core.wants_entries(line);
  }

  int Refill() {
    for (uint32_t line = 0; line < core.line_count(); ++line) {
      if (!Reads(line)) {
        if (inlets[line].reader() != nullptr) core.ExpectMore(line);
        continue;
      }
      std::span<const nicd_entry> entries;
      if (const int status = inlets[line].Refill(entries); status != NICD_OK) return status;
      // Before a time-out may end, only an empty batch shows that a line has been drained.
      const size_t drained = core.deadline() == kNever ? Inlet::kBatch - NICD_MAX_LINKS : 0;
      core.Offer(line, entries, /*may_have_more=*/entries.size() > drained);
    }
    return NICD_OK;
  }

  int Await(int64_t deadline) const {
    nicd_reader* readers[NICD_MAX_LINES];
    size_t count = 0;
    for (uint32_t line = 0; line < core.line_count(); ++line) {
      if (Reads(line)) readers[count++] = inlets[line].reader();
    }
    return AwaitReaders({readers, count}, std::min(deadline, core.deadline()));
  }

  Arbiter core;
  Inlet inlets[NICD_MAX_LINES];
};

int nicd_arbiter_create(const nicd_protocol* given, const nicd_arbiter_options* options,
                        nicd_reader* const* readers, uint32_t lines, nicd_arbiter** arbiter,
                        nicd_error* error) {
  if (arbiter != nullptr) *arbiter = nullptr;
  Protocol protocol;
  if (const int status = protocol.Read(given, error); status != NICD_OK) return status;
  nicd_arbiter_options known;
  if (!ReadSized(options, known) || known.flags > NICD_LINES_REORDER)
    return Refuse(error, kBadSize);
  if (lines == 0 || lines > NICD_MAX_LINES) return Refuse(error, "an arbiter takes 1 to 8 lines");
  for (uint32_t i = 0; readers != nullptr && i < lines; ++i) {
    if (readers[i] == nullptr || std::count(readers, readers + i, readers[i]) != 0)
      return Refuse(error, "each line needs a reader of its own");
  }
  if (const int status = Create(arbiter, error, protocol, known, lines); status < 0) return status;
  for (uint32_t i = 0; readers != nullptr && i < lines; ++i)
    (*arbiter)->inlets[i].Attach(readers[i]);
  return NICD_OK;
}

void nicd_arbiter_destroy(nicd_arbiter* arbiter) { Destroy(arbiter); }

int nicd_arbiter_receive(nicd_arbiter* arbiter, nicd_event* events, size_t capacity,
                         int64_t timeout_ns) {
  if (arbiter == nullptr || events == nullptr || capacity == 0) return NICD_E_ARGUMENT;
  // Without this bound, lines that bring only repeats could keep a call from returning.
  constexpr int kRoundsPerClockRead = 16;
  std::optional<int64_t> deadline;
  for (int round = 1;; ++round) {
    if (const int status = arbiter->Refill(); status != NICD_OK) return status;
    const int count = arbiter->core.Next({events, std::min<size_t>(capacity, INT_MAX)});
    if (count != 0) return count;
    const bool is_busy = arbiter->core.is_interrupted();
    if (is_busy && round % kRoundsPerClockRead != 0) continue;
    if (timeout_ns == 0) return 0;
    const int64_t now = Now();
    if (!deadline) deadline = After(now, timeout_ns);
    if (now >= *deadline) return 0;
    if (const int status = is_busy ? NICD_OK : arbiter->Await(*deadline); status < 0) return status;
  }
}

int nicd_arbiter_offer(nicd_arbiter* arbiter, uint32_t line, const nicd_entry* entries,
                       size_t count) {
  if (arbiter == nullptr || line >= arbiter->core.line_count() ||
      arbiter->inlets[line].reader() != nullptr || !arbiter->core.wants_entries(line) ||
      (count != 0 && (entries == nullptr || (entries[count - 1].flags & NICD_MORE) != 0))) {
    return NICD_E_ARGUMENT;
  }
  arbiter->core.Offer(line, {entries, count});
  return NICD_OK;
}

int nicd_arbiter_finish(nicd_arbiter* arbiter) {
  if (arbiter == nullptr) return NICD_E_ARGUMENT;
  arbiter->core.Finish();
  return NICD_OK;
}

int nicd_arbiter_get_counts(nicd_arbiter* arbiter, nicd_arbiter_counts* counts) {
  return arbiter == nullptr ? NICD_E_ARGUMENT : WriteSized(arbiter->core.counts(), counts);
}

int nicd_arbiter_get_line(nicd_arbiter* arbiter, uint32_t line, nicd_race_counts* race,
                          nicd_stream_counts* stream) {
  if (arbiter == nullptr || line >= arbiter->core.line_count()) return NICD_E_ARGUMENT;
  if (race != nullptr && WriteSized(arbiter->core.race(line), race) != NICD_OK)
    return NICD_E_ARGUMENT;
  return stream == nullptr ? NICD_OK : WriteSized(arbiter->core.stream(line), stream);
}
