// nicd's command line, and how it combines with the configuration file.
#pragma once

#include <map>
#include <string>
#include <variant>

namespace nicd {

// Each has a flag and a key in the file; the flag wins. Empty means off, or the default.
struct Settings {
  std::string cores;
  std::string admin_group;
  std::string log_level;
  std::string metrics_listen;
  std::string remote_listen;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;

  bool operator==(const Settings&) const = default;
};

struct Options {
  std::string run_dir;
  std::string state_dir;
  std::string config;  // Empty for none.
  bool check = false;
  Settings flags;
};

// The options, or the status to exit with once help or an error has been printed.
std::variant<Options, int> ParseOptions(int argc, const char* const* argv);

Settings Combine(Settings flags, const std::map<std::string, std::string>& file);

}  // namespace nicd
