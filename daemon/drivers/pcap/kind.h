// Which devices are capture files.
#pragma once

#include "daemon/drivers/device.h"

namespace nicd::replay {

extern const DriverKind kKind;

}  // namespace nicd::replay
