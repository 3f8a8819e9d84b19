#include "client/udp/feed.h"

#include <utility>

namespace nicd::udp {

using preload::kPrefetchedAhead;
using preload::Prefetch;

void Feed::Count(const std::string& subscription, int change) {
  if (subscription.empty()) return;
  if ((wanted_[subscription] += change) == 0) wanted_.erase(subscription);
  unsettled_.insert(subscription);
}

void Feed::Complain(const std::string& why) {
  if (std::exchange(last_complaint_, why) != why)
    preload::Say("sockets may miss datagrams of flow " + name_ + ": " + why);
}

void Feed::Detach() {
  reader_.reset();
  next_ = count_ = 0;
  subscribed_.clear();
  for (const auto& [subscription, count] : wanted_) unsettled_.insert(subscription);
}

void Feed::StartAfterFork() {
  Detach();
  sleepers_ = 0;
}

bool Feed::Attach() {
  Detach();
  nicd_reader* reader = nullptr;
  nicd_error error;
  if (nicd_attach(name_.c_str(), nullptr, &reader, &error) != NICD_OK) {
    Complain(error.message);
    return false;
  }
  reader_.reset(reader);
  info_ = preload::InfoOf(reader);
  // What came while there was no reader is a loss that nobody can count.
  if (std::exchange(ended_, false)) Note({.flags = NICD_GAP});
  return true;
}

bool Feed::Settle() {
  if (has_played_) return true;
  if ((!reader_ || ended_) && !Attach()) {
    ended_ = true;
    return false;
  }
  // New ones first, so that a socket which trades one for another is never without.
  for (const bool adds : {true, false}) {
    std::erase_if(unsettled_, [&](const std::string& match) {
      if (wanted_.contains(match) != adds) return false;
      if (subscribed_.contains(match) == adds) return true;
      const int status = (adds ? nicd_subscribe : nicd_unsubscribe)(reader_.get(), match.c_str());
      if (status != NICD_OK && (adds || status != NICD_E_ARGUMENT)) {
        if (status != NICD_E_DOWN) Complain(nicd_last_error(reader_.get()));
        return false;
      }
      adds ? void(subscribed_.insert(match)) : void(subscribed_.erase(match));
      return true;
    });
  }
  KeepSleepersArmed();
  return unsettled_.empty();
}

bool Feed::Refill() {
  if (!reader_ || ended_) return false;
  nicd_release_all(reader_.get());
  next_ = 0;
  count_ = std::max(nicd_receive(reader_.get(), entries_.data(), entries_.size()), 0);
  host_time_ = 0;
  for (size_t i = 0; i < std::min(count_, kPrefetchedAhead); ++i) Prefetch(entries_[i]);
  if (count_ != 0) router_.Age();
  return count_ != 0;
}

// Nobody knows whose the lost packets were, so each socket counts them all, and at least one.
void Feed::Note(const nicd_entry& notice) {
  if ((notice.flags & NICD_END) != 0) {
    has_played_ = notice.reason == NICD_END_OF_INPUT || notice.reason == NICD_END_INPUT_DAMAGED;
    if (notice.reason != NICD_END_OF_INPUT) Complain(nicd_last_error(reader_.get()));
    has_ended = ended_ = true;
    return;
  }
  if ((notice.flags & NICD_RESET) != 0) info_ = preload::InfoOf(reader_.get());
  const uint64_t lost = std::max<uint64_t>(nicd_gap_lost(&notice), 1);
  for (Socket* socket : router_.sockets())
    socket->is_shared ? void(doubtful_losses_[{socket, notice.queue}] += lost)
                      : socket->inbox->CountDrops(lost);
}

[[gnu::noinline]] void Feed::Queue(Socket& socket, const nicd_entry* first,
                                   const Datagram& datagram, bool intact) {
  Inbox& inbox = *socket.inbox;
  const std::lock_guard lock(inbox);
  if (socket.is_shared) {
    Inbox::Place place = {info_.flow_id, info_.epoch, 0, first->queue,
                          datagram.envelope.destination.address};
    nicd_get_indexes(reader_.get(), first, 1, &place.index);
    const auto doubtful = doubtful_losses_.extract({&socket, first->queue});
    if (!inbox.Claim(place, doubtful ? doubtful.mapped() : 0)) return;
  }
  intact ? inbox.Push(datagram.envelope, datagram.payload) : inbox.CountDrops(1);
  crowded_ |= inbox.crowded();
}

[[gnu::always_inline]] inline void Feed::Deliver(const nicd_entry* first, Socket* reader,
                                                 Request* request) {
  Datagram& datagram = datagram_;
  if (!decoder_.Decode(first, datagram)) return;
  const Router::Route& route = router_.RouteOf(datagram);
  if (route.targets.empty() || !router_.IsForUs(datagram)) return;
  Envelope& envelope = datagram.envelope;
  const bool has_time = (first->flags & NICD_TIME_VALID) != 0;
  if (!has_time && host_time_ == 0) host_time_ = preload::Now(CLOCK_REALTIME);
  envelope.time = has_time ? static_cast<preload::Nanos>(first->nanoseconds) : host_time_;
  envelope.has_hardware_time = has_time && info_.clock == NICD_CLOCK_DEVICE;
  envelope.ifindex = route.ifindex;
  envelope.local = route.local;
  const bool intact = IsIntact(datagram, router_.is_on_virtual_wire());
  for (const Router::Target& target : route.targets) {
    if (!router_.Admits(route, target, envelope)) continue;
    Socket& socket = *target.socket;
    if (&socket == reader && intact && socket.inbox->empty()) [[likely]] {
      envelope.drops = socket.AllDrops(socket.inbox->drops());
      request->Fill(socket, envelope, datagram.payload);
    } else {
      Queue(socket, first, datagram, intact);
    }
    if (route.is_unicast) return;
  }
}

bool Feed::PumpLocked(Socket* reader, Request* request) {
  if (next_ == count_ && !Refill()) return false;
  while (next_ != count_) {
    if (next_ + kPrefetchedAhead < count_) Prefetch(entries_[next_ + kPrefetchedAhead]);
    const nicd_entry* const first = &entries_[next_];
    next_ += nicd_packet_links(first);
    (first->flags & NICD_NOTICE) != 0 ? Note(*first) : Deliver(first, reader, request);
    if (request != nullptr && request->full()) break;
  }
  return true;
}

// A sleeper waits for news from the daemon, which this thread may have taken, and knows nothing of
// the batch that is in hand.
void Feed::KeepSleepersArmed() {
  if (sleepers_ == 0 || !reader_) return;
  if (next_ != count_) PumpLocked(nullptr, nullptr);
  nicd_arm(reader_.get());
}

bool Feed::Pump(Socket* reader, Request* request) {
  const std::lock_guard lock(mutex_);
  const bool pumped = PumpLocked(reader, request);
  KeepSleepersArmed();
  return pumped;
}

void Feed::Drain(bool gently) {
  const std::lock_guard lock(mutex_);
  crowded_ = false;
  // However fast they refill, the rings hold no more than this now.
  for (uint64_t left = uint64_t{info_.ring_entries} * info_.queues + entries_.size();
       left > 0 && !(gently && crowded_); left -= std::min<uint64_t>(left, count_)) {
    if (!PumpLocked(nullptr, nullptr)) break;
  }
  KeepSleepersArmed();
}

std::optional<int> Feed::BeginWait() {
  const std::lock_guard lock(mutex_);
  ++sleepers_;
  if (!reader_ || ended_) return -1;
  if (next_ != count_ || nicd_arm(reader_.get()) != 0) return std::nullopt;
  return nicd_fd(reader_.get());
}

}  // namespace nicd::udp
