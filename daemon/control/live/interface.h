// An open interface: a driver, and the worker thread on which that lives.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/control/access.h"
#include "daemon/control/live/locate.h"
#include "daemon/control/live/threads.h"

namespace nicd {

// What an interface knows of one of its senders.
struct SenderRecord {
  const Peer& peer;
  std::function<void()> evict;  // Asks the owner to destroy this.
  uint32_t poller = 0;
  std::shared_ptr<const SenderPage> page;  // Null until it sends.
};

class Interface {
 public:
  static constexpr size_t kMaxSenders = 256;

  // These two wait for the worker, so they are not for the control thread. Close comes after the
  // flows and senders have gone.
  static absl::StatusOr<std::shared_ptr<Interface>> Open(const Threads& threads, Device device);
  void Close();
  ~Interface() { Close(); }

  const Device& device() const { return device_; }  // As it was opened.
  EventLoop& worker() const { return *worker_; }

  // Lets a sender that reconnects know the same port again.
  uint64_t id() const { return id_; }

  // --- On the worker, but for Driver::CountReaders.

  Driver& driver() const { return *driver_; }
  void ReadInfo() { info_.Set(driver_->Describe()); }
  void ReadCounters() { counters_.Set(driver_->ReadCounters()); }

  // --- On any thread but the control thread.

  // Has the worker run `read`, and waits, unless the worker is in the middle of something slow.
  // What was read before must then do.
  void Refresh(EventLoop::Job read) const;

  // --- On any thread.

  InterfaceInfo info() const { return info_.Get(); }
  InterfaceCounters counters() const { return counters_.Get(); }

  // --- On the control thread.

  // Has the worker read the info, and then calls `done`, which is at once if that is under way.
  [[nodiscard]] EventLoop::Handle ReadInfoSoon(EventLoop& control, std::function<void()> done);

  std::map<uint64_t, SenderRecord*>& senders() { return senders_; }  // Each removes itself.

 private:
  Interface(Device device, Worker worker);

  const Device device_;
  const uint64_t id_;
  std::unique_ptr<Driver> driver_;
  Latest<InterfaceInfo> info_;
  Latest<InterfaceCounters> counters_;
  std::map<uint64_t, SenderRecord*> senders_;
  bool closed_ = false;
  std::atomic<bool> reads_soon_ = false;
  const Worker worker_;  // Last, since the jobs that it still has may use the rest.
};

}  // namespace nicd
