// The flags and the configuration file together, checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/control/api.h"
#include "daemon/control/rpc/endpoint.h"
#include "daemon/options.h"
#include "daemon/util/log.h"

namespace nicd {

struct Setup {
  Settings settings;
  Declared declared;
  std::vector<std::string> warnings;
  log::Level log_level = log::Level::kInfo;
  std::vector<uint32_t> cores;
  std::optional<gid_t> admin_group;
  std::string metrics_address;
  std::optional<RemoteEndpoint> remote;
};

absl::StatusOr<Setup> ReadSetup(const Options& options, Names& names);

// For a reload of a daemon that was started with `running`.
absl::StatusOr<Reread> ReadSetupAgain(const Options& options, Settings running, Names& names);

}  // namespace nicd
