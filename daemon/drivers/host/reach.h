// Whether rules take from the kernel what the host needs in order to be reached.
#pragma once

#include <span>

#include "daemon/drivers/host/topology.h"
#include "daemon/flow/rule.h"

namespace nicd {

// On some host; this is quick.
bool MayCutOffHost(const Rule& rule);

// Empty unless one of the rules takes the host's ARP, neighbour discovery or ssh.
std::string WarnOfCutOff(std::span<const Rule* const> rules, const Topology& topology);

}  // namespace nicd
