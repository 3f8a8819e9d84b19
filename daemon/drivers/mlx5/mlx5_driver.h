// The driver for ConnectX ports, and in `verbs` mode for any device with raw packet QPs.
#pragma once

#include <memory>

#include "base/verbs/devices.h"
#include "daemon/drivers/driver.h"

namespace nicd::mlx5 {

struct DriverOptions {
  std::string rx_mode;  // A mode's name, "auto" or empty.
  bool relaxed_ordering = true;
};

std::string IdentityOf(const verbs::Port& port);

// Whether the port can be opened, and has the mode.
absl::Status CheckPort(const verbs::Port& port, const DriverOptions& options);

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const verbs::Port& port,
                                                   const DriverOptions& options);

}  // namespace nicd::mlx5
