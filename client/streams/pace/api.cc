// Waiting for the pacer, and sending what is due.
#include <cerrno>

#include "client/streams/abi.h"
#include "client/streams/pace/pacer.h"

using namespace nicd::streams;

namespace {

// Returns the time, or a status. A sleep overshoots, so it is not used for the last of a wait that
// would then cost more than a burst makes up for.
int64_t AwaitDue(const Pacer& pacer, uint64_t nanoseconds, int64_t timeout) {
  constexpr int64_t kOvershoot = 200'000;
  const int64_t due = pacer.Due(nanoseconds);
  int64_t now = Now();
  const int64_t until = std::min(due, After(now, timeout));
  const int64_t wake = until - (pacer.burst_time() < 2 * kOvershoot ? kOvershoot : 0);
  const timespec time = ToTimespec(wake);
  if (now < wake && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr) == EINTR)
    return NICD_E_INTERRUPTED;
  while (now < until) now = Now();
  return now < due ? int64_t{NICD_E_TIMEOUT} : now;
}

}  // namespace

int nicd_pacer_create(const nicd_pace* given, nicd_pacer** pacer, nicd_error* error) {
  if (pacer != nullptr) *pacer = nullptr;
  nicd_pace pace;
  if (!ReadSized(given, pace)) return Refuse(error, kBadSize);
  int rates = 0;
  for (const double rate : {pace.bits_per_second, pace.packets_per_second, pace.speed}) {
    if (rate != 0 && !(rate >= 1e-6 && rate <= 1e15))
      return Refuse(error, "a rate or a speed is from 1e-6 to 1e15");
    rates += rate != 0;
  }
  if (rates != 1)
    return Refuse(error, "set just one of the bit rate, the packet rate and the speed");
  return Create(pacer, error, pace);
}

void nicd_pacer_destroy(nicd_pacer* pacer) { Destroy(pacer); }

int nicd_pacer_wait(nicd_pacer* pacer, size_t frame_bytes, uint64_t nanoseconds,
                    int64_t timeout_ns) {
  if (pacer == nullptr) return NICD_E_ARGUMENT;
  const int64_t now = AwaitDue(*pacer, nanoseconds, timeout_ns);
  if (now < 0) return static_cast<int>(now);
  pacer->Count(frame_bytes, nanoseconds, now);
  return NICD_OK;
}

int nicd_send_paced(nicd_sender* sender, nicd_pacer* pacer, const nicd_link* links, size_t count,
                    int64_t timeout_ns) {
  if (pacer == nullptr || pacer->needs_times() || links == nullptr) return NICD_E_ARGUMENT;
  if (count == 0) return 0;
  const int64_t now = AwaitDue(*pacer, 0, timeout_ns);
  if (now < 0) return static_cast<int>(now);
  // Counts the packets that are due among the first `limit` links, and returns their links.
  const auto count_due = [=](Pacer& schedule, size_t limit) {
    size_t due = 0;
    for (size_t bytes = 0; due < limit && (bytes != 0 || schedule.Due(0) <= now); ++due) {
      bytes += links[due].length;
      if ((links[due].flags & NICD_SEND_MORE) == 0) schedule.Count(std::exchange(bytes, 0), 0, now);
    }
    return due;
  };
  // The queue may take fewer than are due, so they are first tried on a copy.
  Pacer trial = *pacer;
  const int taken = nicd_send(sender, links, count_due(trial, count));
  if (taken > 0) count_due(*pacer, taken);
  return taken;
}
