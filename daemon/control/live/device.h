// From what an administrator names to a device and its driver. Only this file knows each driver.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/verbs/devices.h"
#include "daemon/drivers/driver.h"
#include "daemon/util/headroom.h"
#include "proto/nicd.pb.h"

namespace nicd {

struct Device {
  enum class Kind { kMlx5, kXdp, kPcap };

  // Finds it, without opening it.
  static absl::StatusOr<Device> Locate(v1::InterfaceSpec spec);

  // The machine's one mlx5 Ethernet port, for a flow that names no interface.
  static absl::StatusOr<Device> TheOnlyPort();

  // For saving. A card can come up under another name; its place on the bus is what was meant.
  v1::InterfaceSpec StableSpec() const;

  // Whether an open driver of this device can become that of `next`, with its flows running.
  bool BecomesInPlace(const Device& next) const;

  // Of two flows that have one rule for a moment, a card may give a packet to either.
  bool KeepsOlderRule() const { return kind != Kind::kMlx5; }

  Demand DemandOfDriver() const;

  // What can be known of Open's outcome without disturbing anything.
  absl::Status Check() const;
  absl::StatusOr<std::unique_ptr<Driver>> Open(const DriverContext& context) const;

  Kind kind = Kind::kMlx5;
  v1::InterfaceSpec spec;  // With its defaults filled in.
  std::string identity;    // As in InterfaceInfo. Empty for a file, which can be played twice.
  std::string netdev;
  verbs::Port port;          // For mlx5.
  std::string lasting_name;  // For AF_XDP: the name or altname by which it finds the device again.
};

}  // namespace nicd
