#include "tools/nicctl/capture/capture.h"

#include <iostream>

#include "tools/nicctl/capture/attach.h"
#include "tools/nicctl/capture/recorder.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/stop.h"

namespace nicd::ctl {

absl::Status Capture(const GlobalOptions& global, const CaptureOptions& options) try {
  if (options.resume && options.name.empty())
    return absl::InvalidArgumentError("--resume needs --name, which says whose place to take");
  if (absl::Status status = Output::Check(options); !status.ok()) return status;
  const absl::StatusOr<Filter> filter = Filter::Compile(options.filter);
  if (!filter.ok()) return filter.status();

  // Attaching comes first, so that a refusal leaves an existing file alone.
  std::optional<Reader> reader = Attach(global, options);
  absl::StatusOr<Output> output = Output::Open(options);
  if (!output.ok()) return output.status();
  CatchStopSignals(OnStop::kFinishOutput);
  Recorder recorder(*reader, *output, options.filter.empty() ? nullptr : &*filter, options);
  if (options.resume && !recorder.summary().resumed)
    std::cerr << "no earlier place for " + options.name + "; starting at the present\n";
  if (!options.quiet) std::cerr << "listening on " + Printable(options.flow) + "\n";

  absl::Status status = recorder.Run();
  // A pipe's reader, such as `tcpdump -c`, may leave once it has what it wants.
  if (absl::IsCancelled(status)) status = absl::OkStatus();
  // The next recorder need not wait for the program, unless it would append to the same file.
  if (output->rotates()) reader.reset();
  status.Update(output->WaitForProgram());
  if (options.quiet && recorder.summary().losses == CaptureSummary().losses) return status;
  std::ostream& out = global.json && options.file != "-" ? std::cout : std::cerr;
  out << (global.json ? recorder.summary().Json(options.flow) : recorder.summary().Text()) + "\n";
  return status;
} catch (const Error& error) {
  return ToStatus(error);
}

}  // namespace nicd::ctl
