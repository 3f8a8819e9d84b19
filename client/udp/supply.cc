// Gives each socket the feeds and subscriptions that it needs, and takes away those that it does
// not.
#include <utility>

#include "client/udp/process.h"

namespace nicd::udp {

using preload::kNever;
using preload::Now;

void Process::DrainFeeds() {
  for (const auto& [id, feed] : feeds_) feed->Drain(/*gently=*/true);
}

void Process::RefreshCatalog() {
  if (!catalog_.Refresh()) return;
  DrainFeeds();
  for (Socket* socket : bound_) Supply(*socket, /*afresh=*/true);
  SettleFeeds();
}

bool Process::Take(Socket& socket) {
  if (socket.is_taken()) return true;
  if (!catalog_.MayCover(socket.binding)) return false;
  socket.inbox = Inbox::Create();
  if (!socket.inbox) {
    preload::Say("socket " + std::to_string(socket.number) +
                 " cannot get a flow's datagrams: " + strerror(errno));
    return false;
  }
  for (int fd = 0; std::cmp_less(fd, entries_.size()); ++fd) {
    if (entries_[fd].socket.get() == &socket) SetKind(fd, Kind::kTaken);
    if (entries_[fd].epoll && entries_[fd].epoll->Has(socket)) EpollSet::Kick(fd);
  }
  return true;
}

std::vector<Socket::Supply> Process::SuppliesFor(const Want& want) {
  std::vector<Socket::Supply> supplies;
  for (const Cover& cover : catalog_.CoversOf(want)) {
    std::shared_ptr<Feed>& feed = feeds_[cover.flow->id];
    if (!feed) feed = std::make_shared<Feed>(*cover.flow);
    if (!feed->router().follows(*catalog_.host()))
      feed->router().Follow(*cover.flow, catalog_.host());
    feed->Count(cover.subscription, +1);
    supplies.push_back({feed, cover.subscription});
  }
  return supplies;
}

void Process::Explain(const Socket& socket, const Want& want, const Socket::Served& served) const {
  std::string text = "socket " + std::to_string(socket.number) + ", " + want.ToString() + ": ";
  if (served.supplies.empty())
    return preload::Say(text + "left to the kernel: " + catalog_.WhyNot(want));
  for (const auto& [feed, subscription] : served.supplies)
    preload::Say(text + "taken from flow " + feed->name() +
                 (subscription.empty() ? "" : ", by subscription to " + subscription));
}

// With `afresh` the flows have changed, and otherwise only the socket has.
void Process::Supply(Socket& socket, bool afresh) {
  const bool taken = Take(socket);
  std::map<Want, Socket::Served> old = std::exchange(socket.wants, {});
  for (const Want& want : Want::Of(socket.binding)) {
    const auto before = old.find(want);
    if (before != old.end() && !afresh) {
      socket.wants.insert(socket.wants.end(), old.extract(before));
      continue;
    }
    Socket::Served& served = socket.wants[want];
    if (taken) served.supplies = SuppliesFor(want);
    served.was_supplied =
        !served.supplies.empty() || (before != old.end() && before->second.was_supplied);
    if (verbose_ && (before == old.end() || before->second.supplies != served.supplies))
      Explain(socket, want, served);
  }
  for (const auto& [want, served] : old) {
    for (const auto& [feed, subscription] : served.supplies) feed->Count(subscription, -1);
  }

  std::set<std::shared_ptr<Feed>> feeds;
  for (const auto& [want, served] : socket.wants) {
    for (const Socket::Supply& supply : served.supplies) feeds.insert(supply.feed);
  }
  for (const auto& feed : socket.feeds) feed->router().sockets().erase(&socket);
  socket.feeds.assign(feeds.begin(), feeds.end());
  for (const auto& feed : socket.feeds) feed->router().sockets().insert(&socket);
  if (!taken) return;
  const std::lock_guard lock(*socket.inbox);
  socket.inbox->Nudge();  // A thread may be waiting for other feeds than it now has.
}

void Process::SettleFeeds() {
  std::erase_if(feeds_, [](const auto& entry) {
    const bool unused = entry.second->router().sockets().empty();
    if (unused) entry.second->Detach();
    return unused;
  });
  bool settled = true;
  for (const auto& [id, feed] : feeds_) {
    feed->router().Forget();
    settled &= feed->Settle();
  }
  // A flow that was removed may well be added again.
  for (const Socket* socket : bound_) {
    for (const auto& [want, served] : socket->wants)
      settled &= !served.was_supplied || !served.supplies.empty();
  }
  mend_at_ = settled ? kNever : Now() + preload::kSecond;
}

preload::Nanos Process::Mend() {
  const auto is_due = [this] {
    return Feed::has_ended || (mend_at_ != kNever && Now() >= mend_at_);
  };
  if (is_due()) {
    const Lock lock(Lock::kExclusive);
    if (is_due()) {
      Feed::has_ended = false;
      RefreshCatalog();
      SettleFeeds();
      for (Socket* socket : bound_) {
        if (!socket->is_taken()) continue;
        const std::lock_guard inbox_lock(*socket->inbox);
        socket->inbox->Nudge();  // Its feed may have another descriptor now.
      }
    }
  }
  const preload::Nanos due = mend_at_;
  return due == kNever ? kNever : std::max<preload::Nanos>(due - Now(), 0);
}

}  // namespace nicd::udp
