// The ioctls on a port's netdev that the model answers.
#pragma once

#include <net/if.h>

#include "tools/nicsim/kernel/device.h"

namespace nicsim {

// Returns false to leave the request to the real netdev of that name, if there is one.
bool AnswerNetdevIoctl(Device& device, unsigned long request, ifreq& argument);

}  // namespace nicsim
