// recvmmsg on a taken socket, of which every other call that receives is a case.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <csignal>

#include "client/udp/calls.h"
#include "client/udp/waiter.h"

namespace nicd::udp {
namespace {

using preload::kNever;
using preload::kSecond;
using preload::Nanos;
using enum Socket::Promise;

// Fragments and local senders still reach the kernel's socket, and a busy flow must not starve
// them.
constexpr uint32_t kDatagramsPerLook = 1024;

constexpr auto kRelaxed = std::memory_order_relaxed;

void TakeQueued(Socket& socket, Request& request) {
  Inbox& inbox = *socket.inbox;
  if (inbox.empty()) return;
  const std::lock_guard lock(inbox);
  while (!request.full() && !inbox.empty()) {
    Envelope envelope = inbox.front();
    envelope.drops = socket.AllDrops(envelope.drops);
    request.Fill(socket, envelope, reinterpret_cast<const uint8_t*>(&inbox.front() + 1));
    if ((request.flags & MSG_PEEK) == 0) inbox.Pop();
  }
}

void TakeFromNicd(Socket& socket, Request& request) {
  const size_t before = request.filled;
  const bool peeks = (request.flags & MSG_PEEK) != 0;
  Socket* const direct = peeks || socket.is_shared ? nullptr : &socket;
  TakeQueued(socket, request);
  // Each feed is first in its turn, or a busy one would starve the rest.
  const uint32_t count = socket.since_look.load(kRelaxed);
  const size_t feeds = socket.feeds.size();
  const size_t first = feeds > 1 ? socket.turn.fetch_add(1, kRelaxed) % feeds : 0;
  for (size_t at = first; at < first + feeds; ++at) {
    Feed& feed = *socket.feeds[at < feeds ? at : at - feeds];
    for (int batches = 0; !request.full() && batches < Feed::kMostBatches; ++batches) {
      const bool pumped = feed.Pump(direct, &request);
      if (!request.full()) TakeQueued(socket, request);
      if (!pumped) break;
    }
  }
  if (request.filled == before) return;
  socket.since_look.store(count + request.filled - before, kRelaxed);
  socket.promise.store(peeks ? kNicd : kNobody, kRelaxed);
}

// Returns 0 if it had a datagram, and otherwise errno.
int TakeFromKernel(int fd, Socket& socket, Request& request) {
  mmsghdr& message = request.messages[request.filled];
  const size_t room = message.msg_hdr.msg_controllen;
  const ssize_t bytes =
      recvmsg(fd, &message.msg_hdr, (request.flags & ~MSG_WAITFORONE) | MSG_DONTWAIT);
  // Where there was one there may be more, but nicd's get a turn in between.
  socket.since_look.store(bytes < 0 ? 0 : kDatagramsPerLook - 1, kRelaxed);
  socket.promise.store(bytes >= 0 && (request.flags & MSG_PEEK) != 0 ? kKernel : kNobody, kRelaxed);
  if (bytes < 0) return errno;
  if ((socket.presentation.controls & Presentation::kDrops) != 0)
    socket.kernel_drops.store(AddDrops(message.msg_hdr, room, socket.inbox->drops()), kRelaxed);
  socket.last_time.store(0, kRelaxed);
  message.msg_len = bytes;
  ++request.filled;
  return 0;
}

// Takes what is waiting. Returns the socket's error, or EAGAIN.
int TakeWaiting(int fd, Socket& socket, Request& request) {
  const Socket::Promise promise = socket.promise.load(kRelaxed);
  int error = 0;
  if (promise == kKernel ||
      (promise == kNobody && socket.since_look.load(kRelaxed) >= kDatagramsPerLook))
    error = TakeFromKernel(fd, socket, request);
  if (request.full() || (error != 0 && error != EAGAIN)) return error;
  const size_t before = request.filled;
  TakeFromNicd(socket, request);
  if (request.filled > before && (request.flags & (MSG_DONTWAIT | MSG_WAITFORONE)) != 0)
    return EAGAIN;
  while (!request.full() && error == 0) error = TakeFromKernel(fd, socket, request);
  return error;
}

Nanos TimeoutOf(int fd) {
  timeval timeout = {};
  socklen_t bytes = sizeof timeout;
  getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &bytes);
  const bool forever =
      (timeout.tv_sec == 0 && timeout.tv_usec == 0) || timeout.tv_sec > kNever / kSecond - 1;
  return forever ? kNever : timeout.tv_sec * kSecond + timeout.tv_usec * 1000;
}

// The kernel would go by the handler that ran, and ppoll does not say which that was.
bool AllHandlersRestart() {
  for (int signal = 1; signal < NSIG; ++signal) {
    const bool fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE ||
                       signal == SIGILL || signal == SIGABRT || signal == SIGTRAP ||
                       signal == SIGSYS;
    struct sigaction action = {};
    if (fault || sigaction(signal, nullptr, &action) != 0) continue;
    const bool handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if ((handled || (action.sa_flags & SA_RESETHAND) != 0) && (action.sa_flags & SA_RESTART) == 0)
      return false;
  }
  return true;
}

// Returns 0 when there may be a datagram, and otherwise errno, or ESHUTDOWN after shutdown.
[[gnu::noinline]] int Await(int fd, Waiter& waiter, preload::Deadline& deadline, bool& has_errors) {
  {
    const Lock lock(Lock::kShared);
    const std::shared_ptr<Socket>& socket = Process::Get().SocketOf(fd);
    if (!socket || !socket->is_taken()) return EBADF;
    waiter.sockets.push_back(socket);
    waiter.Arm();
    if (!socket->inbox->empty()) return 0;
  }
  const Nanos left = deadline.Left();
  if (left == 0) return EAGAIN;
  // An error queue that nobody reads ends every poll at once, where the kernel's recv would sleep.
  pollfd kernel = {.fd = has_errors ? -1 : fd, .events = POLLIN | POLLRDHUP};
  if (waiter.Sleep({&kernel, 1}, has_errors ? std::min(left, preload::kMillisecond) : left,
                   nullptr) < 0) {
    const int error = errno;
    return error == EINTR && left == kNever && AllHandlersRestart() ? 0 : error;
  }
  has_errors = kernel.revents == POLLERR;
  return (kernel.revents & POLLRDHUP) != 0 ? ESHUTDOWN : 0;
}

}  // namespace

