#include "tools/nicctl/doctor/doctor.h"

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/nicctl/doctor/gather.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

const char* Name(Verdict verdict) {
  return std::array{"ok", "warning", "failure"}.at(static_cast<size_t>(verdict));
}

std::string Json(const Facts& facts, const std::vector<Finding>& findings, bool passed) {
  const auto append = [](std::string* out, const Finding& finding) {
    absl::StrAppendFormat(out,
                          R"({"check":"%s","device":%s,"verdict":"%s","detail":%s,"remedy":%s})",
                          finding.check, JsonString(finding.device), Name(finding.verdict),
                          JsonString(finding.detail), JsonString(finding.remedy));
  };
  return absl::StrFormat(R"({"daemon_pid":%s,"passed":%s,"checks":[%s]})"
                         "\n",
                         facts.daemon_pid ? absl::StrCat(*facts.daemon_pid) : "null",
                         passed ? "true" : "false", absl::StrJoin(findings, ",", append));
}

std::string Text(const Facts& facts, const std::vector<Finding>& findings) {
  std::string out =
      facts.daemon_pid
          ? absl::StrCat("Checking the running nicd, process ", *facts.daemon_pid, ".\n\n")
          : "No nicd is in sight: checking one that you would start from here.\n\n";
  for (const Finding& finding : findings) {
    const std::string subject = finding.device.empty() ? "" : finding.device + ": ";
    absl::StrAppendFormat(&out, "%-8s %-15s %s\n", Name(finding.verdict), finding.check,
                          Printable(subject + finding.detail));
    if (!finding.remedy.empty())
      absl::StrAppendFormat(&out, "%25s%s\n", "remedy: ", Printable(finding.remedy));
  }
  return out;
}

}  // namespace

absl::Status Doctor(const GlobalOptions& global, const std::string& device) {
  const Facts facts = Gather(global, device);
  const std::vector<Finding> findings = Examine(facts);
  const auto failures = std::ranges::count(findings, Verdict::kFailure, &Finding::verdict);
  std::cout << (global.json ? Json(facts, findings, failures == 0) : Text(facts, findings));
  if (failures == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(failures, failures == 1 ? " failure" : " failures", " would stop nicd"));
}

}  // namespace nicd::ctl
