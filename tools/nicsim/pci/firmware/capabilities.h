// What the card announces. The values resemble a ConnectX's, but were not read from one.
#pragma once

#include <map>

#include "tools/nicsim/card/hardware.h"

namespace nicsim {

// Linux's enum mlx5_cap_type.
enum class CapabilityPage { kGeneral = 0, kEthernet = 1, kAtomic = 3, kRoce = 4, kFlowTables = 7 };

inline constexpr size_t kCapabilityPageBytes = 4096;

std::map<CapabilityPage, Frame> Capabilities(const Options& options, const Profile& profile);

}  // namespace nicsim
