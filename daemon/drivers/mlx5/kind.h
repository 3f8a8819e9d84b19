// Which devices are the mlx5 driver's.
#pragma once

#include "daemon/drivers/device.h"

namespace nicd::mlx5 {

extern const DriverKind kKind;

// The machine's one mlx5 Ethernet port.
absl::StatusOr<v1::InterfaceSpec> TheOnlyPort();

}  // namespace nicd::mlx5
