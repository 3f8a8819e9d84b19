// A server on the network whose address may not be there yet, as at boot.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/util/event_loop.h"

namespace nicd {

class LateListener {
 public:
  using Listen = std::function<absl::Status()>;

  LateListener(EventLoop& loop, std::string address, Listen listen)
      : loop_(loop), address_(std::move(address)), listen_(std::move(listen)) {}

  // Listens now if the host has the address, and returns the outcome. Otherwise it keeps trying.
  absl::Status Start();

 private:
  void TryLater();

  EventLoop& loop_;
  const std::string address_;
  const Listen listen_;
  bool failed_ = false;
  EventLoop::Handle timer_;
};

}  // namespace nicd
