#include "daemon/control/live/interface.h"

#include <future>

#include "daemon/control/wanted.h"

namespace nicd {

Interface::Interface(Device device, Worker worker)
    : device_(std::move(device)), id_(IdOfText(device_.identity)), worker_(std::move(worker)) {}

absl::StatusOr<std::shared_ptr<Interface>> Interface::Open(const Threads& threads, Device device) {
  NICD_ASSIGN_OR_RETURN(Worker worker, threads.start_worker("nicd-" + device.spec.name()));
  std::shared_ptr<Interface> self(new Interface(std::move(device), std::move(worker)));
  NICD_RETURN_IF_ERROR(self->worker_->Call([&] {
    NICD_ASSIGN_OR_RETURN(
        self->driver_, self->device_.kind->open({*self->worker_, threads.pollers}, self->device_));
    self->ReadInfo();
    return absl::OkStatus();
  }));
  return self;
}

void Interface::Close() {
  if (!std::exchange(closed_, true)) worker_->Call([this] { driver_.reset(); });
}

EventLoop::Handle Interface::ReadInfoSoon(EventLoop& control, std::function<void()> done) {
  // Any user can ask, and must not be able to pile up work.
  if (reads_soon_.exchange(true)) return control.After(0, std::move(done));
  const auto read = [this] {
    if (driver_) ReadInfo();
    return reads_soon_.exchange(false);
  };
  return control.Delegate(*worker_, read, [done = std::move(done)](bool) { done(); });
}

void Interface::Refresh(EventLoop::Job read) const {
  constexpr Nanos kPatience = 20 * kMillisecond;
  constexpr std::chrono::milliseconds kPause(1);
  if (worker_->IsCurrent()) return read();
  if (worker_->BusyFor() > kPatience) return;
  const auto begun = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<void()> task([this, begun, read = std::move(read)]() mutable {
    *begun = true;
    if (driver_) std::exchange(read, nullptr)();
  });
  const std::future<void> done = task.get_future();
  worker_->Post(std::move(task));
  while (done.wait_for(kPause) != std::future_status::ready) {
    if (worker_->BusyFor() > kPatience && !*begun) return;
  }
}

}  // namespace nicd
