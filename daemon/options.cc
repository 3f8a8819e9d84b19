#include "daemon/options.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "base/usage.h"
#include "shm/attach.h"
#include "version.h"

namespace nicd {
namespace {

constexpr char kDefaultConfig[] = "/etc/nicd/nicd.toml";

struct Setting {
  const char* key;
  std::string Settings::*field;
  const char* type;
  const char* help;
};
constexpr std::array kSettings = {
    Setting{"cores", &Settings::cores, "LIST",
            "Run a spinning poller on each of these cores, as in 2,4-7 (default: one poller that "
            "sleeps when idle)"},
    Setting{"admin_group", &Settings::admin_group, "GROUP", "Let this group use control.sock"},
    Setting{"log_level", &Settings::log_level, "LEVEL",
            "debug, info (the default), warning or error"},
    Setting{"metrics_listen", &Settings::metrics_listen, "ADDRESS:PORT",
            "Serve Prometheus metrics there (default: off)"},
    Setting{"remote_listen", &Settings::remote_listen, "ADDRESS:PORT",
            "Also serve the control API there, with mutual TLS (default: off)"},
    Setting{"tls_cert", &Settings::tls_cert, "FILE",
            "The daemon's certificate chain, for --remote-listen"},
    Setting{"tls_key", &Settings::tls_key, "FILE", "Its private key"},
    Setting{"tls_client_ca", &Settings::tls_client_ca, "FILE",
            "Whoever has a certificate from this authority is an administrator"},
};

}  // namespace

std::variant<Options, int> ParseOptions(int argc, const char* const* argv) {
  Options options = {.run_dir = shm::RunDir()};
  CLI::App app("Owns network cards, and hands their packets to unprivileged processes.", "nicd");
  app.failure_message(UsageMessage);
  app.set_version_flag("--version", std::string("nicd ") + kVersion);
  app.add_option("--config", options.config,
                 "Default: /etc/nicd/nicd.toml if it exists, unless the run directory is another")
      ->type_name("FILE");
  app.add_flag("--check", options.check, "Check the configuration file, and exit");
  app.add_option("--run-dir", options.run_dir,
                 "Where the sockets go (default: NICD_RUN_DIR, or /run/nicd)")
      ->type_name("DIR");
  app.add_option("--state-dir", options.state_dir,
                 "Where interfaces and flows are saved (default: /var/lib/nicd, or with another "
                 "run directory, state/ in that)")
      ->type_name("DIR");
  for (const Setting& setting : kSettings) {
    std::string flag = std::string("--") + setting.key;
    std::ranges::replace(flag, '_', '-');
    app.add_option(flag, options.flags.*setting.field, setting.help)->type_name(setting.type);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // A daemon in a directory of its own must not take over the machine's interfaces and flows.
  const bool machines_own = options.run_dir == shm::kDefaultRunDir;
  if (options.state_dir.empty())
    options.state_dir = machines_own ? "/var/lib/nicd" : options.run_dir + "/state";
  if (options.config.empty() &&
      (options.check || (machines_own && access(kDefaultConfig, F_OK) == 0)))
    options.config = kDefaultConfig;
  return options;
}

Settings Combine(Settings flags, const std::map<std::string, std::string>& file) {
  for (const Setting& setting : kSettings) {
    std::string& value = flags.*setting.field;
    if (const auto given = file.find(setting.key); value.empty() && given != file.end())
      value = given->second;
  }
  return flags;
}

}  // namespace nicd
