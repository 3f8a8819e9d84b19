#include <sys/signalfd.h>

#include <csignal>

#include "daemon/control/attach/attach_server.h"
#include "daemon/control/registry.h"
#include "daemon/control/rpc/rpc_server.h"
#include "daemon/options.h"
#include "daemon/process.h"
#include "daemon/util/text.h"
#include "daemon/verbs/devices.h"
#include "version.h"

namespace nicd {
namespace {

void OnSignal(int signals, EventLoop& loop) {
  signalfd_siginfo signal = {};
  if (read(signals, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGHUP) return;
  log::Info("stopping");
  loop.Stop();
}

// Everything is released in the reverse of the order in which it is made here.
absl::Status Serve(const Options& options) {
  std::vector<uint32_t> cores;
  if (!options.cores.empty()) {
    NICD_ASSIGN_OR_RETURN(cores, ParseCores(options.cores));
  }
  std::optional<gid_t> admin_group;
  if (!options.admin_group.empty()) {
    NICD_ASSIGN_OR_RETURN(admin_group, ResolveGroup(options.admin_group));
  }
  if (sockaddr_un address;
      !shm::SocketAddress(options.run_dir.c_str(), shm::kControlSocket, &address)) {
    return Invalid("the path ", Quoted(options.run_dir),
                   " is too long for a socket; choose a shorter --run-dir");
  }

  verbs::PrepareLibrary();
  RaiseLimits();
  AvoidCores(cores);
  NICD_ASSIGN_OR_RETURN(const shm::Fd signals, TakeOverSignals());
  NICD_ASSIGN_OR_RETURN(PollerSet pollers, PollerSet::Create(cores));
  NICD_RETURN_IF_ERROR(pollers.Start());
  NICD_ASSIGN_OR_RETURN(const shm::Fd run_lock, ClaimDirectory(options.run_dir, 0755, "--run-dir"));

  NICD_ASSIGN_OR_RETURN(const auto loop, EventLoop::Create());
  NICD_ASSIGN_OR_RETURN(const auto signal_watch,
                        loop->Watch(signals.get(), [&] { OnSignal(signals.get(), *loop); }));
  Registry registry({*loop, pollers});
  NICD_ASSIGN_OR_RETURN(const auto attach_server,
                        AttachServer::Create(options.run_dir, *loop, registry));
  NICD_ASSIGN_OR_RETURN(const auto rpc_server,
                        RpcServer::Start(options.run_dir, admin_group, *loop, registry));

  log::Info("nicd ", kVersion, " is ready in ", Quoted(options.run_dir));
  loop->Run();
  registry.Shutdown();
  return absl::OkStatus();
}

}  // namespace
}  // namespace nicd

int main(int argc, char** argv) {
  const std::variant<nicd::Options, int> parsed = nicd::ParseOptions(argc, argv);
  const auto* options = std::get_if<nicd::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  nicd::log::Configure(options->log_level);
  const absl::Status status = nicd::Serve(*options);
  if (!status.ok()) nicd::log::Error(status.message());
  return status.ok() ? 0 : 1;
}
