#include "tools/nicctl/run/extcap.h"

#include <iostream>
#include <map>
#include <nicd/nicd.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "proto/match/parse.h"
#include "shm/attach.h"
#include "tools/nicctl/capture/capture.h"
#include "tools/nicctl/capture/filter.h"
#include "version.h"

namespace nicd::ctl {
namespace {

using Flags = std::map<std::string, std::string>;

// Later releases of Wireshark pass flags that we do not know, so none is an error.
Flags ParseFlags(int argc, const char* const* argv) {
  Flags flags;
  for (int i = 1; i < argc; ++i) {
    const std::pair<std::string, std::string> flag =
        absl::StrSplit(argv[i], absl::MaxSplits('=', 1));
    const bool value_follows =
        flag.first == argv[i] && i + 1 < argc && !std::string_view(argv[i + 1]).starts_with("--");
    flags[flag.first] = value_follows ? argv[++i] : flag.second;
  }
  return flags;
}

// With no daemon there are just no flows, since Wireshark asks at each start.
void ListInterfaces() try {
  std::cout << "extcap {version=" << kVersion << "}\n";
  for (const FlowInfo& flow : client::ListFlows()) {
    if (flow.has(NICD_FLOW_DMABUF)) continue;
    std::cout << "interface {value=nicd:" << flow.name << "}{display=nicd flow " << flow.name
              << " on " << flow.interface << (flow.has(NICD_FLOW_ON_DEMAND) ? ", on demand" : "")
              << "}\n";
  }
} catch (const Error&) {
}

absl::Status CaptureToFifo(Flags& flags) {
  CaptureOptions options = {
      .flow = std::string(absl::StripPrefix(flags["--extcap-interface"], "nicd:")),
      .file = flags["--fifo"],
      .filter = flags["--extcap-capture-filter"],
      .quiet = true};  // Wireshark shows all of standard error as a failure.
  if (!flags["--subscribe"].empty()) options.subscriptions = {flags["--subscribe"]};
  if (!flags["--queue"].empty()) {
    NICD_ASSIGN_OR_RETURN(options.queue, ParseNumber(absl::StripAsciiWhitespace(flags["--queue"]),
                                                     "queue", 0, shm::kMaxQueues - 1));
  }
  return Capture({.run_dir = shm::RunDir()}, options);
}

}  // namespace

bool IsExtcapCall(int argc, const char* const* argv) {
  return argc > 1 && (std::string_view(argv[1]).starts_with("--extcap-") ||
                      std::string_view(argv[1]) == "--capture");
}

absl::Status ServeExtcap(int argc, const char* const* argv) {
  Flags flags = ParseFlags(argc, argv);
  if (flags.contains("--capture")) return CaptureToFifo(flags);
  if (flags.contains("--extcap-interfaces")) {
    ListInterfaces();
  } else if (flags.contains("--extcap-dlts")) {
    std::cout << "dlt {number=1}{name=EN10MB}{display=Ethernet}\n";
  } else if (flags.contains("--extcap-config")) {
    std::cout
        << "arg {number=0}{call=--subscribe}{display=Subscribe}{type=string}"
           "{tooltip=For an on-demand flow: GROUP:PORT, with commas between several}\n"
           "arg {number=1}{call=--queue}{display=Queue}{type=string}{tooltip=Empty for all}\n";
  } else if (flags.contains("--extcap-capture-filter")) {
    // Any output marks the filter as wrong.
    std::cout << Filter::Compile(flags["--extcap-capture-filter"]).status().message();
  }
  return absl::OkStatus();
}

}  // namespace nicd::ctl
