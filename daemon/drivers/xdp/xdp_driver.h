// The driver for any Ethernet device: an XDP program selects, and the software stage does the rest.
#pragma once

#include <memory>
#include <string>

#include "daemon/drivers/driver.h"

namespace nicd::xdp {

bool IsNetdev(const std::string& name);

// `rx_mode` is empty, auto, zero-copy, native or generic.
absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const Host& host, const std::string& netdev,
                                                   const std::string& rx_mode);

}  // namespace nicd::xdp
