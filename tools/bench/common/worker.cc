#include "tools/bench/common/worker.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "tools/bench/common/machine.h"

namespace nicd::bench {
namespace {

constexpr int kRoundLimitMs = 20000;
constexpr int kStopLimitMs = 2000;

[[noreturn]] void Serve(int socket, uint32_t core, const RoleMaker& make) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    PinTo(core);
    const std::unique_ptr<Role> role = make();
    Outcome outcome;
    for (Order order; send(socket, &outcome, sizeof outcome, 0) > 0 &&
                      recv(socket, &order, sizeof order, 0) > 0 &&
                      order.kind != Order::Kind::kStop;) {
      outcome = role->Round(order);
    }
  } catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

bool Readable(int socket, int limit_ms) {
  pollfd wait = {.fd = socket, .events = POLLIN};
  return poll(&wait, 1, limit_ms) == 1;
}

}  // namespace

Worker::Worker(std::string name, uint32_t core, const RoleMaker& make)
    : name_(std::move(name)), output_(memfd_create("output", MFD_CLOEXEC)) {
  std::array<int, 2> pair = {};
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.data()) == 0,
          "socketpair failed");
  socket_.Reset(pair[0]);
  const shm::Fd childs(pair[1]);
  pid_ = fork();
  Require(pid_ >= 0, "fork failed");
  if (pid_ > 0) return;
  dup2(output_.get(), STDOUT_FILENO);
  dup2(output_.get(), STDERR_FILENO);
  Serve(childs.get(), core, make);
}

Worker::~Worker() {
  Send({.kind = Order::Kind::kStop});
  for (Outcome unread; Readable(socket_.get(), kStopLimitMs) &&
                       recv(socket_.get(), &unread, sizeof unread, 0) > 0;) {
  }
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Worker::Send(const Order& order) { send(socket_.get(), &order, sizeof order, MSG_NOSIGNAL); }

Outcome Worker::Wait() {
  Outcome outcome;
  if (Readable(socket_.get(), kRoundLimitMs) &&
      recv(socket_.get(), &outcome, sizeof outcome, 0) > 0)
    return outcome;
  std::string output(16384, '\0');
  output.resize(std::max<ssize_t>(0, pread(output_.get(), output.data(), output.size(), 0)));
  throw std::runtime_error(name_ + " failed or hung:\n" + output);
}

}  // namespace nicd::bench
