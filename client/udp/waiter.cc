#include "client/udp/waiter.h"

#include <utility>

namespace nicd::udp {
namespace {

constexpr preload::Nanos kLookInterval = 100'000;

[[gnu::tls_model("initial-exec")]] constinit thread_local preload::Nanos next_look = 0;

}  // namespace

bool IsTimeToLook() { return preload::Now() >= next_look; }

void NoteLook(bool found) { next_look = found ? 0 : preload::Now() + kLookInterval; }

Waiter::~Waiter() {
  if (sockets.empty() && !own_signals_) return;
  const int error = errno;
  if (!sockets.empty()) {
    const Lock lock(Lock::kShared);
    Clear();
  }
  ReleaseSignals();
  errno = error;
}

// A handler that ran between two sleeps would not end the call. That costs two system calls, so it
// is done only for a thread that has already been woken in vain.
void Waiter::HoldSignals() {
  if (own_signals_ || !std::exchange(has_slept_, true)) return;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &own_signals_.emplace());
}

void Waiter::ReleaseSignals() {
  if (own_signals_) pthread_sigmask(SIG_SETMASK, &*own_signals_, nullptr);
  own_signals_.reset();
}

void Waiter::Clear() {
  for (const auto& feed : feeds_) feed->EndWait();
  for (size_t i = 0; armed_ && i < sockets.size(); ++i) {
    const std::lock_guard lock(*sockets[i]->inbox);
    sockets[i]->inbox->EndWait(took_wake_up_);
  }
  armed_ = has_news_ = took_wake_up_ = false;
  sockets.clear();
  feeds_.clear();
  fds_.clear();
}

std::vector<std::shared_ptr<Feed>> Waiter::Feeds() const {
  std::vector<std::shared_ptr<Feed>> feeds;
  for (const auto& socket : sockets) {
    for (const auto& feed : socket->feeds) {
      if (std::ranges::count(feeds, feed) == 0) feeds.push_back(feed);
    }
  }
  return feeds;
}

// A backlog is better left in the flow's pool, which is larger than an inbox.
void Waiter::Gather(const std::function<bool()>& is_ready) {
  const auto has_enough = [&] {
    const auto is_empty = [](const auto& socket) { return socket->inbox->empty(); };
    const auto is_crowded = [](const auto& socket) { return socket->inbox->crowded(); };
    return (std::ranges::none_of(sockets, is_empty) || std::ranges::any_of(sockets, is_crowded)) &&
           is_ready();
  };
  if (has_enough()) return;
  std::vector<std::shared_ptr<Feed>> feeds = Feeds();
  for (int batches = 0; batches < Feed::kMostBatches && !feeds.empty() && !has_enough(); ++batches)
    std::erase_if(feeds, [](const auto& feed) { return !feed->Pump(); });
}

void Waiter::Arm() {
  armed_ = true;
  for (const auto& socket : sockets) {
    const std::lock_guard lock(*socket->inbox);
    took_wake_up_ |= socket->inbox->BeginWait();
    fds_.push_back({socket->inbox->fd(), POLLIN});
  }
  feeds_ = Feeds();
  for (const auto& feed : feeds_) {
    const std::optional<int> fd = feed->BeginWait();
    has_news_ |= !fd;
    fds_.push_back({fd.value_or(-1), POLLIN});
  }
}

int Waiter::Sleep(std::span<pollfd> fds, preload::Nanos timeout, const sigset_t* signals) {
  timeout = std::min(timeout, Process::Get().Mend());
  HoldSignals();
  if (signals == nullptr && own_signals_) signals = &*own_signals_;
  fds_.insert(fds_.begin(), fds.begin(), fds.end());
  if (LIBC(ppoll)(fds_.data(), fds_.size(), preload::Timeout(has_news_ ? 0 : timeout).get(),
                  signals) < 0)
    return -1;
  std::copy_n(fds_.begin(), fds.size(), fds.begin());
  return static_cast<int>(
      std::ranges::count_if(fds, [](const pollfd& fd) { return fd.revents != 0; }));
}

}  // namespace nicd::udp
