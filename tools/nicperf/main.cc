#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/limits.h"
#include "base/verbs/devices.h"
#include "tools/nicperf/plan.h"
#include "tools/nicperf/report.h"

namespace nicperf {
namespace {

// Prints rows as they come, with a line of progress on a terminal.
class Output {
 public:
  explicit Output(bool json) : json_(json) {}

  void Progress(uint64_t operations, nicd::Nanos elapsed) {
    const nicd::Nanos tenths = elapsed / (100 * nicd::kMillisecond);
    if (!terminal_ || tenths == std::exchange(tenths_, tenths)) return;
    absl::FPrintF(stderr, "\r\033[K%.1f s: %d operations", static_cast<double>(tenths) / 10,
                  operations);
  }

  void Add(const Result& result) {
    ClearProgress();
    if (!json_)
      absl::PrintF("%s%s", results.empty() ? TableHeader(result.test) : "", TableRow(result));
    fflush(stdout);
    results.push_back(result);
  }

  void ClearProgress() {
    if (std::exchange(tenths_, 0) != 0) absl::FPrintF(stderr, "\r\033[K");
  }

  std::vector<Result> results;

 private:
  const bool json_;
  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  nicd::Nanos tenths_ = 0;
};

absl::Status RunClient(const Options& options, Session& session, Output& output,
                       const Progress& progress) {
  const bool has_thread_domains = options.sweep && session.HasThreadDomains();
  if (options.sweep && !has_thread_domains)
    absl::FPrintF(
        stderr, "nicperf: this device has no thread domains, so the sweep leaves out --doorbell\n");
  if (const uint32_t most = std::ranges::max(options.threads); most > PhysicalCores()) {
    absl::FPrintF(stderr,
                  "nicperf: warning: %d threads outnumber the %d physical cores, so the CPU may be "
                  "the limit\n",
                  most, PhysicalCores());
  }
  NICD_ASSIGN_OR_RETURN(const std::vector<Test> tests, PlanTests(options, has_thread_domains));
  for (const Test& test : tests) {
    NICD_ASSIGN_OR_RETURN(const Result result, session.Run(test, progress));
    output.Add(result);
  }
  if (options.sweep && !options.json) absl::PrintF("%s", DrawSweep(output.results));
  return session.Finish();
}

// Starts a server on `thread`, which tells the client of its failures, and returns the way to it.
absl::StatusOr<Channel> ServeSelf(const LocalOptions& local, std::jthread& thread) {
  std::array<int, 2> pair = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0)
    return nicd::SystemError("socketpair");
  nicd::shm::Fd near(pair[0]);
  thread = std::jthread([&local, far = nicd::shm::Fd(pair[1])]() mutable {
    absl::StatusOr<Channel> channel = Channel::Over(std::move(far));
    absl::StatusOr<std::vector<Nic>> nics = Nic::OpenAll(local);
    if (!channel.ok() || !nics.ok()) return;
    absl::StatusOr<Session> session =
        Session::Start(Session::Side::kServer, local, *std::move(nics), *std::move(channel));
    if (session.ok()) session->Serve([](const Result&) {}, nullptr).IgnoreError();
  });
  return Channel::Over(std::move(near));
}

absl::Status Run(const Options& options, Output& output) {
  NICD_RETURN_IF_ERROR(Check(options.local));
  NICD_RETURN_IF_ERROR(PlanTests(options, true).status());
  verbs::PrepareLibrary();
  nicd::RaiseLimits();
  NICD_ASSIGN_OR_RETURN(std::vector<Nic> nics, Nic::OpenAll(options.local));

  std::jthread own_server;
  const bool is_server = options.server.empty() && !options.self;
  if (is_server) absl::FPrintF(stderr, "nicperf: waiting for a client on port %d\n", options.port);
  NICD_ASSIGN_OR_RETURN(Channel channel, options.self ? ServeSelf(options.local, own_server)
                                         : is_server
                                             ? Channel::Accept(options.bind, options.port)
                                             : Channel::Connect(options.server, options.port));
  NICD_ASSIGN_OR_RETURN(Session session,
                        Session::Start(is_server ? Session::Side::kServer : Session::Side::kClient,
                                       options.local, std::move(nics), std::move(channel)));
  for (const Nic& nic : session.nics()) {
    absl::FPrintF(stderr, "nicperf: %s port %d, GID index %d, MTU %d\n", nic.context->device->name,
                  nic.port, nic.gid_index, 128 << nic.mtu);
  }
  const Progress progress = [&](uint64_t operations, nicd::Nanos elapsed) {
    output.Progress(operations, elapsed);
  };
  NICD_RETURN_IF_ERROR(
      is_server ? session.Serve([&](const Result& result) { output.Add(result); }, progress)
                : RunClient(options, session, output, progress));
  if (options.json) absl::PrintF("%s", Json(output.results, session.nics()));
  return absl::OkStatus();
}

}  // namespace
}  // namespace nicperf

int main(int argc, char** argv) {
  const std::variant<nicperf::Options, int> parsed = nicperf::ParseFlags(argc, argv);
  const auto* options = std::get_if<nicperf::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  nicperf::Output output(options->json);
  const absl::Status status = nicperf::Run(*options, output);
  output.ClearProgress();
  if (!status.ok()) absl::FPrintF(stderr, "nicperf: %s\n", status.message());
  return status.ok() ? 0 : absl::IsInvalidArgument(status) ? 2 : 1;
}
