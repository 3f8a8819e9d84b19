#include "client/lib/connection.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include "client/lib/error.h"

namespace nicd::lib {
namespace {

timespec ToTimespec(int64_t time) { return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond}; }

}  // namespace

int Connection::Open(const ForkLock&, nicd_error* error) {
  epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_) return FailCall(error, "epoll_create1");
  timer_.Reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  return timer_ && Watch(timer_) ? NICD_OK : FailCall(error, "creating a timer");
}

int Connection::OpenSocket(const ForkLock&, nicd_error* error) {
  socket_.Reset(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return socket_ && Watch(socket_) ? NICD_OK : FailCall(error, "creating a socket");
}

void Connection::CloseSocket(const ForkLock&) {
  // Closing alone would leave it in the set while a spawned child has yet to exec.
  if (socket_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_.Reset();
}

void Connection::CloseAll() {
  socket_.Reset();
  timer_.Reset();
  epoll_.Reset();
}

bool Connection::Drain() {
  ssize_t size;
  do {
    // A wake-up is one byte, and so leaves the words alone.
    size = recv(socket_.get(), &farewell_, offsetof(shm::Verdict, flow_id) - 1, MSG_DONTWAIT);
  } while (size > 0);
  return size < 0 && errno == EAGAIN;
}

void Connection::HangUp(int64_t deadline) {
  if (!socket_ || shutdown(socket_.get(), SHUT_WR) != 0) return;
  nicd_error ignored;
  while (Drain() && Now() < deadline) Sleep(deadline, &ignored);
}

int Connection::SetAlarm(int64_t time, nicd_error* error) {
  if (time == kNever && alarm_ == kNever) return NICD_OK;
  itimerspec setting = {};  // Zero stops the timer. Any setting clears an alarm that has rung.
  if (time != kNever) setting.it_value = ToTimespec(std::max<int64_t>(time, 1));
  if (timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr) != 0) {
    return FailCall(error, "timerfd_settime");
  }
  alarm_ = time;
  return NICD_OK;
}

int Connection::Sleep(int64_t deadline, nicd_error* error) {
  pollfd readable = {.fd = socket_.get(), .events = POLLIN};  // The kernel skips a negative one.
  const timespec left = ToTimespec(std::max<int64_t>(deadline - Now(), 0));
  if (ppoll(&readable, 1, deadline == kNever ? nullptr : &left, nullptr) >= 0) return NICD_OK;
  if (errno != EINTR) return FailCall(error, "ppoll");
  return Fail(error, NICD_E_INTERRUPTED, "%s", nicd_strerror(NICD_E_INTERRUPTED));
}

bool Connection::Watch(const shm::Fd& fd) {
  epoll_event event = {.events = EPOLLIN};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &event) == 0;
}

}  // namespace nicd::lib
