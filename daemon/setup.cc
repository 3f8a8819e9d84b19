#include "daemon/setup.h"

#include "base/text.h"
#include "daemon/config/config.h"
#include "shm/attach.h"

namespace nicd {

absl::StatusOr<Setup> ReadSetup(const Options& options, Names& names) {
  Config config;
  if (!options.config.empty()) {
    NICD_ASSIGN_OR_RETURN(config, LoadConfig(options.config, names));
  }
  Setup setup = {Combine(options.flags, config.settings), std::move(config.declared),
                 std::move(config.warnings)};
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
    NICD_ASSIGN_OR_RETURN(setup.admin_group, names.Group(settings.admin_group));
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

absl::StatusOr<Reread> ReadSetupAgain(const Options& options, Settings running, Names& names) {
  if (options.config.empty())
    return Refused("nicd was started with no configuration file; restart it with --config");
  NICD_ASSIGN_OR_RETURN(Setup setup, ReadSetup(options, names));
  Reread reread = {.declared = std::move(setup.declared),
                   .apply_settings = [level = setup.log_level] { log::Configure(level); }};
  reread.notes = std::move(setup.warnings);
  running.log_level = setup.settings.log_level;
  if (running != setup.settings)
    reread.notes.emplace_back(
        "cores, admin_group and the listening addresses change only at a restart");
  return reread;
}

}  // namespace nicd
