// The driver for any Ethernet device: an XDP program selects, and the software stage does the rest.
#pragma once

#include <memory>
#include <string>

#include "daemon/drivers/driver.h"
#include "daemon/util/headroom.h"

namespace nicd::xdp {

std::string IdentityOf(const std::string& netdev);
Demand DemandOf(const std::string& netdev);

// What can be known of OpenDriver's outcome without touching the device.
absl::Status CheckNetdev(const std::string& netdev, const std::string& rx_mode);

// `rx_mode` is auto, zero-copy, native or generic.
absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const std::string& netdev,
                                                   const std::string& rx_mode);

}  // namespace nicd::xdp
