// What the command line asked for, as plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/match/options.h"
#include "proto/settings.h"

namespace nicd::ctl {

struct GlobalOptions {
  std::string run_dir;
  bool json = false;
  bool dry_run = false;
  std::string remote;  // HOST:PORT. Empty: control.sock in the run directory.
  std::string tls_ca, tls_cert, tls_key;
};

struct WatchOptions {
  uint32_t interval_ms = 1000;
  uint64_t count = 0;  // 0: no limit.
};

// In the order in which they were given. The daemon chooses the rest.
using GivenSettings = std::vector<std::pair<const Setting*, Setting::Value>>;

// For set-flow and set-interface, what is absent stays as it is.
struct GrantOptions {
  std::vector<std::string> allow_users, revoke_users, allow_groups, revoke_groups;
};

// Here and below, zero or empty is the default.
struct CaptureOptions {
  std::string flow;
  std::string file;    // "-" is standard output.
  uint64_t count = 0;  // 0: no limit.
  std::optional<uint32_t> queue;
  uint32_t snap_length = 0;  // Here and below, 0 is no limit.
  uint64_t rotate_bytes = 0;
  uint32_t rotate_seconds = 0;
  uint32_t keep_files = 0;
  double duration_seconds = 0;
  uint64_t quota_bytes = 0;
  std::string name, filter;
  std::vector<std::string> subscriptions;
  bool quiet = false;  // It says only what went wrong.
  bool resume = false;
  bool wait = false;
  std::string on_close;  // A program.
  std::vector<std::string> on_close_arguments;
};

// For assemble and arbitrate.
struct StreamOptions {
  std::vector<std::string> flows;
  CaptureOptions capture;  // Its subscriptions are one for each flow.
  std::string protocol;
  double timeout_seconds = 0;
  uint64_t hold_bytes = 0;
  uint32_t parts = 0;
  uint64_t step = 0;
  std::optional<uint64_t> session;
  bool require_checksum = false;
};

struct RunOptions {
  std::vector<std::string> command;
  bool verbose = false;
};

struct SendOptions {
  std::string interface;
  std::string file;     // "-" is standard input.
  std::string dst_mac;  // For unicast frames. Empty: as recorded.
  uint64_t rate = 0;    // Frames a second. At most one of these three is set.
  double bitrate = 0;
  double speed = 0;
  bool line_rate = false;  // The bit rate includes each frame's preamble, FCS and gap.
  uint64_t burst_bytes = 0;
  uint64_t passes = 1;  // 0: until a signal.
  uint32_t timeout_seconds = 10;
};

struct LoopbackOptions {
  std::string tx, rx;
  std::optional<uint32_t> gpu;
  uint32_t size = 1024;
  uint64_t count = 1000;
  uint32_t timeout_seconds = 5;
};

}  // namespace nicd::ctl
