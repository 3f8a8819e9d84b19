// A device that has been found, and the kind of driver that would open it. A new driver is a folder
// that defines a DriverKind, and a line in kinds.cc.
#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include "daemon/drivers/driver.h"
#include "daemon/util/headroom.h"

namespace nicd {

struct DriverKind;

struct Device {
  const DriverKind* kind = nullptr;
  v1::InterfaceSpec spec;  // With its defaults filled in.
  std::string identity;    // As in InterfaceInfo. Empty for a file, which can be played twice.
  std::string netdev;
  std::string default_name;
  // If set, it is saved in place of the spec's. A card can come up under another name, and its
  // place on the bus is what was meant.
  std::string stable_device;
  std::any location;  // For its driver to find it again.

  v1::InterfaceSpec StableSpec() const {
    v1::InterfaceSpec stable = spec;
    if (!stable_device.empty()) stable.set_device(stable_device);
    return stable;
  }
};

struct DriverKind {
  const char* name;  // For --driver. Null if the device's name alone chooses it.
  std::vector<std::string> rx_modes;

  // Finds the device without opening it. Nothing leaves it to the next kind.
  absl::StatusOr<std::optional<Device>> (*claim)(const v1::InterfaceSpec& spec);
  Demand (*demand)(const Device& device);
  // What can be known of the outcome of `open` without disturbing anything.
  absl::Status (*check)(const Device& device);
  absl::StatusOr<std::unique_ptr<Driver>> (*open)(const DriverContext& context,
                                                  const Device& device);
  // Whether an open driver of one device can become that of the other, with its flows running.
  bool (*becomes_in_place)(const Device& from, const Device& to);

  // Of two flows that have one rule for a moment, the older gets its packets.
  bool keeps_older_rule = true;
  bool identity_can_change = false;
};

}  // namespace nicd
