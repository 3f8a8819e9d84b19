// Threads for whatever is too slow for the control thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "daemon/util/event_loop.h"

namespace nicd {

// std::thread's constructor, with a refusal in place of its exception.
absl::StatusOr<std::thread> StartThread(const std::string& name, std::function<void()> body);

// A thread that serves a loop of its own. When the last owner lets go, which none of its jobs may
// do, it runs the jobs that are left and ends.
using Worker = std::shared_ptr<EventLoop>;
absl::StatusOr<Worker> StartWorker(const std::string& name);

}  // namespace nicd
