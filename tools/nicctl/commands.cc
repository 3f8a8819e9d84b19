#include "tools/nicctl/commands.h"

#include <net/if.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "capture/names.h"
#include "proto/match/parse.h"
#include "proto/match/rules.h"
#include "proto/nicd.pb.h"
#include "tools/nicctl/control.h"
#include "tools/nicctl/output/json.h"
#include "tools/nicctl/output/plan.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/output/views.h"
#include "tools/nicctl/readable_flows.h"

namespace nicd::ctl {
namespace {

template <typename Reply, typename View>
absl::Status Print(const GlobalOptions& global, const google::protobuf::Message& request,
                   Reply& reply, const View& view) {
  if (const auto text = FindInvalidUtf8(request)) {
    return absl::InvalidArgumentError(absl::StrCat("\"", *text, "\" is not valid UTF-8"));
  }
  absl::Status status = Call(global, request, reply);
  if (status.ok()) std::cout << (global.json ? ToJson(reply) + "\n" : view(reply));
  return status;
}

// A dry run is a call of its own, so that a daemon too old to know it cannot make the change.
absl::Status PrintPlan(const GlobalOptions& global, const google::protobuf::Message& request) {
  v1::DryRunRequest dry_run;
  for (int i = 0; i < v1::DryRunRequest::descriptor()->field_count(); ++i) {
    const auto* field = v1::DryRunRequest::descriptor()->field(i);
    if (global.dry_run && field->message_type() == request.GetDescriptor())
      v1::DryRunRequest::GetReflection()->MutableMessage(&dry_run, field)->CopyFrom(request);
  }
  v1::Plan plan;
  absl::Status status = Print(global, global.dry_run ? dry_run : request, plan, PlanView);
  const auto failed = std::ranges::count_if(
      plan.changes(), [](const v1::Change& change) { return !change.error().empty(); });
  if (failed == 0) return status;
  return absl::AbortedError(absl::StrCat(failed, failed == 1 ? " entry" : " entries",
                                         " cannot apply; whatever was running runs on as it was"));
}

// Prints the reply as JSON, or as the text that `view` makes of it.
template <typename Reply, typename View>
absl::Status CallAndPrint(const GlobalOptions& global, const google::protobuf::Message& request,
                          const View& view) {
  Reply reply;
  return global.dry_run ? PrintPlan(global, request) : Print(global, request, reply, view);
}

// The view of a reply that has no fields.
auto Say(const std::string& line) {
  return [text = Printable(line) + "\n"](const google::protobuf::Message&) { return text; };
}

template <typename Items, typename Field>
absl::Status Assign(const absl::StatusOr<Items>& items, Field* field) {
  if (items.ok()) field->Assign(items->begin(), items->end());
  return items.status();
}

absl::Status AssignRules(const MatchOptions& match,
                         google::protobuf::RepeatedPtrField<v1::Rule>* rules) {
  std::vector<std::string> warnings;
  absl::Status status = Assign(ExpandRules(match, warnings), rules);
  for (const std::string& warning : warnings)
    std::cerr << "nicctl: warning: " + Printable(warning) + "\n";
  return status;
}

// `send` is the part of the flags' names that set-interface has.
absl::Status AssignGrant(const GrantOptions& options, const std::string& send,
                         v1::GrantChange& change) {
  const auto assign = [&](const char* verb, const char* kind, const auto& names, auto* field) {
    return Assign(SplitList(absl::StrCat("--", verb, send, "-", kind), names), field);
  };
  absl::Status status = assign("allow", "user", options.allow_users, change.mutable_allow_users());
  status.Update(assign("revoke", "user", options.revoke_users, change.mutable_revoke_users()));
  status.Update(assign("allow", "group", options.allow_groups, change.mutable_allow_groups()));
  status.Update(assign("revoke", "group", options.revoke_groups, change.mutable_revoke_groups()));
  return status;
}

absl::Status PutAll(const GivenSettings& settings, google::protobuf::Message& message) {
  for (const auto& [setting, value] : settings) NICD_RETURN_IF_ERROR(setting->Put(value, message));
  return absl::OkStatus();
}

absl::Status NothingToSet(const char* command) {
  return absl::InvalidArgumentError(
      absl::StrCat("say what to change; see nicctl ", command, " --help"));
}

// nicd has another working directory than its caller, and none of the caller's descriptors.
absl::StatusOr<std::string> WithAbsolutePath(const std::string& device) {
  namespace fs = std::filesystem;
  std::optional<std::string> file = capture::FileOfDevice(device);
  if (!file || if_nametoindex(device.c_str()) != 0) return device;
  if (file->empty()) return absl::InvalidArgumentError("pcap: needs a file, as in pcap:feed.pcap");
  // The shell leaves a tilde alone after "pcap:".
  if (const char* home = getenv("HOME"); home != nullptr && file->starts_with("~/"))
    file->replace(0, 1, home);
  std::error_code error;
  if (file == "-") file = "/dev/stdin";
  if (file == "/dev/stdin" || file->starts_with("/dev/fd/") || file->starts_with("/proc/self/")) {
    file = fs::canonical(*file, error);
    if (!fs::is_regular_file(*file, error) && !fs::is_fifo(*file, error)) {
      return absl::InvalidArgumentError(
          "nicd opens the file itself, and cannot read nicctl's standard input or pipes; run "
          "mkfifo "
          "feed, add pcap:feed, and have the program write there");
    }
  }
  const std::string path = fs::absolute(*file, error);
  if (!error) return "pcap:" + path;
  return absl::FailedPreconditionError("cannot find the working directory: " + error.message());
}

}  // namespace

absl::Status AddInterface(const GlobalOptions& global, const std::string& named,
                          const GivenSettings& settings) {
  v1::AddInterfaceRequest request;
  v1::InterfaceSpec& spec = *request.mutable_spec();
  const absl::StatusOr<std::string> device = WithAbsolutePath(named);
  if (!device.ok()) return device.status();
  if (!global.remote.empty() && *device != named) {
    return absl::InvalidArgumentError("with --remote, pcap: needs an absolute path on nicd's host");
  }
  spec.set_device(*device);
  NICD_RETURN_IF_ERROR(PutAll(settings, spec));
  absl::Status status = CallAndPrint<v1::Interface>(global, request, AddedInterfaceView);
  if (std::error_code ignored; absl::IsNotFound(status) && *device == named &&
                               !device->starts_with("pcap:") &&
                               std::filesystem::exists(*device, ignored)) {
    return absl::NotFoundError(absl::StrCat(
        "no device ", *device, "; to play the file of that name, write pcap:", *device));
  }
  return status;
}

absl::Status SetInterface(const GlobalOptions& global, const std::string& name,
                          const GivenSettings& settings, const GrantOptions& grant) {
  v1::SetInterfaceRequest request;
  NICD_RETURN_IF_ERROR(AssignGrant(grant, "-send", *request.mutable_senders()));
  if (request.senders().ByteSizeLong() == 0) request.clear_senders();
  NICD_RETURN_IF_ERROR(PutAll(settings, request));
  if (request.ByteSizeLong() == 0) return NothingToSet("set-interface");
  request.set_name(name);
  return PrintPlan(global, request);
}

absl::Status RemoveInterface(const GlobalOptions& global, const std::string& name, bool force) {
  v1::RemoveInterfaceRequest request;
  request.set_name(name);
  request.set_force(force);
  return CallAndPrint<v1::RemoveInterfaceResponse>(global, request,
                                                   Say("removed interface " + name));
}

absl::Status ListInterfaces(const GlobalOptions& global) {
  return CallAndPrint<v1::ListInterfacesResponse>(global, v1::ListInterfacesRequest(),
                                                  InterfacesView);
}

absl::Status AddFlow(const GlobalOptions& global, const GivenSettings& settings,
                     const MatchOptions& match) {
  v1::AddFlowRequest request;
  v1::FlowSpec& spec = *request.mutable_spec();
  NICD_RETURN_IF_ERROR(AssignRules(match, spec.mutable_rules()));
  NICD_RETURN_IF_ERROR(PutAll(settings, spec));
  return CallAndPrint<v1::Flow>(global, request, AddedFlowView);
}

absl::Status SetFlow(const GlobalOptions& global, const std::string& name,
                     const GivenSettings& settings, const GrantOptions& grant) {
  v1::SetFlowRequest request;
  NICD_RETURN_IF_ERROR(AssignGrant(grant, "", *request.mutable_grant()));
  if (request.grant().ByteSizeLong() == 0) request.clear_grant();
  NICD_RETURN_IF_ERROR(PutAll(settings, request));
  if (request.ByteSizeLong() == 0) return NothingToSet("set-flow");
  request.set_name(name);
  return PrintPlan(global, request);
}

absl::Status RemoveFlow(const GlobalOptions& global, const std::string& name) {
  v1::RemoveFlowRequest request;
  request.set_name(name);
  return CallAndPrint<v1::RemoveFlowResponse>(global, request, Say("removed flow " + name));
}

absl::Status ListFlows(const GlobalOptions& global, const std::string& flow) {
  v1::ListFlowsRequest request;
  request.set_name(flow);
  absl::Status status = CallAndPrint<v1::ListFlowsResponse>(
      global, request, flow.empty() ? FlowsView : FlowDetailsView);
  if (!absl::IsPermissionDenied(status) || !global.remote.empty()) return status;
  NICD_ASSIGN_OR_RETURN(const v1::ListFlowsResponse list, ListReadableFlows(global.run_dir, flow));
  std::cout << (global.json ? ToJson(list) + "\n"
                            : ReadableFlowsView(list, /*with_rules=*/!flow.empty()));
  return absl::OkStatus();
}

absl::Status AddRules(const GlobalOptions& global, const std::string& flow,
                      const MatchOptions& match) {
  v1::AddRulesRequest request;
  request.set_flow(flow);
  if (auto status = AssignRules(match, request.mutable_rules()); !status.ok()) {
    return status;
  }
  return CallAndPrint<v1::AddRulesResponse>(global, request, AddedRulesView);
}

absl::Status RemoveRules(const GlobalOptions& global, const std::string& flow,
                         const std::vector<std::string>& ids) {
  v1::RemoveRulesRequest request;
  request.set_flow(flow);
  const auto items = SplitList("RULE", ids);
  if (!items.ok()) return items.status();
  for (const std::string& item : *items) {
    const auto id = ParseNumber(item, "rule id", 1, UINT32_MAX);
    if (!id.ok()) return id.status();
    request.add_ids(static_cast<uint32_t>(*id));
  }
  return CallAndPrint<v1::RemoveRulesResponse>(
      global, request,
      Say(absl::StrCat("removed ", items->size() == 1 ? "rule " : "rules ",
                       absl::StrJoin(request.ids(), ", "), " from flow ", flow)));
}

absl::Status Reload(const GlobalOptions& global) { return PrintPlan(global, v1::ReloadRequest()); }

absl::Status ShowStats(const GlobalOptions& global, const std::string& flow) {
  v1::GetStatsRequest request;
  request.set_flow(flow);
  return CallAndPrint<v1::Stats>(global, request, StatsView);
}

absl::Status WatchStats(const GlobalOptions& global, const std::string& flow,
                        const WatchOptions& options) {
  if (!IsUtf8(flow)) return absl::InvalidArgumentError("the flow's name is not valid UTF-8");
  v1::WatchStatsRequest request;
  request.set_flow(flow);
  request.set_interval_ms(options.interval_ms);
  v1::Stats stats;
  uint64_t printed = 0;
  const auto print = [&] {
    std::cout << (global.json ? ToJson(stats) : StatsView(stats)) << '\n';
    return std::cout.flush() && ++printed != options.count;
  };
  return Watch(global, request, stats, kPatience + std::chrono::seconds(options.interval_ms / 1000),
               print, [] { return true; });
}

}  // namespace nicd::ctl
