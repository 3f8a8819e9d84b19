#include "tests/soak/rig.h"

#include <grpcpp/create_channel.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "proto/nicd.grpc.pb.h"
#include "tests/support/daemon.h"

namespace nicd::soak {

using Stub = v1::Control::Stub;

struct Rig::Parts {
  template <typename Request, typename Reply>
  std::optional<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                         Reply*),
                            const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + test::kPatience);
    Reply reply;
    const grpc::Status status = (*stub.*method)(&context, request, &reply);
    Require(
        status.error_code() != grpc::DEADLINE_EXCEEDED && status.error_code() != grpc::UNAVAILABLE,
        "a control call got no answer");
    Require(daemon->process().Running(), "the daemon died");
    return status.ok() ? std::optional(reply) : std::nullopt;
  }

  test::TempDir dir;
  std::optional<test::Daemon> daemon;
  std::unique_ptr<Stub> stub;
};

namespace {

void SetUdp(v1::Rule& rule, uint16_t first, uint16_t last) {
  rule.set_protocol("udp");
  rule.mutable_dst_ports()->set_first(first);
  rule.mutable_dst_ports()->set_last(last);
}

// Not the doorbell pages, which libmlx5 maps as senders need them and keeps for reuse.
uint64_t SharedBytes(pid_t pid) {
  std::istringstream maps(test::ReadFile("/proc/" + std::to_string(pid) + "/maps"));
  uint64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:nicd-") == std::string::npos) continue;
    size_t dash = 0;
    const uint64_t start = std::stoull(line, &dash, 16);
    bytes += std::stoull(line.substr(dash + 1), nullptr, 16) - start;
  }
  return bytes;
}

}  // namespace

Rig::Rig(const Setup& setup) : setup_(setup), parts_(std::make_unique<Parts>()) {
  Declare("");
  parts_->daemon.emplace(
      test::DaemonOptions{.model = has_card(), .flags = {"--config", parts_->dir / "nicd.toml"}});
  Connect();
}

Rig::~Rig() = default;

void Rig::Declare(const std::string& flows) const {
  std::ofstream(parts_->dir / "nicd.toml") << "[[interface]]\nname = '" << kInterface << "'\n"
                                           << wire_->Describe() << flows;
}

void Rig::Connect() {
  wire_->Connect(has_card() ? &card() : nullptr);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL,
                   1);  // Or it inherits the last one's backoff.
  parts_->stub = v1::Control::NewStub(grpc::CreateCustomChannel(
      "unix:" + run_dir() + "/control.sock", grpc::InsecureChannelCredentials(), arguments));
}

void Rig::KillAndRestart() {
  Require(!has_card() || card().Violations().empty(), "the daemon broke a rule of the card");
  parts_->daemon->Kill();
  wire_->Disconnect();
  parts_->daemon->Start();
  Connect();
}

void Rig::Stop() {
  parts_->stub.reset();
  parts_->daemon->Stop();
  Require(!testing::Test::HasFailure(), "the daemon did not stop cleanly");
}

pid_t Rig::pid() { return parts_->daemon->process().pid(); }
std::string Rig::run_dir() const { return parts_->daemon->run_dir(); }
nicsim::Simulator& Rig::card() { return parts_->daemon->model(); }

bool Rig::AddFlow(const std::string& name, uint16_t port, uint32_t queues, uint64_t buffer_bytes) {
  v1::AddFlowRequest request;
  v1::FlowSpec& spec = *request.mutable_spec();
  spec.set_name(name);
  spec.set_queues(queues);
  spec.set_compress(setup_.compress);
  spec.set_buffer_bytes(buffer_bytes);
  SetUdp(*spec.add_rules(), port, port);
  return parts_->Call(&Stub::AddFlow, request).has_value();
}

bool Rig::RemoveFlow(const std::string& name) {
  v1::RemoveFlowRequest request;
  request.set_name(name);
  return parts_->Call(&Stub::RemoveFlow, request).has_value();
}

std::optional<uint32_t> Rig::AddRule(const std::string& flow, uint16_t first, uint16_t last) {
  v1::AddRulesRequest request;
  request.set_flow(flow);
  SetUdp(*request.add_rules(), first, last);
  const auto reply = parts_->Call(&Stub::AddRules, request);
  return reply ? std::optional(reply->rules().at(0).id()) : std::nullopt;
}

bool Rig::RemoveRule(const std::string& flow, uint32_t id) {
  v1::RemoveRulesRequest request;
  request.set_flow(flow);
  request.add_ids(id);
  return parts_->Call(&Stub::RemoveRules, request).has_value();
}

bool Rig::SetMaxReaders(const std::string& flow, uint32_t readers) {
  v1::SetFlowRequest request;
  request.set_name(flow);
  request.set_max_readers(readers);
  return parts_->Call(&Stub::SetFlow, request).has_value();
}

bool Rig::SetBuffer(const std::string& flow, uint64_t bytes) {
  v1::SetFlowRequest request;
  request.set_name(flow);
  request.set_buffer_bytes(bytes);
  return parts_->Call(&Stub::SetFlow, request).has_value();
}

bool Rig::Reload(const std::string& flows) {
  Declare(flows);
  const std::optional<v1::Plan> plan = parts_->Call(&Stub::Reload, v1::ReloadRequest());
  return plan && std::ranges::all_of(plan->changes(), &std::string::empty, &v1::Change::error);
}

void Rig::HoldUpPoller(const std::function<void()>& meanwhile) {
  const pid_t thread = parts_->daemon->process().Thread("nicd-poller-0");
  test::Checked(ptrace(PTRACE_SEIZE, thread, nullptr, nullptr), "tracing the poller");
  test::Checked(ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr), "stopping the poller");
  test::Checked(waitpid(thread, nullptr, __WALL), "waiting for the poller");
  meanwhile();
  test::Checked(ptrace(PTRACE_DETACH, thread, nullptr, nullptr), "letting the poller go");
}

bool Rig::AnswersANewConnection() { return parts_->daemon->Nicctl({"list-flows"}).status == 0; }

std::string Rig::Holdings() {
  const auto stats = parts_->Call(&Stub::GetStats, v1::GetStatsRequest());
  if (!stats) throw std::runtime_error("the daemon gave no statistics");
  std::ostringstream text;
  text << Descriptors() << " descriptors, " << SharedBytes(pid()) << " shared bytes, "
       << stats->interfaces().at(0).senders_size() << " senders";
  for (const v1::FlowStats& flow : stats->flows()) {
    const v1::QueueStats& queue = flow.queues().at(0);
    text << ", " << flow.name() << " with " << queue.readers_size() << " readers and "
         << queue.unreserved_blocks() << " unreserved blocks";
  }
  if (!has_card()) return text.str();
  const nicsim::Stats card_stats = card().GetStats();
  text << ", " << card_stats.registered_bytes << " registered bytes, card objects";
  for (const uint64_t count : card_stats.objects) text << " " << count;
  return text.str();
}

int Rig::Descriptors() {
  const std::filesystem::directory_iterator open("/proc/" + std::to_string(pid()) + "/fd");
  return static_cast<int>(std::distance(begin(open), end(open)));
}

int64_t Rig::PrivateKib() { return std::stoll(test::ProcStatus(pid(), "RssAnon")); }

}  // namespace nicd::soak
