#include "daemon/options.h"

#include <CLI/CLI.hpp>
#include <map>

#include "shm/attach.h"
#include "version.h"

namespace nicd {

std::variant<Options, int> ParseOptions(int argc, const char* const* argv) {
  const std::map<std::string, log::Level> levels = {{"debug", log::Level::kDebug},
                                                    {"info", log::Level::kInfo},
                                                    {"warning", log::Level::kWarning},
                                                    {"error", log::Level::kError}};
  Options options = {.run_dir = shm::RunDir()};
  std::string level = "info";

  CLI::App app("Owns network cards, and hands their packets to unprivileged processes.", "nicd");
  app.set_version_flag("--version", std::string("nicd ") + kVersion);
  app.add_option("--run-dir", options.run_dir,
                 "Where the sockets go (default: NICD_RUN_DIR, or /run/nicd)")
      ->type_name("DIR");
  app.add_option("--state-dir", options.state_dir, "Where the daemon's state goes")
      ->type_name("DIR");
  app.add_option("--cores", options.cores,
                 "Run a spinning poller on each of these cores, as in 2,4-7 (default: one poller "
                 "that sleeps when idle)")
      ->type_name("LIST");
  app.add_option("--admin-group", options.admin_group, "Let this group use control.sock")
      ->type_name("GROUP");
  app.add_option("--log-level", level, "The least that is logged (default: info)")
      ->transform(CLI::IsMember(levels, CLI::ignore_case));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.log_level = levels.at(level);
  return options;
}

}  // namespace nicd
