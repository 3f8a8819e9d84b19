// Every driver.
#pragma once

#include "daemon/drivers/device.h"

namespace nicd {

// Asks each kind in turn. The spec's name may still be empty.
absl::StatusOr<Device> ClaimDevice(const v1::InterfaceSpec& spec);

// The interface for a flow that names none, while none has been added.
absl::StatusOr<v1::InterfaceSpec> DefaultInterface();

// Both begin with auto.
std::vector<std::string> DriverNames();
std::vector<std::string> RxModeNames();

}  // namespace nicd
