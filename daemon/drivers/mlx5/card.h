// An open RDMA device: what it can do, and the receive mode and layout that follow from that.
#pragma once

#include <infiniband/mlx5dv.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/verbs/devices.h"
#include "daemon/drivers/driver.h"
#include "daemon/drivers/mlx5/placement.h"
#include "daemon/drivers/mlx5/ring/layout.h"

namespace nicd::mlx5 {

struct Capabilities {
  bool mlx5 = false;
  bool direct = false;  // Its CQEs are of version 1: we can read them, and they have room for tags.
  std::optional<mlx5dv_striding_rq_caps> striding;
  uint32_t mini_cqe_formats = 0;
  uint32_t rss_table_entries = 0;  // 0 without work queues and RSS.
  uint32_t max_wqes = 0;
  uint32_t max_segments = 0;
  uint32_t max_cqes = 0;
  uint32_t cache_line_bytes = 64;  // The host's. The card takes no shorter stride.
  bool clock = false;
  bool multi_packet_send = false;
  bool tunnels = false;  // It can hash on what is inside VXLAN and GRE.
  bool delay_drop = false;
  bool end_padding = false;
};

struct Card {
  static absl::StatusOr<std::unique_ptr<Card>> Open(const verbs::Port& port);

  ibv_context* context() const { return handle.get(); }
  std::optional<bool> LinkIsUp() const;  // Nothing if the device does not answer.

  // A protection domain whose QPs share a doorbell register that no other poller has. It is the
  // plain one if the card has no register left.
  ibv_pd* DomainOfPoller(uint32_t poller);

  verbs::Port port;
  verbs::Context handle;
  verbs::Pd pd;
  Capabilities caps;
  Placement placement;
  absl::flat_hash_map<Pattern, uint16_t> priorities;       // A bit for each that has the pattern.
  std::map<uint32_t, verbs::ThreadDomain> thread_domains;  // By poller.
};

const char* Name(RxMode mode);

struct ModeChoice {
  RxMode mode = RxMode::kStriding;
  std::string reason;
};

// `asked` is a mode's name, "auto" or empty.
absl::StatusOr<ModeChoice> ChooseMode(const Capabilities& caps, absl::string_view asked);

// `longest_frame` sizes the scatter lists of the modes that do not stride.
absl::StatusOr<Layout> ChooseLayout(const Capabilities& caps, RxMode mode,
                                    const FlowOptions& options, uint32_t longest_frame);

// The mini-CQE format to ask for, or 0 if the card cannot compress in this mode.
uint8_t ChooseCompression(const Capabilities& caps, RxMode mode);

// Of enum ibv_wq_flags: those that `options` ask for and the card has.
uint32_t ChooseWqFlags(const Capabilities& caps, const FlowOptions& options);

}  // namespace nicd::mlx5
