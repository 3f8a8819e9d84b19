#include <sys/signalfd.h>

#include <csignal>
#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "daemon/config/config.h"
#include "daemon/control/attach/attach_server.h"
#include "daemon/control/metrics/metrics_server.h"
#include "daemon/control/rpc/rpc_server.h"
#include "daemon/control/state/keeper.h"
#include "daemon/notify.h"
#include "daemon/options.h"
#include "daemon/process.h"
#include "daemon/util/log.h"
#include "daemon/util/text.h"
#include "daemon/verbs/devices.h"
#include "version.h"

namespace nicd {
namespace {

// The flags and the file together, checked.
struct Setup {
  Settings settings;
  Declared declared;
  log::Level log_level = log::Level::kInfo;
  std::vector<uint32_t> cores;
  std::optional<gid_t> admin_group;
  std::string metrics_address;
  std::optional<RemoteEndpoint> remote;
};

absl::StatusOr<Setup> ReadSetup(const Options& options) {
  Config config;
  if (!options.config.empty()) {
    NICD_ASSIGN_OR_RETURN(config, LoadConfig(options.config));
  }
  Setup setup = {Combine(options.flags, config.settings), std::move(config.declared)};
  const Settings& settings = setup.settings;
  if (!settings.log_level.empty()) {
    const std::optional<log::Level> level = log::ParseLevel(settings.log_level);
    if (!level) return Invalid("--log-level must be debug, info, warning or error");
    setup.log_level = *level;
  }
  if (!settings.cores.empty()) {
    NICD_ASSIGN_OR_RETURN(setup.cores, ParseCores(settings.cores));
  }
  if (!settings.admin_group.empty()) {
    NICD_ASSIGN_OR_RETURN(setup.admin_group, ResolveGroup(settings.admin_group));
  }
  if (!settings.metrics_listen.empty()) {
    NICD_ASSIGN_OR_RETURN(setup.metrics_address,
                          ParseListenAddress(settings.metrics_listen, "--metrics-listen"));
  }
  NICD_ASSIGN_OR_RETURN(setup.remote, LoadRemoteEndpoint(settings.remote_listen, settings.tls_cert,
                                                         settings.tls_key, settings.tls_client_ca));
  if (sockaddr_un address;
      !shm::SocketAddress(options.run_dir.c_str(), shm::kControlSocket, &address)) {
    return Invalid("the path ", Quoted(options.run_dir),
                   " is too long for a socket; choose a shorter --run-dir");
  }
  return setup;
}

void Reload(const Options& options, Settings running, Keeper& keeper) {
  const absl::StatusOr<Setup> setup = ReadSetup(options);
  if (!setup.ok()) {
    log::Error("not reloaded: ", setup.status().message());
    return;
  }
  Notifier::Reloading();
  log::Configure(setup->log_level);
  running.log_level = setup->settings.log_level;
  if (running != setup->settings)
    log::Warn("cores, admin_group and the listening addresses change only at a restart");
  keeper.Reload(setup->declared);
  log::Info("reloaded the configuration");
  Notifier::Ready();
}

// Everything is released in the reverse of the order in which it is made here.
absl::Status Serve(const Options& options, const Setup& setup) {
  verbs::PrepareLibrary();
  RaiseLimits();
  AvoidCores(setup.cores);
  NICD_ASSIGN_OR_RETURN(const shm::Fd signals, TakeOverSignals());
  NICD_ASSIGN_OR_RETURN(PollerSet pollers, PollerSet::Create(setup.cores));
  NICD_RETURN_IF_ERROR(pollers.Start());
  NICD_ASSIGN_OR_RETURN(const shm::Fd run_lock, ClaimDirectory(options.run_dir, 0755, "--run-dir"));
  NICD_ASSIGN_OR_RETURN(const shm::Fd state_lock,
                        ClaimDirectory(options.state_dir, 0700, "--state-dir"));
  NICD_ASSIGN_OR_RETURN(StateStore store, StateStore::Open(options.state_dir));

  NICD_ASSIGN_OR_RETURN(const auto loop, EventLoop::Create());
  Registry registry({*loop, pollers});
  Keeper keeper(*loop, registry, std::move(store));
  // Before the sockets open, or a returning reader would be told that its flow is gone.
  NICD_RETURN_IF_ERROR(keeper.Restore(setup.declared));

  const auto on_signal = [&] {
    signalfd_siginfo signal = {};
    if (read(signals.get(), &signal, sizeof signal) != sizeof signal) return;
    signal.ssi_signo == SIGHUP ? Reload(options, setup.settings, keeper) : loop->Stop();
  };
  NICD_ASSIGN_OR_RETURN(const auto signal_watch, loop->Watch(signals.get(), on_signal));
  NICD_ASSIGN_OR_RETURN(const auto attach_server,
                        AttachServer::Create(options.run_dir, *loop, registry));
  std::unique_ptr<RpcServer> rpc_server;
  std::unique_ptr<RpcServer> remote_server;
  std::unique_ptr<MetricsServer> metrics_server;
  // If one fails to start, the others may already have callers waiting for the loop.
  const absl::Cleanup release_callers = [&] {
    loop->Stop();
    loop->Run();
  };
  NICD_ASSIGN_OR_RETURN(rpc_server,
                        RpcServer::Start(options.run_dir, setup.admin_group, *loop, keeper));
  if (setup.remote) {
    NICD_ASSIGN_OR_RETURN(remote_server, RpcServer::StartRemote(*setup.remote, *loop, keeper));
  }
  if (!setup.metrics_address.empty()) {
    NICD_ASSIGN_OR_RETURN(metrics_server,
                          MetricsServer::Start(setup.metrics_address, *loop, keeper));
  }

  Notifier notifier(*loop, pollers);
  log::Info("nicd ", kVersion, " is ready in ", Quoted(options.run_dir));
  Notifier::Ready();
  loop->Run();
  log::Info("stopping");
  Notifier::Stopping();
  registry.Shutdown();
  return absl::OkStatus();
}

absl::Status Run(const Options& options) {
  NICD_ASSIGN_OR_RETURN(const Setup setup, ReadSetup(options));
  if (options.check) {
    printf("%s is valid: %zu interface(s), %zu flow(s)\n", options.config.c_str(),
           setup.declared.interfaces.size(), setup.declared.flows.size());
    return absl::OkStatus();
  }
  log::Configure(setup.log_level);
  return Serve(options, setup);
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
