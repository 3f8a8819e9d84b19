#include "tools/nicctl/capture/attach.h"

#include <iostream>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

constexpr std::chrono::milliseconds kWaitInterval(20);

// A reader that resumes also waits for the last one of its name to go.
bool MayPass(nicd_status status, const CaptureOptions& options) {
  return status == NICD_E_NO_DAEMON || status == NICD_E_UNKNOWN_FLOW || status == NICD_E_DOWN ||
         status == NICD_E_TIMEOUT || (status == NICD_E_LIMIT && options.resume);
}

}  // namespace

Reader Attach(const GlobalOptions& global, const CaptureOptions& options) {
  for (bool said = false;; std::this_thread::sleep_for(kWaitInterval)) {
    try {
      Reader reader(options.flow, {.run_dir = global.run_dir,
                                   .queue = options.queue,
                                   .quota_bytes = options.quota_bytes,
                                   .name = options.name,
                                   .resume = options.resume});
      if (!options.subscriptions.empty()) {
        reader.Subscribe(absl::StrJoin(options.subscriptions, ","));
      } else if ((reader.info().flags & NICD_ON_DEMAND) != 0) {
        std::cerr << Printable(
                         "warning: flow " + options.flow +
                         " is on demand, so nothing will come without --subscribe GROUP:PORT") +
                         "\n";
      }
      return reader;
    } catch (const Error& error) {
      if (!options.wait || !MayPass(error.code(), options)) throw;
      if (!std::exchange(said, true))
        std::cerr << Printable("waiting for " + options.flow + ": " + error.what()) + "\n";
    }
  }
}

absl::Status ToStatus(const Error& error) {
  return error.code() == NICD_E_ARGUMENT ? absl::InvalidArgumentError(error.what())
                                         : absl::UnavailableError(error.what());
}

}  // namespace nicd::ctl
