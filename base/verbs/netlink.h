// Questions to the kernel's RDMA netlink.
#pragma once

#include <cstdint>
#include <string>

namespace nicd::verbs {

// The network device behind a port; under a bond, one of its members. Empty if it has none in this
// network namespace.
std::string NetdevOfPort(const std::string& device, uint32_t number);

}  // namespace nicd::verbs
