#include "client/lib/connection.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/handshake.h"

namespace nicd::lib {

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
  for (;;) {
    shm::Subscribed message;
    static_assert(sizeof answer_ <= sizeof message && sizeof farewell_ <= sizeof message);
    const ssize_t size = recv(socket_.get(), &message, sizeof message, MSG_DONTWAIT);
    // A daemon that closed without reading a question may still have left its words.
    if (size < 0 && errno == ECONNRESET) continue;
    if (size <= 0) return size < 0 && errno == EAGAIN;
    if (size == 1) continue;  // A wake-up.
    // The last byte of the words stays 0.
    if (message.type == shm::MessageType::kAttachReply)
      memcpy(static_cast<void*>(&farewell_), &message, offsetof(shm::AttachReply, flow_id) - 1);
    if (message.type == shm::MessageType::kAnswer)
      memcpy(static_cast<void*>(&answer_), &message, sizeof answer_);
    // One that comes after its call has timed out is of no use.
    if (message.type == shm::MessageType::kSubscribed && message.serial == subscribed_.serial + 1 &&
        subscribed_.refusal == shm::Refusal::kNone)
      subscribed_ = message;
  }
}

int Connection::AwaitAnswer(const uint32_t& serial, int64_t deadline, nicd_error* error) {
  for (;;) {
    const bool open = Drain();
    if (serial == questions_) return NICD_OK;
    if (!open)
      return Fail(error, NICD_E_DOWN, "nicd has let go of this reader; receive to see why");
    if (Now() >= deadline) return FailUnanswered(error);
    if (const int status = Sleep(deadline, error);
        status != NICD_OK && status != NICD_E_INTERRUPTED)
      return status;
  }
}

int Connection::Ask(shm::MessageType type, uint32_t queue, int64_t deadline, nicd_error* error) {
  const shm::Question question = {.type = type, .serial = ++questions_, .queue = queue};
  // Draining first makes room for the answer.
  if (Drain() && SendToDaemon(socket(), &question, sizeof question, error) != NICD_OK)
    return error->code;
  return AwaitAnswer(answer_.serial, deadline, error);
}

uint32_t Connection::BeginRequests() {
  subscribed_ = {.serial = questions_};
  return questions_;
}

int Connection::Send(shm::Subscribe request, nicd_error* error) {
  request.serial = ++questions_;
  return SendToDaemon(socket(), &request, sizeof request, error);
}

int Connection::Ask(const shm::Subscribe& request, int64_t deadline, nicd_error* error) {
  Drain();
  BeginRequests();
  if (Send(request, error) != NICD_OK) return error->code;
  return AwaitAnswer(subscribed_.serial, deadline, error);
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
