// The one way in which anything changes: the start, a reload, every call and every retry make an
// edit, and Reconcile applies it. It runs on the setup worker, one at a time, and may take its
// time.
#pragma once

#include <atomic>

#include "daemon/control/state/store.h"
#include "daemon/control/table/merge.h"
#include "daemon/control/table/table.h"

namespace nicd {

class Reconciler {
 public:
  enum class Occasion {
    kCall,  // All of the edit applies, or none. Otherwise each entry has its own outcome.
    kReload,
    kStart,
    kRetry,
  };

  Reconciler(const Threads& threads, EventLoop& setup, Table& table, StateStore store)
      : threads_(threads), setup_(setup), table_(table), store_(std::move(store)) {}

  // Brings up what was saved and what the file has. Fails only for state from a newer release.
  absl::Status Start(Declared file);

  v1::Plan Reload(Declared file, Names& names, bool dry_run);

  // What is down, and may have been mended by the call, is tried before this returns.
  absl::StatusOr<v1::Plan> Call(const Edit& edit, Names& names, bool dry_run);

  // From any thread: ends what is under way at its next step, and fails all that follows.
  void Cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

  // Ends the retries. Close may then be called on the control thread.
  void Rest() { retry_ = {}; }

  // Stops every flow and lets its readers go without END, so that they wait for the next daemon.
  void Close();

 private:
  class Pass;

  absl::StatusOr<v1::Plan> Reconcile(const Edit& edit, Occasion occasion, Names& names,
                                     bool dry_run);
  v1::Plan ApplyFile(const Declared& file, Occasion occasion, Names& names, bool dry_run);
  void ScheduleRetry(Nanos delay);

  const Threads& threads_;
  EventLoop& setup_;
  Table& table_;
  StateStore store_;
  Declared file_;
  FileMemory memory_;
  std::atomic<bool> cancelled_ = false;
  EventLoop::Handle retry_;
};

}  // namespace nicd
