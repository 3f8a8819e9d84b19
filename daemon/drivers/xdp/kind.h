// Which devices are the AF_XDP driver's.
#pragma once

#include "daemon/drivers/device.h"

namespace nicd::xdp {

extern const DriverKind kKind;

}  // namespace nicd::xdp
