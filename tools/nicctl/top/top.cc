#include "tools/nicctl/top/top.h"

#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "proto/nicd.pb.h"
#include "tools/nicctl/control.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/stop.h"
#include "tools/nicctl/top/screen.h"

namespace nicd::ctl {
namespace {

constexpr std::chrono::seconds kSilence(10);  // After this, the last frame would mislead.
constexpr int kPausesPerRetry = 5;

class Viewer {
 public:
  Viewer(const GlobalOptions& global, const WatchOptions& options)
      : global_(global), options_(options) {
    if (options.count == 0 && Screen::Available()) screen_.emplace().Show(Title("measuring"), {});
  }

  absl::Status Run(const v1::WatchStatsRequest& request) {
    while (Continues()) {
      absl::Status status = WatchOneRun(request);
      // A failure before the first answer is a mistake in the command, not a restart.
      if (status.ok() || !answered_) return status;
      Report(status);
      for (int i = 0; i < kPausesPerRetry && Continues(); ++i)
        std::this_thread::sleep_for(kStopLatency);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WatchOneRun(const v1::WatchStatsRequest& request) {
    std::optional<v1::Stats> before;
    v1::Stats now;
    const auto on_reply = [&] {
      answered_ = true;
      waiting_ = false;
      if (before) Show(RateTables(*before, now));
      before = now;
      return Continues();
    };
    return Watch(global_, request, now,
                 kSilence + std::chrono::seconds(options_.interval_ms / 1000), on_reply,
                 [this] { return Continues(); });
  }

  bool Continues() {
    const bool complete = options_.count != 0 && frames_ == options_.count;
    return !complete && !StopRequested() && std::cout.good() && (!screen_ || screen_->Poll());
  }

  std::string Title(const std::string& state) const {
    return absl::StrFormat("%s  nicd at %s  %s%s",
                           absl::FormatTime("%H:%M:%S", absl::Now(), absl::LocalTimeZone()),
                           Printable(global_.remote.empty() ? global_.run_dir : global_.remote),
                           state, screen_ ? "  (q quits)" : "");
  }

  void Show(std::vector<Lines> tables) {
    ++frames_;
    const std::string title = Title(absl::StrFormat("every %g s", options_.interval_ms / 1000.0));
    if (screen_) return screen_->Show(title, std::move(tables));
    for (const std::string& line : Fit(title, tables, SIZE_MAX, SIZE_MAX))
      std::cout << line << '\n';
    std::cout << '\n' << std::flush;
  }

  void Report(const absl::Status& status) {
    const std::string cause = Printable(std::string(status.message()));
    if (screen_) {
      screen_->Show(Title("waiting"), {{cause}});
    } else if (!std::exchange(waiting_, true)) {
      std::cerr << "nicctl: " + cause + "; waiting\n";
    }
  }

  const GlobalOptions& global_;
  const WatchOptions& options_;
  std::optional<Screen> screen_;
  uint64_t frames_ = 0;
  bool answered_ = false;
  bool waiting_ = false;
};

}  // namespace

absl::Status Top(const GlobalOptions& global, const std::string& flow,
                 const WatchOptions& options) {
  if (global.json) return absl::InvalidArgumentError("top has no JSON: use stats --watch --json");
  if (!IsUtf8(flow)) return absl::InvalidArgumentError("the flow's name is not valid UTF-8");
  v1::WatchStatsRequest request;
  request.set_flow(flow);
  request.set_interval_ms(options.interval_ms);
  CatchStopSignals(OnStop::kInterrupt);
  return Viewer(global, options).Run(request);
}

}  // namespace nicd::ctl
