#include <sys/signalfd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/verbs/devices.h"
#include "daemon/control/attach/attach_server.h"
#include "daemon/control/metrics/metrics_server.h"
#include "daemon/control/rpc/rpc_server.h"
#include "daemon/late_listener.h"
#include "daemon/notify.h"
#include "daemon/process.h"
#include "daemon/setup.h"
#include "version.h"

namespace nicd {
namespace {

// gRPC aborts, or waits for ever, where it cannot have a thread, a descriptor or a mapping.
absl::Status CheckRoomToStart(const Setup& setup) {
  const uint64_t pollers = std::max<size_t>(setup.cores.size(), 1);
  const uint64_t servers = 1 + (setup.remote ? 1 : 0) + (setup.metrics_address.empty() ? 0 : 1);
  const Demand demand = {.threads = pollers + 6 + 3 * servers,
                         .descriptors = 3 * pollers + 14 + 4 * servers};
  NICD_ASSIGN_OR_RETURN(Headroom headroom, Headroom::Measure());
  NICD_RETURN_IF_ERROR(headroom.Take(demand, "starting").status());
  return ProbeThreads(demand.threads + Headroom::kSpareThreads);
}

// Serves until a signal, or a failure to start, and returns with the loop stopped.
absl::Status RunLoop(const Options& options, Setup& setup, EventLoop& loop, Api& api, int signals) {
  std::unique_ptr<RpcServer> remote_server;
  std::unique_ptr<MetricsServer> metrics_server;
  LateListener remote(loop, setup.remote ? setup.remote->address : "", [&] {
    NICD_ASSIGN_OR_RETURN(remote_server, RpcServer::StartRemote(*setup.remote, loop, api));
    return absl::OkStatus();
  });
  LateListener metrics(loop, setup.metrics_address, [&] {
    NICD_ASSIGN_OR_RETURN(metrics_server, MetricsServer::Start(setup.metrics_address, api.views()));
    return absl::OkStatus();
  });
  NICD_ASSIGN_OR_RETURN(const auto rpc_server, RpcServer::Create(loop, api));
  // Whoever finds one of these listening finds the flows restored.
  const auto open_to_callers = [&] {
    NICD_RETURN_IF_ERROR(rpc_server->Listen(options.run_dir, setup.admin_group));
    if (setup.remote) NICD_RETURN_IF_ERROR(remote.Start());
    return setup.metrics_address.empty() ? absl::OkStatus() : metrics.Start();
  };

  absl::Status outcome;
  bool stopping = false;
  bool ready = false;
  const auto stop = [&] {
    if (!std::exchange(stopping, true)) api.Stop([&] { loop.Stop(); });
  };
  const auto on_signal = [&] {
    signalfd_siginfo signal = {};
    if (read(signals, &signal, sizeof signal) != sizeof signal || stopping) return;
    if (signal.ssi_signo == SIGHUP) {
      if (ready) Notifier::Reloading();
      api.ReloadSoon([&] { ready && !stopping ? Notifier::Ready() : void(); });
      return;
    }
    log::Info("stopping");
    Notifier::Stopping();
    stop();
  };
  NICD_ASSIGN_OR_RETURN(const auto signal_watch, loop.Watch(signals, on_signal));
  Notifier notifier(loop, api.pollers());
  api.Start(std::move(setup.declared), [&](const absl::Status& restored) {
    if (stopping) return;
    outcome = restored.ok() ? open_to_callers() : restored;
    if (!outcome.ok()) return stop();
    ready = true;
    log::Info("nicd ", kVersion, " is ready in ", Quoted(options.run_dir));
    notifier.Started();
  });
  loop.Run();
  return outcome;
}

// Everything is released in the reverse of the order in which it is made here.
absl::Status Serve(const Options& options, Setup setup) {
  verbs::PrepareLibrary();
  AvoidCores(setup.cores);
  NICD_ASSIGN_OR_RETURN(const shm::Fd signals, TakeOverSignals());
  NICD_RETURN_IF_ERROR(CheckRoomToStart(setup));
  NICD_ASSIGN_OR_RETURN(PollerSet pollers, PollerSet::Create(setup.cores));
  NICD_RETURN_IF_ERROR(pollers.Start());
  NICD_ASSIGN_OR_RETURN(const shm::Fd run_lock, ClaimDirectory(options.run_dir, 0755, "--run-dir"));
  NICD_ASSIGN_OR_RETURN(const shm::Fd state_lock,
                        ClaimDirectory(options.state_dir, 0700, "--state-dir"));
  NICD_ASSIGN_OR_RETURN(StateStore store, StateStore::Open(options.state_dir));
  NICD_ASSIGN_OR_RETURN(const auto loop, EventLoop::Create());
  NICD_ASSIGN_OR_RETURN(const auto api,
                        Api::Create({*loop, pollers}, std::move(store), [&](Names& names) {
                          return ReadSetupAgain(options, setup.settings, names);
                        }));
  NICD_ASSIGN_OR_RETURN(const auto attach_server,
                        AttachServer::Create(options.run_dir, api->table(), api->memory_workers()));
  // The flows stop before their readers are let go.
  const absl::Cleanup close = [&] { api->Close(); };
  return RunLoop(options, setup, *loop, *api, signals.get());
}

absl::Status Run(const Options& options) try {
  RaiseLimits();
  ShareOneHeap();
  // Newer releases of gRPC would log every caller that hangs up.
  setenv("GRPC_VERBOSITY", "ERROR", /*overwrite=*/0);
  Names names;
  NICD_ASSIGN_OR_RETURN(Setup setup, ReadSetup(options, names));
  log::Configure(setup.log_level);
  for (const std::string& warning : setup.warnings) log::Warn(warning);
  if (options.check) {
    printf("%s is valid: %zu interface(s), %zu flow(s)\n", options.config.c_str(),
           setup.declared.interfaces.size(), setup.declared.flows.size());
    return absl::OkStatus();
  }
  return Serve(options, std::move(setup));
} catch (const std::bad_alloc&) {
  return OutOfMemory("starting");
}

}  // namespace
}  // namespace nicd

int main(int argc, char** argv) {
  const std::variant<nicd::Options, int> parsed = nicd::ParseOptions(argc, argv);
  const auto* options = std::get_if<nicd::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  const absl::Status status = nicd::Run(*options);
  if (!status.ok()) nicd::log::Error(status.message());
  return status.ok() ? 0 : 1;
}