int Receive(int fd, std::span<mmsghdr> messages, int flags, timespec* timeout) {
  Process& process = Process::Get();
  Request request = {messages, flags};
  // As in the kernel, it is looked at only after a datagram.
  preload::Deadline whole(timeout != nullptr ? timeout->tv_sec * kSecond + timeout->tv_nsec
                                             : kNever);
  if (whole.Left() == 0) request.messages = messages.first(1);
  std::optional<preload::Deadline> patience;
  Waiter waiter;
  int error = 0;
  for (bool shut = false, has_errors = false;;) {
    const size_t before = request.filled;
    {
      const Lock lock(Lock::kShared);
      if (patience) waiter.Clear();
      Socket* const socket = process.SocketOf(fd).get();
      error = socket != nullptr && socket->is_taken() ? TakeWaiting(fd, *socket, request) : EBADF;
    }
    const bool took = request.filled > before;
    if (request.full() || error != EAGAIN ||
        (took && ((flags & (MSG_WAITFORONE | MSG_DONTWAIT)) != 0 || whole.Left() == 0)))
      break;
    if ((flags & MSG_DONTWAIT) != 0 ||
        (!patience && (LIBC(fcntl)(fd, F_GETFL) & O_NONBLOCK) != 0)) {
      process.Mend();
      break;
    }
    if (shut) {
      msghdr& message = request.messages[request.filled].msg_hdr;
      message.msg_flags = message.msg_controllen = message.msg_namelen = 0;
      request.messages[request.filled++].msg_len = 0;
      break;
    }
    if (!patience || took) patience.emplace(TimeoutOf(fd));
    error = Await(fd, waiter, *patience, has_errors);
    shut = error == ESHUTDOWN;
    if (error != 0 && !shut) break;
  }
  if (request.filled == 0) return Fail(error);
  if (timeout != nullptr) *timeout = preload::ToTimespec(whole.Left());
  return static_cast<int>(request.filled);
}

bool AnswerIoctl(int fd, unsigned long request, void* argument) {
  if (request != FIONREAD && request != SIOCGSTAMP && request != SIOCGSTAMPNS) return false;
  Waiter waiter;
  const Lock lock(Lock::kShared);
  const std::shared_ptr<Socket>& socket = Process::Get().SocketOf(fd);
  if (!socket || !socket->is_taken() || argument == nullptr) return false;
  if (request != FIONREAD) {
    const timespec time = preload::ToTimespec(socket->last_time);
    if (socket->last_time == 0) return false;
    request == SIOCGSTAMPNS
        ? void(*static_cast<timespec*>(argument) = time)
        : void(*static_cast<timeval*>(argument) = {time.tv_sec, time.tv_nsec / 1000});
    return true;
  }
  if (socket->promise != kKernel) {
    waiter.sockets.push_back(socket);
    waiter.Gather([] { return true; });
    waiter.Clear();
    const std::lock_guard inbox_lock(*socket->inbox);
    if (!socket->inbox->empty()) {
      *static_cast<int*>(argument) = static_cast<int>(socket->inbox->front().length);
      socket->promise = kNicd;
      return true;
    }
  }
  if (ioctl(fd, FIONREAD, argument) != 0) return false;
  if (*static_cast<int*>(argument) != 0) socket->promise = kKernel;
  return true;
}

}  // namespace nicd::udp
