// The driver for ConnectX ports, and in `verbs` mode for any device with raw packet QPs.
#pragma once

#include <memory>

#include "daemon/drivers/driver.h"
#include "daemon/verbs/devices.h"

namespace nicd::mlx5 {

// `rx_mode` is a mode's name, "auto" or empty.
absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const Host& host, const verbs::Port& port,
                                                   absl::string_view rx_mode);

}  // namespace nicd::mlx5
