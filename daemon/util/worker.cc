#include "daemon/util/worker.h"

#include <pthread.h>

#include <future>

namespace nicd {
namespace {

struct LoopWithThread {
  ~LoopWithThread() {
    if (!thread.joinable()) return;
    loop->Post([this] { loop->Stop(); });
    thread.join();
  }

  std::unique_ptr<EventLoop> loop;
  std::thread thread;
};

}  // namespace

absl::StatusOr<std::thread> StartThread(const std::string& name, std::function<void()> body) try {
  std::thread thread(std::move(body));
  constexpr size_t kLongestName = 15;
  pthread_setname_np(thread.native_handle(), name.substr(0, kLongestName).c_str());
  return thread;
} catch (const std::system_error& error) {
  return Exhausted("cannot start a thread: ", error.code().message(),
                   "; raise nicd's limit on tasks (ulimit -u, TasksMax) or memory (ulimit -v)");
}

absl::StatusOr<Worker> StartWorker(const std::string& name) {
  auto worker = std::make_shared<LoopWithThread>();
  NICD_ASSIGN_OR_RETURN(worker->loop, EventLoop::Create());
  EventLoop* const loop = worker->loop.get();
  // Until the new thread runs the loop, a Call from this one would run in place.
  std::promise<void> running;
  const std::future<void> ran = running.get_future();
  loop->Post([running = std::move(running)]() mutable { running.set_value(); });
  NICD_ASSIGN_OR_RETURN(worker->thread, StartThread(name, [loop] { loop->Run(); }));
  ran.wait();
  return Worker(worker, loop);
}

}  // namespace nicd
