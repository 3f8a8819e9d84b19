// The two questions of RDMA netlink that the model answers: which devices there are, and which
// netdev a port has.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tools/nicsim/kernel/device.h"

namespace nicsim {

// The whole answer, as one datagram.
Frame AnswerRdmaNetlink(std::span<const std::unique_ptr<Device>> devices, FrameView request);

}  // namespace nicsim
