// What the command line asked for, as plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/match/options.h"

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

// Here and below, zero or empty leaves the choice to the daemon.
struct InterfaceOptions {
  std::string device, name, rx_mode, driver;
  std::vector<std::string> allow_send_users, allow_send_groups;
  uint32_t port = 0;
  bool no_relaxed_ordering = false;
  double speed = 0;
  bool loop = false;
  std::optional<uint32_t> wait_readers;
};

struct FlowOptions {
  MatchOptions match;
  std::string name, interface, hash;
  std::vector<std::string> allow_users, allow_groups;
  uint64_t buffer_bytes = 0;
  uint32_t stride_bytes = 0;
  uint32_t queues = 0;
  uint32_t readers = 0;
  uint32_t max_readers = 0;
  bool compress = false;
  bool delay_drop = false;
  bool end_padding = false;
  bool mirror = false;
  bool hash_addresses = false;
  bool hash_inner = false;
  bool promiscuous = false;
  bool on_demand = false;
  bool dmabuf = false;
  uint32_t split_bytes = 0;
};

// For set-flow and set-interface, what is absent stays as it is.
struct GrantOptions {
  std::vector<std::string> allow_users, revoke_users, allow_groups, revoke_groups;
};

struct SetInterfaceOptions {
  GrantOptions senders;
  std::string rx_mode, driver;
  std::optional<bool> relaxed_ordering;
};

struct SetFlowOptions {
  GrantOptions grant;
  std::string interface;
  uint64_t buffer_bytes = 0;
  uint32_t stride_bytes = 0;
  std::optional<uint32_t> queues, readers, max_readers;
};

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
