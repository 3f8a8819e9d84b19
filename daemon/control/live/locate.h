// From what an administrator names to a device, with its interface's name.
#pragma once

#include "daemon/drivers/device.h"

namespace nicd {

absl::StatusOr<Device> LocateDevice(const v1::InterfaceSpec& spec);

// For a flow that names no interface.
absl::StatusOr<Device> LocateDefaultDevice();

}  // namespace nicd
