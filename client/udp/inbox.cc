#include "client/udp/inbox.h"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include <utility>

namespace nicd::udp {
namespace {

size_t RecordBytes(const Envelope& envelope) {
  return sizeof envelope +
         (envelope.length + alignof(Envelope) - 1) / alignof(Envelope) * alignof(Envelope);
}

}  // namespace

std::unique_ptr<Inbox> Inbox::Create() {
  shm::Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  void* const memory = !event ? MAP_FAILED
                              : mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  // Fresh pages are zero, and stay free until they are used.
  auto& state = *static_cast<State*>(memory);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&state.mutex, &attributes);
  return std::unique_ptr<Inbox>(new Inbox(state, std::move(event)));
}

Inbox::~Inbox() { munmap(&state_, sizeof state_); }

void Inbox::lock() {
  if (pthread_mutex_lock(&state_.mutex) != EOWNERDEAD) return;
  // A process was killed halfway through a change, so the records cannot be trusted.
  CountDrops(1);
  state_.used = state_.head = state_.tail = state_.end = 0;
  pthread_mutex_consistent(&state_.mutex);
}

void Inbox::unlock() { pthread_mutex_unlock(&state_.mutex); }

bool Inbox::Claim(const Place& place, uint64_t lost) {
  const auto is_same = [&](const Place& other) {
    return other.flow_id == place.flow_id && other.queue == place.queue &&
           other.destination == place.destination;
  };
  Place* next = std::ranges::find_if(
      state_.next, [&](const Place& other) { return other.flow_id == 0 || is_same(other); });
  if (next == std::end(state_.next))
    next = std::ranges::min_element(
        state_.next, {}, [](const Place& other) { return std::pair(other.epoch, other.index); });
  if (is_same(*next)) {
    if (std::tie(place.epoch, place.index) < std::tie(next->epoch, next->index)) return false;
    if (place.epoch == next->epoch)
      lost = std::min(lost, std::max<uint64_t>(place.index - next->index, 1));
  }
  *next = place;
  ++next->index;
  CountDrops(lost);
  return true;
}

void Inbox::Push(const Envelope& envelope, const uint8_t* payload) {
  const size_t bytes = RecordBytes(envelope);
  if (state_.end == 0 && state_.tail + bytes > kBytes && state_.head >= bytes)
    state_.end = std::exchange(state_.tail, 0);
  if (state_.tail + bytes > (state_.end != 0 ? state_.head : kBytes)) return CountDrops(1);
  auto* const record = new (state_.records + state_.tail) Envelope(envelope);
  record->drops = drops();
  memcpy(static_cast<void*>(record + 1), payload, envelope.length);
  state_.tail += bytes;
  state_.used.store(state_.used.load(std::memory_order_relaxed) + bytes, std::memory_order_release);
  state_.arrivals.store(arrivals() + 1, std::memory_order_release);
  Nudge();
}

const Envelope& Inbox::front() {
  return *reinterpret_cast<const Envelope*>(state_.records + state_.head);
}

void Inbox::Pop() {
  const size_t bytes = RecordBytes(front());
  state_.used.store(state_.used.load(std::memory_order_relaxed) - bytes, std::memory_order_release);
  if ((state_.head += bytes) == state_.end) state_.head = state_.end = 0;
  if (empty()) state_.head = state_.tail = state_.end = 0;
}

bool Inbox::BeginWait() {
  ++state_.sleepers;
  if (!std::exchange(state_.signalled, false)) return false;
  eventfd_t ignored = 0;
  eventfd_read(event_.get(), &ignored);
  return state_.sleepers > 1;
}

void Inbox::EndWait(bool took_wake_up) {
  --state_.sleepers;
  if (took_wake_up && !empty()) Nudge();
}

void Inbox::Nudge() {
  if (state_.sleepers != 0 && !std::exchange(state_.signalled, true))
    eventfd_write(event_.get(), 1);
}

}  // namespace nicd::udp
